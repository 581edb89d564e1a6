"""Turns samples of any rate and type, in portions of any size, into whole frames at 24 kHz."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hibiki_infer.audio.arrays import MOST_CHANNELS, as_floats
from hibiki_infer.audio.channels import to_mono
from hibiki_infer.frames import FRAME_SAMPLES, SAMPLE_RATE, SAMPLE_RATES, Samples

_NOTHING: Samples = np.zeros(0, np.float32)


class Framer:
    def __init__(self, sample_rate: int) -> None:
        if sample_rate not in SAMPLE_RATES:
            raise ValueError(f"A sample rate of {sample_rate} Hz is not supported.")
        self._rest = _NOTHING
        self._resampler = None
        if sample_rate != SAMPLE_RATE:
            # PyAV is imported on demand, so that a program with 24 kHz samples never loads it.
            from hibiki_infer.live.resampling import LiveResampler

            self._resampler = LiveResampler(sample_rate)

    def add(self, samples: NDArray[Any]) -> Samples:
        """The frames that these samples complete, as `[frames, FRAME_SAMPLES]`."""
        mono = _mono_copy(samples)
        return self._whole_frames(self._resampler.add(mono) if self._resampler else mono)

    def flush(self) -> Samples:
        """The last frames, padded with silence."""
        last = self._resampler.flush() if self._resampler else _NOTHING
        return self._whole_frames(np.pad(last, (0, -(len(self._rest) + len(last)) % FRAME_SAMPLES)))

    def _whole_frames(self, samples: Samples) -> Samples:
        if len(self._rest):
            samples = np.concatenate([self._rest, samples])
        whole = len(samples) - len(samples) % FRAME_SAMPLES
        self._rest = samples[whole:]
        return samples[:whole].reshape(-1, FRAME_SAMPLES)


def _mono_copy(samples: NDArray[Any]) -> Samples:
    if not isinstance(samples, np.ndarray):
        raise TypeError(f"Samples are a NumPy array, not a {type(samples).__name__}.")
    if samples.dtype.kind != "f" and samples.dtype != np.int16:
        # An int32 may hold 16, 24 or 32 bits, which only the whole recording would show.
        raise ValueError(f"Live samples must be floats or int16, not {samples.dtype}.")
    floats = as_floats(samples)
    # Sound that is mono, with nothing past full scale on the whole, has nothing to be checked for.
    if floats.ndim == 1 and floats.dot(floats) <= len(floats):
        return floats
    columns = floats[:, None] if floats.ndim == 1 else floats
    if columns.ndim != 2 or not 0 < columns.shape[1] <= MOST_CHANNELS:
        raise ValueError(f"Samples of shape {samples.shape} are not [samples, channels].")
    return to_mono(columns)
