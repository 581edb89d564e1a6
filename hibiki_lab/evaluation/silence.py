"""The silence gate: a healthy model answers silence with silence, and a broken one with noise."""

from dataclasses import dataclass

import numpy as np

from hibiki_infer.engine.messages import Sampling
from hibiki_infer.engine.pending import Pending
from hibiki_infer.frames import SAMPLE_RATE
from hibiki_infer.pipeline.attempts import EngineLike

SECONDS = 4
MOST_RMS = 0.10
MOST_PEAK = 1.1


@dataclass(frozen=True)
class SilenceGate:
    """How loud a model's answer to silence is, and whether that passes."""

    rms: float
    peak: float

    @property
    def passed(self) -> bool:
        return self.rms < MOST_RMS and self.peak < MOST_PEAK

    def __str__(self) -> str:
        verdict = "passed" if self.passed else "FAILED"
        return f"{verdict} (rms {self.rms:.4f} of {MOST_RMS}, peak {self.peak:.3f} of {MOST_PEAK})"


def silence_gate(engine: EngineLike) -> SilenceGate:
    """Feed silence straight to the engine, as a `Translator` would not, and measure its answer."""
    silence = np.zeros(SECONDS * SAMPLE_RATE, np.float32)
    blocks = Pending(engine.submit, silence, Sampling()).blocks()
    audio = np.concatenate([block.audio for block in blocks])
    return SilenceGate(float(np.sqrt(np.square(audio).mean())), float(np.abs(audio).max()))
