"""Removes a DC offset, as from a cheap sound card, which changes the words that the model hears."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hibiki_infer.audio.activity import as_frames
from hibiki_infer.frames import FRAME_SAMPLES, Samples

# Less is left alone, so that a clean recording reaches the model sample for sample.
SMALLEST_OFFSET = 0.002
# A median over two seconds follows a drift, and the step where two recordings were joined.
_FRAMES_EITHER_SIDE = 12


def without_offset(samples: Samples) -> Samples:
    means = np.pad(as_frames(samples).mean(axis=1), _FRAMES_EITHER_SIDE, "reflect")
    offsets = np.median(sliding_window_view(means, 2 * _FRAMES_EITHER_SIDE + 1), axis=1)
    if np.abs(offsets).max() < SMALLEST_OFFSET:
        return samples
    return samples - np.repeat(offsets, FRAME_SAMPLES)[: len(samples)]
