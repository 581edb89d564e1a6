"""Dubs a video: its picture as it is, a voice-over, the original sound, and English subtitles."""

import io
from collections.abc import Generator, Sequence
from typing import IO, BinaryIO, cast

from hibiki_common.formats import OutputFormat, VideoFormat
from hibiki_common.words import Word, on_source_clock
from hibiki_infer.audio.isolation import isolated, last_of
from hibiki_infer.audio.limits import DEFAULT_LIMITS, Limits
from hibiki_infer.audio.reader import File, opened
from hibiki_infer.audio.store import AudioStore
from hibiki_infer.audio.wav import WavReader
from hibiki_infer.frames import SAMPLE_RATE
from hibiki_infer.publishing.dubbing import Dub, dub, find_format
from hibiki_infer.publishing.muxing import rewritable
from hibiki_infer.publishing.voice_over import place_stretches
from hibiki_infer.subtitles import cues, one_at_a_time

# To describe a picture, FFmpeg decodes its first frames.
_PICTURE_BYTES = 256 << 20
# It keeps an MP4's index in memory, of both the original and the dub.
_INDEX_BYTES_A_SECOND = 20_000


def video_format(
    recording: File, wanted: OutputFormat = "video", limits: Limits = DEFAULT_LIMITS
) -> VideoFormat:
    """Tells what its dubbed video will be, or raises the `InputError` that says why it has none."""
    with opened(recording, limits) as original:
        return last_of(isolated(find_format, [original], wanted, extra_memory=_PICTURE_BYTES))


def write_video(
    recording: File,
    english: AudioStore,
    words: Sequence[Word],
    file: IO[bytes],
    format: VideoFormat,
    limits: Limits,
    track: int,
) -> Generator[None]:
    """Writes the dubbed video, a step at a time. The file need not be seekable."""
    shown = list(one_at_a_time(cues(on_source_clock(words))))
    plan = Dub(format, track, len(english), place_stretches(english, words), shown, limits)
    memory = _PICTURE_BYTES + _INDEX_BYTES_A_SECOND * len(english) // SAMPLE_RATE
    with opened(recording, limits) as original, rewritable(file) as target:
        files = [original, io.BufferedReader(WavReader(english)), cast(BinaryIO, target)]
        yield from isolated(dub, files, plan, extra_memory=memory)
