"""Turns sound of any rate, format and layout into blocks of floats at 24 kHz."""

from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from itertools import groupby
from typing import cast

import av
import numpy as np
from av.audio.frame import format_dtypes

from hibiki_infer.audio.channels import as_rows
from hibiki_infer.audio.decoding import Gap
from hibiki_infer.errors import UnsupportedAudio
from hibiki_infer.frames import SAMPLE_RATE, SAMPLE_RATES, Samples

# Frames are pooled first, so that Python runs once for seconds of audio, not for each 20 ms.
_POOLED_SAMPLES = 1 << 17
_MOST_POOLED_VALUES = 1 << 20


def convert(
    frames: Iterable[av.AudioFrame | Gap], select: Callable[[Samples], Samples]
) -> Iterator[Samples | Gap]:
    """Resamples what `select` makes of each `[samples, channels]`, which is `[rows, samples]`.

    The rate, format and layout may all change from one frame to the next.
    """
    for kind, alike in groupby(frames, _kind):
        if kind is None:
            yield Gap(sum(gap.seconds for gap in cast(Iterator[Gap], alike)))
        else:
            pooled = pool(cast(Iterator[av.AudioFrame], alike))
            yield from resample_rows((select(_floats(frame)) for frame in pooled), kind[0])


def resample_rows(blocks: Iterable[Samples], rate: int) -> Iterator[Samples]:
    """Resamples blocks of `[rows, samples]`."""
    _check_rate(rate)
    if rate == SAMPLE_RATE:
        yield from blocks
        return
    resamplers: list[av.AudioResampler] = []

    def resampled(frames: Iterable[av.AudioFrame | None]) -> Iterator[Samples]:
        rows = [resampler.resample(f) for resampler, f in zip(resamplers, frames, strict=True)]
        for outputs in zip(*rows, strict=True):
            yield np.concatenate([output.to_ndarray() for output in outputs], dtype=np.float32)

    for block in blocks:
        resamplers = resamplers or [
            av.AudioResampler("flt", rate=SAMPLE_RATE, threads=1) for _ in block
        ]
        yield from resampled(mono_frame(row, rate) for row in np.ascontiguousarray(block))
    yield from resampled(None for _ in resamplers)


def resample(blocks: Iterable[Samples], rate: int) -> Iterator[Samples]:
    return (block[0] for block in resample_rows((block[None] for block in blocks), rate))


def mono_frame(samples: Samples, rate: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.sample_rate = rate
    return frame


def check_frame(frame: av.AudioFrame) -> None:
    """Raises the `InputError` that converting this frame would."""
    _check_rate(frame.rate)
    as_rows(_floats(frame))


def _check_rate(rate: int) -> None:
    if rate not in SAMPLE_RATES:
        raise UnsupportedAudio(f"A sample rate of {rate} Hz is not supported.")


def _kind(frame: av.AudioFrame | Gap) -> tuple[int, str, av.AudioLayout] | None:
    return None if isinstance(frame, Gap) else (frame.rate, frame.format.name, frame.layout)


def pool(frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """Joins frames of one kind into long ones."""
    fifo, size = av.AudioFifo(), 0
    for frame in frames:
        size = size or min(_POOLED_SAMPLES, _MOST_POOLED_VALUES // frame.layout.nb_channels)
        # Recordings that were joined may each count time in their own way.
        frame.pts, frame.time_base = None, Fraction(1, frame.rate)
        fifo.write(frame)
        yield from fifo.read_many(size) if fifo.samples >= size else ()
    if last := fifo.read():
        yield last


def _floats(frame: av.AudioFrame) -> Samples:
    """Gives `[samples, channels]`. FFmpeg's own converter stops at 64 channels."""
    if frame.format.name not in format_dtypes:
        (frame,) = av.AudioResampler("flt", threads=1).resample(frame)
    values = frame.to_ndarray()
    samples = values.T if frame.format.is_planar else values.reshape(frame.samples, -1)
    scale = 1 if values.dtype.kind == "f" else 2 ** (frame.format.bits - 1)
    with np.errstate(over="ignore", invalid="ignore"):
        floats: Samples = np.divide(samples, np.float32(scale), dtype=np.float32)
    return floats - 1 if values.dtype.kind == "u" else floats
