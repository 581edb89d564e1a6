"""Opens FFmpeg's muxers on a Python file, and feeds its audio encoders."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import IO, cast

import av
from av.container import OutputContainer

from hibiki_common.formats import FileFormat
from hibiki_infer.frames import Samples

_BUFFER_BYTES = 1 << 20
_MUXERS = {"m4a": "ipod", "mkv": "matroska"}
_INDEXED_AT_THE_END = ("m4a", "mp4", "mov")


class FileCursor:
    """A position of its own in a file that others read or write too, on the same thread."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._position = 0

    def read(self, size: int) -> bytes:
        with self._in_place():
            return self._file.read(size)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with self._in_place():
            return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        """Leaves the file open for the others."""

    @contextmanager
    def _in_place(self) -> Iterator[None]:
        theirs = self._file.tell()
        self._file.seek(self._position)
        yield
        self._position = self._file.tell()
        self._file.seek(theirs)


@contextmanager
def rewritable(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Gives a file in which a muxer can go back: `file` itself, or one that is copied to it."""
    if file.seekable() and file.readable() and not file.tell():
        yield file
        file.seek(0, os.SEEK_END)
    else:
        with TemporaryFile() as scratch:
            yield scratch
            scratch.seek(0)
            shutil.copyfileobj(scratch, file)


def open_muxer(file: IO[bytes], format: FileFormat) -> OutputContainer:
    """Opens a `rewritable` file for writing. Its index goes first, so that it plays as it loads."""
    # FFmpeg would write each packet by itself, and from a helper each write is a round trip.
    options = {"flush_packets": "0"}
    if format in _INDEXED_AT_THE_END:
        options["movflags"] = "+faststart"
    return av.open(
        file,
        "w",
        _MUXERS.get(format, format),
        container_options=options,
        buffer_size=_BUFFER_BYTES,
        # To move the index, FFmpeg opens the file once more.
        io_open=lambda *_: FileCursor(file),
    )


@dataclass(frozen=True)
class Encoding:
    codec: str
    bit_rate: int
    options: dict[str, str] = field(default_factory=dict)


class AudioEncoder:
    """One audio track of an output, which starts at 0 and has no gaps."""

    def __init__(self, output: OutputContainer, encoding: Encoding, rate: int, layout: str) -> None:
        self.stream = cast(
            av.AudioStream, output.add_stream(encoding.codec, rate, encoding.options, layout=layout)
        )
        self.stream.codec_context.bit_rate = encoding.bit_rate
        self._rate = rate
        self._layout = layout
        self._samples = 0

    def encode(self, samples: Samples) -> "list[av.Packet[av.AudioStream]]":
        """Encodes `[samples]` or `[samples, channels]`."""
        frame = av.AudioFrame.from_ndarray(samples.clip(-1, 1).reshape(1, -1), "flt", self._layout)
        frame.sample_rate, frame.pts = self._rate, self._samples
        self._samples += frame.samples
        return self.stream.encode(frame)

    def flush(self) -> "list[av.Packet[av.AudioStream]]":
        return self.stream.encode()
