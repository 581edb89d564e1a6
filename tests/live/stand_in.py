"""An engine that says a live speaker's words back a second later, on the speaker's own thread."""

from dataclasses import dataclass, field, replace
from itertools import cycle

import numpy as np

from hibiki_infer.engine.messages import Block
from hibiki_infer.errors import EngineError
from hibiki_infer.frames import FRAME_SAMPLES, PADDING
from tests.library.stand_in import (
    FIRST_WORD_TOKEN,
    LAG_FRAMES,
    WORD_ENDING,
    WORD_FRAMES,
    ScriptedEngine,
    hear,
    hum,
    silence,
)

# A word that gets the model stuck on the phrase "1 2" until its piece is ended.
CURSE = 39
TAIL_CAP_FRAMES = 250
# A session with this temperature makes the engine fail.
FAILS = 0.33


class Echo:
    """One live row. Like the real model, it makes a frame for each that it is fed."""

    def __init__(self, request, block_frames):
        self.request, self.feed = request, request.samples
        self.steps, self.ended = 0, False
        self._block_frames = block_frames
        self._loud_frames = 0
        self._due, self._stuck_on = {}, None
        self._tokens, self._audio = [], []
        self._sound, self._spelling = [], []

    def run(self):
        while not (self.ended or self.request.canceled.is_set()):
            tail = self.steps - len(self.feed.frames)
            if tail < 0:
                self._listen()
            elif not self.feed.has_ended:
                return
            self._speak()
            capped = tail >= TAIL_CAP_FRAMES
            self.ended = capped or (tail >= LAG_FRAMES + WORD_FRAMES and not self._stuck_on)
            if self.ended or len(self._tokens) == self._block_frames:
                self._deliver(("tail_cap" if capped else "eos") if self.ended else None)

    def _listen(self):
        loud = np.abs(self.feed.frames[self.steps]).max() > 0.05
        self._loud_frames = self._loud_frames + 1 if loud else 0
        if self._loud_frames == WORD_FRAMES:
            start = self.steps + 1 - WORD_FRAMES
            ((number, _),) = hear(np.concatenate(self.feed.frames[start : self.steps + 1]))
            self._due[start + LAG_FRAMES] = number

    def _speak(self):
        number = self._due.pop(self.steps, None)
        if number == CURSE:
            self._stuck_on = cycle([1, None, None, None, 2, None, None, None])
        if self._stuck_on:
            number = next(self._stuck_on)
        if number is not None:
            self._sound = list(hum(number).reshape(-1, FRAME_SAMPLES))
            self._spelling = [FIRST_WORD_TOKEN + number, WORD_ENDING]
        self._audio.append(self._sound.pop(0) if self._sound else silence(1))
        self._tokens.append(self._spelling.pop(0) if self._spelling else PADDING)
        self.steps += 1

    def _deliver(self, ending):
        tokens, audio = np.array(self._tokens, np.int32), np.concatenate(self._audio)
        self._tokens, self._audio = [], []
        self.request.deliver(Block(tokens, np.stack([tokens, tokens], 1), audio, ending))


@dataclass
class EchoEngine(ScriptedEngine):
    live_block_frames: int = 1
    live_capacity: int = 2
    # Off where memory is measured.
    remembers: bool = True
    echoes: list = field(default_factory=list)

    def submit(self, request):
        if not request.is_live:
            return super().submit(request)
        if request.sampling.temperature == FAILS:
            raise EngineError("The engine is out of order")
        echo = Echo(request, self.live_block_frames)
        if self.remembers:
            self.echoes.append(echo)
        echo.feed.on_change = echo.run
        return echo.run()

    def status(self):
        return replace(super().status(), live_capacity=self.live_capacity)
