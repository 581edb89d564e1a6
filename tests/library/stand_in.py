"""Made-up speech, and an engine that follows a script, for what a real model cannot be made to do.

A word is a hum whose pitch is its number. The default script says each word back a second later.
"""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from hibiki_infer.engine.messages import Block, EngineStatus, ModelInfo, Request
from hibiki_infer.engine.scheduler import Scheduler
from hibiki_infer.errors import EngineError
from hibiki_infer.frames import FRAME_RATE, FRAME_SAMPLES, PADDING, SAMPLE_RATE
from hibiki_infer.tokenizer import Word

VOCABULARY = 40
WORD_FRAMES = 4
LAG_FRAMES = 14
FIRST_WORD_TOKEN = 10
# Every word has this second token, so that words get split between blocks.
WORD_ENDING = 5


def hum(number, frames=WORD_FRAMES, peak=0.4):
    time = np.arange(frames * FRAME_SAMPLES) / SAMPLE_RATE
    pitch = 125 + FRAME_RATE / 2 * number
    wave = sum(np.sin(2 * np.pi * pitch * k * time) / k for k in range(1, 6))
    fade = np.minimum(1, np.minimum(time, time[::-1]) / 0.02)
    return (peak * wave * fade / np.abs(wave).max()).astype(np.float32)


def silence(frames):
    return np.zeros(frames * FRAME_SAMPLES, np.float32)


def say(numbers, pause=2, peak=0.4):
    return np.concatenate([part for n in numbers for part in (hum(n, peak=peak), silence(pause))])


def random_talk(rng, seconds, pauses=(1, 1, 2, 2, 4, 12, 30, 49, 50, 120)):
    """Samples, and the number and first frame of each word."""
    parts, words = [silence(rng.choice([0, 3, 70]))], []
    frames = len(parts[0]) // FRAME_SAMPLES
    while frames < seconds * FRAME_RATE or not words:
        number, pause = int(rng.integers(VOCABULARY)), int(rng.choice(pauses))
        words.append((number, frames))
        parts += [hum(number), silence(pause)]
        frames += WORD_FRAMES + pause
    return np.concatenate(parts), words


def loud_frames(samples):
    frames = samples[: len(samples) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
    return np.abs(frames).max(axis=1) > 0.05


def hear(samples):
    """The number and first frame of each whole word."""
    edges = np.flatnonzero(np.diff(loud_frames(samples), prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2):
        if stop - start >= WORD_FRAMES:
            word = samples[start * FRAME_SAMPLES : (start + WORD_FRAMES) * FRAME_SAMPLES]
            pitch = np.abs(np.fft.rfft(word)).argmax() * FRAME_RATE / WORD_FRAMES
            yield round((pitch - 125) / (FRAME_RATE / 2)), int(start)


@dataclass
class Reply:
    words: list[tuple[int, int]]
    frames: int
    ending: str = "eos"
    word_frames: int = WORD_FRAMES
    # The row makes no progress until this is set.
    gate: threading.Event | None = None

    def blocks(self, size) -> Iterator[Block | None]:
        while self.gate and not self.gate.is_set():
            yield None
        tokens = np.full(self.frames, PADDING, np.int32)
        # A faint offset makes a click of any careless join.
        audio = silence(self.frames) + np.float32(0.003 * (-1) ** len(self.words))
        for number, start in self.words:
            tokens[start : start + 2] = FIRST_WORD_TOKEN + number, WORD_ENDING
            sound = hum(number, self.word_frames)
            audio[start * FRAME_SAMPLES :][: len(sound)] += sound
        for start in range(0, self.frames + 1, size):
            part, last = tokens[start : start + size], start + size > self.frames
            sound = audio[start * FRAME_SAMPLES : (start + size) * FRAME_SAMPLES].copy()
            ending, seconds = (self.ending, {"generation": 1.0}) if last else (None, {})
            yield Block(part, np.stack([part, part], 1), sound, ending, seconds)


def parrot(request: Request, stretch=1.0) -> Reply:
    words = [(n, LAG_FRAMES + int(at * stretch)) for n, at in hear(request.samples)]
    frames = LAG_FRAMES + int(len(request.samples) / FRAME_SAMPLES * stretch) + 3
    return Reply(words, frames, word_frames=int(WORD_FRAMES * stretch))


def recite(numbers, ending="eos") -> Reply:
    words = [(number, LAG_FRAMES + 5 * index) for index, number in enumerate(numbers)]
    return Reply(words, LAG_FRAMES + 5 * len(words) + 3, ending)


class StandInTokenizer:
    def words(self, tokens):
        return [
            Word(
                f"{tokens[at] - FIRST_WORD_TOKEN}{'' if WORD_ENDING in tokens[at:][:2] else '-'}",
                at / FRAME_RATE,
                (at + 2) / FRAME_RATE,
            )
            for at in np.flatnonzero(tokens >= FIRST_WORD_TOKEN).tolist()
        ]


@dataclass
class ScriptedEngine:
    script: Callable[[Request], Reply | EngineError] = parrot
    max_piece_seconds: float = 20
    max_rows: int = 4
    block_frames: int = 25
    samplings: list = field(default_factory=list)

    def __post_init__(self):
        self.info = ModelInfo("script", ("fr",), self.max_piece_seconds, 2, "float32", "none")
        self.tokenizer = StandInTokenizer()
        self._rows, self._scheduler = {}, Scheduler(self.max_rows)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def submit(self, request):
        assert len(request.samples) <= self.max_piece_seconds * SAMPLE_RATE
        self.samplings.append(request.sampling)
        self._scheduler.add(request)

    def status(self):
        return EngineStatus(
            len(self._rows), self._scheduler.waiting, self.max_rows, None, 0, None, False, 0, 0, 0
        )

    def close(self):
        self._scheduler.close()
        self._thread.join()

    def _run(self):
        while not self._scheduler.closed:
            if not self._step():
                self._scheduler.wake.wait(0.01)
                self._scheduler.wake.clear()

    def _step(self):
        _, admitted = self._scheduler.schedule()
        for request in admitted:
            if isinstance(reply := self.script(request), EngineError):
                self._scheduler.finish(request)
                request.deliver(reply)
            else:
                self._rows[request] = reply.blocks(self.block_frames)
        busy = False
        for request, blocks in list(self._rows.items()):
            block = None if request.canceled.is_set() else next(blocks)
            if request.canceled.is_set() or (block and block.ending):
                del self._rows[request]
                self._scheduler.finish(request)
            if block:
                request.deliver(block)
                busy = True
        return busy
