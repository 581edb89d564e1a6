"""A file that holds some of the disk, to give back to Redis when another program fills the rest."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

_MAX_BYTES = 32 << 20
# The most of a small disk that it takes.
_MAX_SHARE = 0.02


class Ballast:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._size = min(_MAX_BYTES, int(_MAX_SHARE * shutil.disk_usage(path.parent).total))

    @property
    def disk_is_full(self) -> bool:
        return self._free < self._size / 8

    def tend(self) -> str | None:
        """Drops the file when the disk is full, and says so. Makes it when there is room."""
        if not self._path.exists():
            if self._free > 4 * self._size:
                with suppress(OSError):
                    # Zeros would take no room on a disk that compresses.
                    self._path.write_bytes(os.urandom(self._size))
        elif self.disk_is_full:
            self._path.unlink()
            return (
                f"The disk under {self._path.parent} is full, so Redis was given the last "
                f"{self._size / 1e6:.0f} MB. Uploads are refused until you free some space or "
                "delete jobs."
            )
        return None

    @property
    def _free(self) -> int:
        return shutil.disk_usage(self._path.parent).free
