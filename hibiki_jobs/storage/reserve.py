"""The part of a disk that recordings may not fill, because Redis stops when it cannot write."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from hibiki_jobs.errors import StorageError

_DEFAULT_BYTES = 1 << 30
# The most of a small disk that the default takes.
_DEFAULT_SHARE = 0.1
# The share of the reserve that results leave free.
RESULTS_KEEP = 0.5


def reserve_of(disk_bytes: int, asked: int | None) -> int:
    return min(_DEFAULT_BYTES, int(_DEFAULT_SHARE * disk_bytes)) if asked is None else asked


@dataclass(frozen=True)
class DiskReserve:
    """Measures the room on a folder's disk. New recordings leave the whole reserve free.

    Results may use half of it, so that the jobs that were accepted can still end.
    """

    folder: Path
    size: int | None = None

    def room_for_uploads(self) -> int:
        return self._room(kept=1)

    def room_for_results(self) -> int:
        return self._room(kept=RESULTS_KEEP)

    def check_upload(self, size: int) -> None:
        self._check(size, kept=1)

    def check_result(self, size: int) -> None:
        self._check(size, kept=RESULTS_KEEP)

    def _check(self, size: int, kept: float) -> None:
        if size > self._room(kept):
            raise StorageError(
                f"Storage is full: no space is left in {self.folder} but the reserve"
            )

    def _room(self, kept: float) -> int:
        try:
            disk = shutil.disk_usage(self.folder)
        except OSError as error:
            raise StorageError(f"Storage is unavailable: {error}") from error
        return disk.free - int(kept * reserve_of(disk.total, self.size))
