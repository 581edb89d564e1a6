"""Writes a file whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PARTIAL_NAMES = ".hibiki-*.part"


@contextmanager
def replacing(path: str | os.PathLike[str], *, durably: bool = False) -> Iterator[BinaryIO]:
    """What is written takes the place of `path` when the block ends without an error.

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
        with partial.open("xb") as file:
            yield file
            if durably:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
