"""Decodes sound from a pipe as it arrives, holding none of it back."""

import warnings
from collections.abc import Callable, Iterator
from io import FileIO
from itertools import chain, groupby
from types import SimpleNamespace

import av
import numpy as np
from av.container import InputContainer

from hibiki_infer.audio.channels import to_mono
from hibiki_infer.errors import DamagedAudio, NoAudioTrack, NotAudio
from hibiki_infer.frames import SAMPLE_RATE, Samples

_MOST_ERRORS_IN_A_ROW = 1_000
_OPTIONS = {
    # Formats that can be read in one pass, and name no other file or URL.
    "format_whitelist": "aac,au,flac,flv,matroska,mp3,mpegts,ogg,s16le,wav",
    "protocol_whitelist": "none",
    # A recorder cannot know the length that it writes in a WAV's header.
    "ignore_length": "1",
    "analyzeduration": "200000",
}


def read_pipe(
    pipe: FileIO, raw_rate: int | None, on_damage: Callable[[], None]
) -> Iterator[Samples]:
    """Reads the header now. With `raw_rate` there is none, and the pipe holds mono PCM16."""
    options = _OPTIONS | ({"sample_rate": str(raw_rate)} if raw_rate else {})
    try:
        with warnings.catch_warnings(action="ignore", category=av.error.UnusedOptionWarning):
            container = av.open(
                SimpleNamespace(read=pipe.read),
                "r",
                "s16le" if raw_rate else None,
                container_options=options,
            )
    except av.FFmpegError as error:
        raise NotAudio(
            "The input is not a stream of WAV, FLAC, MP3, AAC, Ogg, WebM, FLV or MPEG-TS. "
            "Samples with no header need their rate to be given."
        ) from error
    if not container.streams.audio:
        raise NoAudioTrack("The input has no audio track.")
    return _resample(_decode(container, on_damage))


def _decode(container: InputContainer, on_damage: Callable[[], None]) -> Iterator[av.AudioFrame]:
    """Goes on after what cannot be read, as a broadcast's listener would."""
    errors_in_a_row, has_decoded = 0, False
    with container:
        while True:
            try:
                for packet in container.demux(audio=0):
                    for frame in packet.decode():
                        errors_in_a_row, has_decoded = 0, True
                        yield frame
                if errors_in_a_row and not has_decoded:
                    raise DamagedAudio("The input is damaged: none of it could be decoded.")
                return
            except av.FFmpegError as error:
                if errors_in_a_row == _MOST_ERRORS_IN_A_ROW:
                    raise DamagedAudio(f"The input is damaged ({error.strerror}).") from error
                if not errors_in_a_row:
                    on_damage()
                errors_in_a_row += 1


def _resample(frames: Iterator[av.AudioFrame]) -> Iterator[Samples]:
    """The rate, format and layout may all change from one frame to the next."""
    for _, alike in groupby(frames, lambda f: (f.sample_rate, f.format.name, f.layout.name)):
        resampler = av.AudioResampler("flt", rate=SAMPLE_RATE, threads=1)
        for decoded in chain(alike, [None]):
            for frame in filter(None, resampler.resample(decoded)):
                samples = np.asarray(frame.to_ndarray(), np.float32)
                yield to_mono(samples.reshape(frame.samples, -1))
