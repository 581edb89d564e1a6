"""The benchmarks' input. It needs NumPy alone, so that a peer can be given the very same."""

import numpy as np

from hibiki_infer.frames import SAMPLE_RATE, Samples


def random_clips(count: int, shortest: float = 5, longest: float = 60) -> list[Samples]:
    """Noise of evenly drawn lengths in seconds. What a clip says does not change the work."""
    random = np.random.default_rng(0)
    noise = 0.1 * random.standard_normal(int(2 * longest * SAMPLE_RATE), np.float32)
    lengths = (random.uniform(shortest, longest, count) * SAMPLE_RATE).astype(int)
    starts = random.integers(len(noise) // 2, size=count)
    return [noise[start : start + length] for start, length in zip(starts, lengths, strict=True)]


def speech_like(seconds: float, seed: int = 0) -> Samples:
    """Noise in syllables, and in phrases of 2 to 6 s with pauses of 0.3 to 0.7 s between them."""
    random, length = np.random.default_rng(seed), int(seconds * SAMPLE_RATE)
    syllables = np.abs(np.sin(np.arange(6 * SAMPLE_RATE, dtype=np.float32) * 12 / SAMPLE_RATE)) ** 3
    talk, start = np.zeros(length, np.float32), 0
    while start < length:
        phrase = talk[start : start + int(random.uniform(2, 6) * SAMPLE_RATE)]
        phrase[:] = 0.1 * random.standard_normal(len(phrase), np.float32) * syllables[: len(phrase)]
        start += len(phrase) + int(random.uniform(0.3, 0.7) * SAMPLE_RATE)
    return talk


def arriving_clips(count: int) -> list[Samples]:
    """Speech-like clips of log-normal lengths: a median of 20 s, sigma 0.7, from 3 to 70 s."""
    lengths = np.random.default_rng(0).lognormal(np.log(20), 0.7, count).clip(3, 70)
    return [speech_like(seconds, seed) for seed, seconds in enumerate(lengths)]
