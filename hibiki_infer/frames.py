"""The clock and the special text tokens that every Hibiki model shares."""

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 24_000
# What can be resampled to it.
SAMPLE_RATES = range(2_000, 768_001)
FRAME_SAMPLES = 1_920
FRAME_RATE = SAMPLE_RATE / FRAME_SAMPLES

WORD_FOLLOWS = 0
EOS = 2
PADDING = 3

Samples = NDArray[np.float32]
Tokens = NDArray[np.int32]


def to_pcm16(samples: Samples) -> bytes:
    """Rounds to 16 bits, little-endian, clipping what lies past full scale."""
    return np.rint(samples.clip(-1, 1) * 32767).astype("<i2").tobytes()


def frames_in(sample_count: int) -> int:
    """How many frames hold that many samples, the last one padded."""
    return -(-sample_count // FRAME_SAMPLES)
