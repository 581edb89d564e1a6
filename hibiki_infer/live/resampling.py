"""Resamples to 24 kHz with no more delay than the filter's own."""

import av
import numpy as np

from hibiki_infer.audio.resampling import mono_frame
from hibiki_infer.frames import SAMPLE_RATE, Samples


class LiveResampler:
    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._resampler = av.AudioResampler("flt", rate=SAMPLE_RATE, threads=1)

    def add(self, samples: Samples) -> Samples:
        return self._resample(mono_frame(samples, self._rate)) if len(samples) else samples

    def flush(self) -> Samples:
        return self._resample(None)

    def _resample(self, frame: av.AudioFrame | None) -> Samples:
        parts = [each.to_ndarray()[0] for each in self._resampler.resample(frame) if each]
        return np.concatenate([np.zeros(0, np.float32), *parts])
