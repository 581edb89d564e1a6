"""A recording ready to translate, whether it came as a file or as samples."""

import math
import operator
import os
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, get_args

import numpy as np
from numpy.typing import NDArray

from hibiki_common.channels import ChannelMode
from hibiki_common.warnings import TranslationWarning
from hibiki_infer.audio.arrays import MOST_CHANNELS, full_scale
from hibiki_infer.audio.channels import as_rows
from hibiki_infer.audio.crosstalk import without_crosstalk
from hibiki_infer.audio.limits import Limits
from hibiki_infer.audio.speakers import ChannelComparison, needs_listening
from hibiki_infer.errors import NoAudio
from hibiki_infer.frames import SAMPLE_RATE, Samples

Recording = str | os.PathLike[str] | BinaryIO | NDArray[Any]

_BLOCK_SAMPLES = 1 << 18


@dataclass(frozen=True)
class Source:
    expected_seconds: float
    # The channels that are translated separately, or `(None,)` for the mix of all.
    channels: tuple[int | None, ...]
    # `[len(channels), samples]` at 24 kHz, decoded on demand.
    blocks: Generator[Samples]
    # Complete once `blocks` is used up.
    warnings: list[TranslationWarning]
    # Which of a file's audio tracks this is, from 0.
    track: int = 0


def open_source(
    recording: Recording,
    sample_rate: int | None,
    limits: Limits,
    track: int | None = None,
    channels: ChannelMode = "auto",
    check: Callable[[], None] = lambda: None,
    *,
    wanted: tuple[float, float] = (0, math.inf),
) -> Source:
    """Looks through a recording now, so that no model time is spent on what will be refused.

    `check` is called now and then meanwhile, and may raise to stop it. What lies outside the
    `wanted` seconds need not be decoded.
    """
    if channels not in get_args(ChannelMode):
        raise ValueError(f"channels must be 'auto', 'mix' or 'separate', not {channels!r}.")
    if isinstance(recording, np.ndarray):
        if track:
            raise ValueError("Samples have no tracks: give track only with a file.")
        return _of_samples(_channels_last(recording), sample_rate, limits, channels)
    if not isinstance(recording, str | os.PathLike) and not hasattr(recording, "seek"):
        kind = type(recording).__name__
        raise TypeError(f"A recording is a path, a binary file or a NumPy array, not a {kind}.")
    if sample_rate is not None:
        raise ValueError("A file has its own sample rate: give sample_rate only with samples.")
    # PyAV is imported on demand, so that a program that brings its own samples never loads it.
    from hibiki_infer.audio import reader

    track = None if track is None else operator.index(track)
    survey = reader.look_through(recording, limits, track, channels, check)
    warnings: list[TranslationWarning] = []
    blocks = without_crosstalk(
        reader.read_voices(recording, limits, survey, warnings, wanted), survey.plan
    )
    return Source(survey.seconds, survey.plan.channels, blocks, warnings, survey.track)


def _of_samples(
    samples: NDArray[Any], rate: int | None, limits: Limits, channels: ChannelMode
) -> Source:
    if rate is None or rate <= 0:
        raise ValueError("Samples need their sample_rate, in Hz.")
    seconds = len(samples) / rate
    limits.check_seconds(seconds)
    scale = np.float32(_scale(samples))

    def blocks(select: Callable[[Samples], Samples]) -> Iterator[Samples]:
        parts = (samples[at : at + _BLOCK_SAMPLES] for at in range(0, len(samples), _BLOCK_SAMPLES))
        selected = (select(np.divide(part, scale, dtype=np.float32)) for part in parts)
        if rate == SAMPLE_RATE:
            return selected
        from hibiki_infer.audio.resampling import resample_rows

        return resample_rows(selected, int(rate))

    comparison = ChannelComparison(samples.shape[1])
    if needs_listening(channels, samples.shape[1]):
        deque(comparison.listen(blocks(as_rows)), maxlen=0)
    plan = comparison.plan(channels)
    return Source(seconds, plan.channels, without_crosstalk(blocks(plan.voices), plan), [])


def _scale(samples: NDArray[Any]) -> int:
    """Finds the value that stands for 1. Libraries hand 16 and 24 bits over in an `int32`."""
    if samples.dtype != np.int32:
        return full_scale(samples.dtype)
    peak = max(int(samples.max()), -int(samples.min()))
    return next(scale for scale in (1 << 15, 1 << 23, 1 << 31) if peak <= scale)


def _channels_last(samples: NDArray[Any]) -> NDArray[Any]:
    full_scale(samples.dtype)
    if not samples.size:
        raise NoAudio("The recording holds no audio.")
    if samples.ndim == 1:
        return samples[:, None]
    if samples.ndim != 2 or min(samples.shape) > MOST_CHANNELS:
        raise ValueError(f"Samples of shape {samples.shape} are not [samples, channels].")
    return samples if samples.shape[0] >= samples.shape[1] else samples.T
