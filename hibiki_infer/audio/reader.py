"""Reads a recording of any format at 24 kHz. All parsing runs in a helper process."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from hibiki_common.channels import ChannelMode
from hibiki_common.warnings import TranslationWarning
from hibiki_infer.audio import parts
from hibiki_infer.audio.container import open_container, tracks_by_preference
from hibiki_infer.audio.decoding import EVERYTHING, AudioInfo, Decoding, Gap, Seconds
from hibiki_infer.audio.isolation import isolated, last_of
from hibiki_infer.audio.limits import DEFAULT_LIMITS, Limits
from hibiki_infer.audio.parts import Window
from hibiki_infer.audio.resampling import check_frame, convert
from hibiki_infer.audio.survey import Survey, check_track, survey
from hibiki_infer.errors import DamagedAudio, InputError, NoAudio
from hibiki_infer.frames import SAMPLE_RATE, Samples

File = str | os.PathLike[str] | BinaryIO

# A probe looks no further than this for a second recording.
_PROBED_BYTES = 1 << 18
_SILENCE_BLOCK_SAMPLES = 1 << 18


def probe(file: File, limits: Limits = DEFAULT_LIMITS, track: int | None = None) -> AudioInfo:
    """Describes a file, or raises the `InputError` that shows in its header and first frame."""
    with opened(file, limits) as content:
        return last_of(isolated(_probe, [content], limits, track))


def look_through(
    file: File,
    limits: Limits,
    track: int | None = None,
    channels: ChannelMode = "mix",
    check: Callable[[], None] = lambda: None,
) -> Survey:
    """Finds a file's length, track and speakers, and calls `check` now and then meanwhile."""
    with opened(file, limits) as content:
        return last_of(isolated(survey, [content], limits, track, channels), check)


def measure(file: File, limits: Limits) -> float:
    """Finds the length in seconds, whatever the header says."""
    return look_through(file, limits).seconds


def read(file: File, limits: Limits, warnings: list[TranslationWarning]) -> Iterator[Samples]:
    """Yields a mix of all channels. At its end, `warnings` has gained what was wrong."""
    return (block[0] for block in read_voices(file, limits, look_through(file, limits), warnings))


def read_voices(
    file: File,
    limits: Limits,
    surveyed: Survey,
    warnings: list[TranslationWarning],
    wanted: Seconds = EVERYTHING,
) -> Generator[Samples]:
    """Yields blocks of `[voices, samples]`. At their end, `warnings` has gained what was wrong.

    What lies outside `wanted` may come as silence.
    """
    with (
        opened(file, limits) as content,
        closing(isolated(_decode, [content], limits, surveyed, wanted)) as items,
    ):
        for item in items:
            if isinstance(item, Gap):
                for left in range(round(item.seconds * SAMPLE_RATE), 0, -_SILENCE_BLOCK_SAMPLES):
                    shape = len(surveyed.plan.channels), min(left, _SILENCE_BLOCK_SAMPLES)
                    yield np.zeros(shape, np.float32)
            elif isinstance(item, TranslationWarning):
                warnings.append(item)
            else:
                yield item


@contextmanager
def opened(file: File, limits: Limits) -> Iterator[BinaryIO]:
    """Opens a path, or takes an open file, and checks what can be told without parsing it."""
    with ExitStack() as stack:
        if isinstance(file, str | os.PathLike):
            file = stack.enter_context(Path(file).open("rb"))
        if isinstance(file.read(0), str):
            raise TypeError("The recording was opened as text: open it with mode 'rb'.")
        if not file.seekable():
            raise InputError("A recording cannot be read from a pipe: save it to a file first.")
        size = file.seek(0, os.SEEK_END)
        limits.check_bytes(size)
        if not size:
            raise NoAudio("The file is empty: it holds no audio.")
        yield file


def _probe(file: BinaryIO, limits: Limits, track: int | None) -> Iterator[AudioInfo | None]:
    windows = parts.split(Window.whole(file), _PROBED_BYTES)
    if track is not None:
        check_track(windows[0], track)
    try:
        yield _first_frame(Decoding(windows, limits, track))
    except (NoAudio, DamagedAudio):
        # Another track may be sound, and a survey would then choose it.
        if track is not None or not (info := _any_other_track(windows, limits)):
            raise
        yield info


def _first_frame(decoding: Decoding) -> AudioInfo | None:
    check_frame(next(frame for frame in decoding.frames() if not isinstance(frame, Gap)))
    return decoding.info


def _any_other_track(windows: list[Window], limits: Limits) -> AudioInfo | None:
    with open_container(windows[0]) as container:
        _, *others = tracks_by_preference(container)
    for track in others:
        with suppress(NoAudio, DamagedAudio):
            return _first_frame(Decoding(windows, limits, track))
    return None


def _decode(
    file: BinaryIO, limits: Limits, surveyed: Survey, wanted: Seconds
) -> Iterator[Samples | Gap | TranslationWarning]:
    decoding = surveyed.decoding(file, limits)
    yield from convert(decoding.frames(decode=wanted), surveyed.plan.voices)
    yield from decoding.warnings
    yield from surveyed.warnings
