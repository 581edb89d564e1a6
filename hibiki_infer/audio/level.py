"""Raises quiet speech, which the model would miss, phrase by phrase. Leaves all else alone."""

import numpy as np
from numpy.typing import NDArray

from hibiki_infer.audio.activity import (
    Flags,
    as_frames,
    background,
    decibels,
    mean_square,
    runs,
)
from hibiki_infer.frames import FRAME_SAMPLES, SAMPLE_RATE, Samples

QUIET_PEAK_DB = -20
TARGET_PEAK_DB = -12
# Gain stops where the noise around the speech would become this loud.
_LOUDEST_NOISE_DB = -40
_MOST_GAIN_DB = 50
# Past this, the samples are floats on an integer's scale, not a hot recording.
OVERSCALED_PEAK = 4
_RAMP = np.linspace(0, 1, FRAME_SAMPLES, endpoint=False, dtype=np.float32)

_VOICED_FRAMES_TRIED = 6
_PITCH_LAGS = slice(SAMPLE_RATE // 450, SAMPLE_RATE // 65)
_HARMONICS_HZ = (80, 1200)
_VOICED_CORRELATION = 0.3


def adjust_level(samples: Samples, phrases: Flags) -> Samples:
    """Raises the quiet phrases, or returns `samples` itself when none needs gain."""
    if (peak := max(samples.max(), -samples.min())) > OVERSCALED_PEAK:
        samples = samples / peak
    frames = as_frames(samples)
    peaks = decibels(np.square(np.ptp(frames, axis=1) / 2))
    gains = _phrase_gains(frames, peaks, phrases)
    if not gains.any():
        return samples
    # A knock between two quiet phrases must not be raised with them. Each edge between frames
    # takes the lesser gain of the two, so that the ramps from edge to edge keep to that limit.
    gains = np.pad(np.minimum(gains, np.maximum(TARGET_PEAK_DB - peaks, 0)), 1, "edge")
    offset = float(np.median(frames.mean(axis=1)))
    return amplify(samples, np.minimum(gains[:-1], gains[1:]), offset)


def amplify(samples: Samples, edge_gains: NDArray[np.float64], offset: float) -> Samples:
    """Applies a gain that ramps between the decibels given for the edges of the frames.

    A constant `offset`, which can be larger than the speech, is not raised with it.
    """
    edges = (10 ** (edge_gains / 20)).astype(np.float32)[:, None]
    envelope = edges[:-1] + (edges[1:] - edges[:-1]) * _RAMP
    raised: Samples = offset + (samples - offset) * envelope.ravel()[: len(samples)]
    return raised


def quiet_phrase_gain(peak: float, noise: float) -> float:
    """The gain for a quiet phrase with this peak and this noise around it, all in decibels."""
    return max(min(TARGET_PEAK_DB - peak, _LOUDEST_NOISE_DB - noise, _MOST_GAIN_DB), 0)


def _phrase_gains(frames: Samples, peaks: Samples, phrases: Flags) -> NDArray[np.float64]:
    """Decibels for each frame: constant within a phrase, and gliding between phrases."""
    gains = np.full(len(frames), np.nan)
    noise = None
    for start, stop in runs(phrases):
        peak = peaks[start:stop].max()
        if peak >= QUIET_PEAK_DB:
            gains[start:stop] = 0
        elif is_voiced(frames[start + np.argsort(-peaks[start:stop])[:_VOICED_FRAMES_TRIED]]):
            if noise is None:
                noise = background(decibels(mean_square(frames - frames.mean(1, keepdims=True))))
            gains[start:stop] = quiet_phrase_gain(float(peak), float(noise[start:stop].min()))
    known = np.flatnonzero(~np.isnan(gains))
    if not len(known):
        return np.zeros(len(frames))
    return np.asarray(np.interp(np.arange(len(frames)), known, gains[known]))


def is_voiced(frames: Samples) -> bool:
    """Whether any frame has a pitch, as a vowel has and a breath or a rustle has not."""
    windowed = (frames - frames.mean(axis=1, keepdims=True)) * np.hanning(FRAME_SAMPLES)
    hertz = np.fft.rfftfreq(2 * FRAME_SAMPLES, 1 / SAMPLE_RATE)
    # Magnitudes, not powers, and tilted upwards: otherwise rumble would pass for a low voice.
    weights = np.sqrt(hertz) * ((hertz > _HARMONICS_HZ[0]) & (hertz < _HARMONICS_HZ[1]))
    correlation = np.fft.irfft(np.abs(np.fft.rfft(windowed, 2 * FRAME_SAMPLES)) * weights)
    return bool(np.any(_VOICED_CORRELATION * correlation[:, 0] < correlation[:, _PITCH_LAGS].T))
