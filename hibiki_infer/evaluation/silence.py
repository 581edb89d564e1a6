"""The silence gate: a healthy model answers silence with silence, and a broken one with noise."""

from dataclasses import dataclass

import numpy as np

from hibiki_infer.attempts import Engine
from hibiki_infer.engine.messages import Sampling
from hibiki_infer.engine.pending import Pending
from hibiki_infer.frames import SAMPLE_RATE

SECONDS = 4
MOST_RMS = 0.10
MOST_PEAK = 1.1


@dataclass(frozen=True)
class SilenceGate:
    rms: float
    peak: float

    @property
    def passed(self) -> bool:
        return self.rms < MOST_RMS and self.peak < MOST_PEAK

    def __str__(self) -> str:
        verdict = "passed" if self.passed else "FAILED"
        return f"{verdict} (rms {self.rms:.4f} of {MOST_RMS}, peak {self.peak:.3f} of {MOST_PEAK})"


def silence_gate(engine: Engine) -> SilenceGate:
    """Straight on the engine, because a `Translator` never lets silence reach the model."""
    silence = np.zeros(SECONDS * SAMPLE_RATE, np.float32)
    blocks = Pending(engine.submit, silence, Sampling()).blocks()
    audio = np.concatenate([block.audio for block in blocks])
    return SilenceGate(float(np.sqrt(np.square(audio).mean())), float(np.abs(audio).max()))
