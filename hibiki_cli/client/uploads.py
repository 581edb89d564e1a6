"""Makes a path, an open file or bytes into a file that a retry can send again."""

import os
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from io import BytesIO, RawIOBase, TextIOBase
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from hibiki_cli.client.transports import Transport

type Uploadable = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]


def name_of(recording: Uploadable) -> str:
    """The recording's file name, without its folder, or a stand-in if it has none."""
    name = recording if isinstance(recording, str | os.PathLike) else getattr(recording, "name", 0)
    if not isinstance(name, str | os.PathLike):
        return "recording"
    # A name on disk need not be valid UTF-8.
    return os.fsencode(Path(name).name).decode(errors="replace")


@asynccontextmanager
async def rewindable(recording: Uploadable, transport: Transport) -> AsyncIterator[IO[bytes]]:
    """Open the recording, copying a pipe to a temporary file. The caller's own file stays open."""
    if isinstance(recording, TextIOBase):
        raise TypeError("The recording is open as text: open it with mode 'rb'.")
    with ExitStack() as opened:
        file: IO[bytes]
        if isinstance(recording, str | os.PathLike):
            file = opened.enter_context(Path(recording).open("rb"))
        elif isinstance(recording, bytes | bytearray | memoryview):
            file = BytesIO(recording)
        else:
            file = recording
        if not file.seekable():
            pipe, file = file, opened.enter_context(TemporaryFile())
            await transport.run(partial(shutil.copyfileobj, pipe, file))
        yield file


class ReportingReader(RawIOBase):
    """Reads a file, and tells `on_read` how far it has got."""

    def __init__(self, file: IO[bytes], on_read: Callable[[int], None]) -> None:
        self._file = file
        self._on_read = on_read

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._file.seek(offset, whence)
        return self._file.tell()

    def read(self, size: int = -1, /) -> bytes:
        data = self._file.read(size)
        self._on_read(self._file.tell())
        return data
