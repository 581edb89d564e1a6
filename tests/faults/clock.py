"""An engine that is a clock: it takes a fixed time for each step of its batch, and little CPU.

It says its source back a second later, with a word at the start of each sound. The words depend on
the piece's seed, as a model's do.
"""

import logging
import math
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hibiki_infer.engine.messages import Block
from hibiki_infer.frames import FRAME_SAMPLES, PADDING
from tests.library.stand_in import (
    FIRST_WORD_TOKEN,
    LAG_FRAMES,
    VOCABULARY,
    WORD_ENDING,
    ScriptedEngine,
    silence,
)

log = logging.getLogger(__name__)

FINISHED = "the clock finished a piece"


@dataclass
class ClockEngine(ScriptedEngine):
    step_seconds: float = 0
    # The pieces after this many stop at their start, until the file `gate` exists.
    free_pieces: float = math.inf
    gate: Path | None = None

    def __post_init__(self):
        self.script = self._echo
        self._tick_at = 0.0
        super().__post_init__()

    def _echo(self, request):
        self.free_pieces -= 1
        return ClockedRow(request, self.gate if self.free_pieces < 0 else None)

    def _step(self):
        if (status := self.status()).rows or status.waiting:
            # Lateness is made up for, but not idleness.
            self._tick_at += self.block_frames * self.step_seconds
            time.sleep(max(self._tick_at - time.monotonic(), 0))
        if not (busy := super()._step()):
            self._tick_at = time.monotonic()
        return busy


class ClockedRow:
    def __init__(self, request, gate):
        self._request, self._gate = request, gate

    def blocks(self, size):
        while self._gate and not self._gate.exists():
            yield None
        samples = self._request.samples
        audio = np.concatenate([silence(LAG_FRAMES), samples, silence(3)])
        frames = audio[: len(audio) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
        loud = np.abs(frames[:, ::16]).max(axis=1) > 0.05
        starts = np.flatnonzero(loud[1:-1] & ~loud[:-2]) + 1
        tokens = np.full(len(frames), PADDING, np.int32)
        rng = np.random.default_rng(self._request.sampling.seed)
        tokens[starts] = FIRST_WORD_TOKEN + rng.integers(VOCABULARY, size=len(starts))
        tokens[starts + 1] = WORD_ENDING
        for start in range(0, len(frames), size):
            part, ending = tokens[start : start + size], None
            if start + size >= len(frames):
                log.info(FINISHED)
                ending = "eos"
            yield Block(
                part, np.stack([part, part], 1), frames[start : start + size].ravel(), ending
            )
