"""Writes a file whole or not at all."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PARTIAL_NAMES = ".hibiki-*.part"


def sync_to_disk(descriptor: int) -> None:
    """Waits until a file or folder would survive a power cut."""
    if sys.platform == "darwin":
        import fcntl  # Windows has none.

        # macOS's fsync stops at the drive's cache. It is all that some network shares offer.
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


@contextmanager
def replacing(path: str | os.PathLike[str], *, durably: bool = False) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` when the block ends without an error.

    `durably` waits for the disk first, so that a power cut cannot leave half of either version.
    """
    target = Path(path)
    if target.exists() and not target.is_file():
        # A device or a pipe, such as /dev/null, must be written to and not replaced.
        with target.open("wb") as file:
            yield file
        return
    target = target.resolve()
    partial = target.with_name(PARTIAL_NAMES.replace("*", secrets.token_hex(8)))
    try:
        with partial.open("x+b") as file:
            yield file
            if durably:
                file.flush()
                sync_to_disk(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
