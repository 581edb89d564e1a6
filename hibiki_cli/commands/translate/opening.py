"""Opens a command's input as a file that can be read in any order."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event
from typing import BinaryIO

from hibiki_cli.batch.inputs import CommandInput, UrlInput
from hibiki_cli.batch.runner import ItemFailed
from hibiki_infer.audio.limits import Limits
from hibiki_infer.errors import Canceled

_CHUNK_BYTES = 1 << 20


@contextmanager
def opened(source: CommandInput, limits: Limits, cancel: Event) -> Iterator[Path | BinaryIO]:
    """Gives a path as it is. Anything else is first copied to a file that has no name."""
    if isinstance(source, Path):
        yield source
        return
    with TemporaryFile() as file:

        def keep(chunk: bytes) -> None:
            if cancel.is_set():
                raise Canceled
            file.write(chunk)

        if isinstance(source, UrlInput):
            _download(source.url, file, keep, limits, cancel)
        else:
            while chunk := sys.stdin.buffer.read(_CHUNK_BYTES):
                keep(chunk)
                limits.check_bytes(file.tell())
        file.seek(0)
        yield file


def _download(
    url: str, file: BinaryIO, keep: Callable[[bytes], None], limits: Limits, cancel: Event
) -> None:
    """Fetches from any address: unlike a job's URL, this one is the user's own."""
    from hibiki_jobs.downloading import DownloadError, download

    async def write(chunk: bytes) -> None:
        keep(chunk)

    for tries in count(1):
        file.truncate(file.seek(0))
        try:
            asyncio.run(download(url, write, max_bytes=limits.max_bytes))
            break
        except DownloadError as error:
            pause = error.retry_in(tries)
            if pause is None or cancel.wait(pause):
                raise ItemFailed(error) from None
