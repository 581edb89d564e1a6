"""Opens a file's audio track by its content, and lets FFmpeg reach nothing but that file."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

import av
from av.container import InputContainer
from av.stream import Discard

from hibiki_infer.audio.limits import Limits
from hibiki_infer.errors import (
    DamagedAudio,
    InputError,
    NoAudio,
    NoAudioTrack,
    NotAudio,
    UnsupportedAudio,
)

File = str | os.PathLike[str] | BinaryIO

# Only formats that hold their own media. Playlists (concat, hls, dash) name other files and URLs.
_FORMATS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,"
    "nistsphere,ogg,w64,wav,wv"
)
# Without a header that counts their frames, FFmpeg guesses these lengths from the bit rate.
_GUESSED_LENGTH = {"aac", "ac3", "amr", "eac3", "mp3"}
_MEDIA_SIGNATURE = re.compile(
    rb"(RIFF|RIFX|RF64)....(WAVE|AVI )|FORM....AIF|....ftyp(?!hei|avif|mif1)"
    rb"|fLaC|OggS|ID3|caff|#!AMR|\x1a\x45\xdf\xa3|\x30\x26\xb2\x75",
    re.DOTALL,
)
# A recorder that writes to a pipe declares a size of 2 GiB or so, meaning "unknown".
_PLACEHOLDER_SIZE = 0x7FFF0000
_MOST_WAV_HEADER_SEEKS = 2_000


@dataclass(frozen=True)
class Track:
    container: InputContainer
    stream: av.AudioStream
    decoder: av.AudioCodecContext
    lacks_declared_bytes: bool

    @property
    def header_seconds(self) -> float | None:
        if self.stream.duration and self.stream.time_base:
            return float(self.stream.duration * self.stream.time_base)
        if self.container.duration and len(self.container.streams) == 1:
            return self.container.duration / av.time_base
        return None

    @property
    def length_is_guessed(self) -> bool:
        # An MP3's frame count comes in the same header as the delay that sets its start time.
        return self.container.format.name in _GUESSED_LENGTH and not self.stream.start_time


class _Content:
    """A file without its name, which FFmpeg would otherwise take as a hint."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.tell = file.tell
        self.size = file.seek(0, os.SEEK_END)
        self.seeks_left = math.inf

    def read(self, size: int) -> bytes:
        """Once `seeks_left` is spent, the file is taken to end where it has been read to."""
        if self.seeks_left <= 0:
            self.size, self.seeks_left = self.tell(), math.inf
        return self._file.read(min(size, self.size - self.tell()))

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.seeks_left -= 1
        position = offset + (0, self.tell(), self.size)[whence]
        # A damaged index points anywhere; an OSError would blame the machine for it.
        return self._file.seek(position) if 0 <= position <= self.size else -1


@contextmanager
def open_track(file: File, limits: Limits) -> Iterator[Track]:
    """Any FFmpeg error that escapes the block becomes `DamagedAudio`."""
    with ExitStack() as stack:
        if isinstance(file, str | os.PathLike):
            file = stack.enter_context(Path(file).open("rb"))
        if not file.seekable():
            raise InputError("A recording cannot be read from a pipe: save it to a file first.")
        content = _Content(file)
        limits.check_bytes(content.size)
        if not content.size:
            raise NoAudio("The file is empty: it holds no audio.")
        content.seek(0)
        head = content.read(16)
        content.seek(0)
        lacks_declared_bytes = _declared_size(head) > content.size
        container = stack.enter_context(_open_container(content, head))
        try:
            stream = _audio_stream(container)
            decoder = _decoder(stream.codec_context, head)
            yield Track(container, stream, decoder, lacks_declared_bytes)
        except av.FFmpegError as error:
            raise DamagedAudio(f"The recording is damaged ({error.strerror}).") from error


def _open_container(content: _Content, head: bytes) -> InputContainer:
    options = {"protocol_whitelist": "none", "format_whitelist": _FORMATS}
    if head[8:].startswith(b"WAVE"):
        # FFmpeg takes the zeros after a preallocated WAV for chunks, and seeks for every 8 bytes.
        content.seeks_left = _MOST_WAV_HEADER_SEEKS
    try:
        return av.open(content, "r", container_options=options)
    except av.FFmpegError as error:
        if _MEDIA_SIGNATURE.match(head):
            raise DamagedAudio("The recording is damaged or incomplete.") from error
        raise NotAudio("The file is not audio or video in a supported format.") from error
    finally:
        content.seeks_left = math.inf


def _audio_stream(container: InputContainer) -> av.AudioStream:
    if not container.streams.audio:
        raise NoAudioTrack("The file has no audio track.")
    readable = [stream for stream in container.streams.audio if stream.codec_context]
    if not readable:
        raise UnsupportedAudio("The audio track is in a codec that is not supported.")
    chosen = max(readable, key=lambda stream: stream.disposition.default in stream.disposition)
    for stream in container.streams:
        if stream is not chosen:
            stream.discard = Discard.all
    return chosen


def _decoder(guessed: av.AudioCodecContext, head: bytes) -> av.AudioCodecContext:
    """FFmpeg takes a big-endian WAV's samples for little-endian, which makes noise of them."""
    if not (head.startswith(b"RIFX") and guessed.name.endswith("le")):
        return guessed
    name = guessed.name.removesuffix("le") + "be"
    decoder = cast(av.AudioCodecContext, av.CodecContext.create(name, "r"))
    decoder.sample_rate, decoder.layout = guessed.sample_rate, guessed.layout
    return decoder


def _declared_size(head: bytes) -> int:
    """FFmpeg silently shortens a WAV's length to fit the file, so its header is read here."""
    size = int.from_bytes(head[4:8], "little") if head.startswith(b"RIFF") else 0
    return size if size < _PLACEHOLDER_SIZE else 0
