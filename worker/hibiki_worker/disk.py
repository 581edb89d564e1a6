"""Accounts for the temporary files of the jobs that a worker holds."""

import gc
import math
import shutil
import tempfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

from hibiki_jobs.record import JobRecord
from hibiki_jobs.routing import scratch_bytes
from hibiki_jobs.storage.reserve import DiskReserve
from hibiki_jobs.store.fleet import DiskRoom
from hibiki_worker.settings import WorkerSettings

# A job that filled a disk needs more than that disk had: it asks for this much of it next time.
_GROWTH = 1.25
# A job's temporary files and its results, which are half as large, exist side by side.
_WITH_RESULTS = 1.5


class ScratchDisk:
    """Tells how much room is left once each job has all that it was promised.

    The files have no names, so what a job has written so far cannot be seen. The free space is
    therefore taken while there are no jobs, and corrected whenever it proves too high or too low.
    """

    def __init__(self, settings: WorkerSettings) -> None:
        self._settings = settings
        self._capacity = 0
        self._promised = 0

    @property
    def needed_with_results(self) -> int:
        """What the jobs that it holds may still write, here and in storage."""
        return round(_WITH_RESULTS * self._promised)

    def room(self, promised: int) -> DiskRoom:
        free = self._usable_bytes()
        self._promised = promised
        self._capacity = min(max(self._capacity, free), free + promised)
        capacity = int(min(self._capacity, self._settings.max_scratch_bytes or math.inf))
        return DiskRoom(free=capacity - promised, capacity=capacity)

    def need_after_filling(self, job: JobRecord) -> int:
        """What to promise next time to a job that ran out of disk, and has dropped its files."""
        if self._promised > job.scratch_bytes:
            # Another job may be to blame, so this one must still fit here.
            return min(2 * job.scratch_bytes, self._capacity)
        gc.collect()
        # Whatever else filled the disk still does, so what is free now is what the job wrote.
        longest = scratch_bytes(job, self._settings.max_audio_seconds)
        return min(round(_GROWTH * _free_bytes()), longest)

    def _usable_bytes(self) -> int:
        """The free space, less what results and Redis need of it if storage is on the same disk."""
        temporary, storage = Path(tempfile.gettempdir()), urlsplit(self._settings.storage_url)
        folder = Path(unquote(storage.path))
        if storage.scheme == "file" and _device(folder) == _device(temporary):
            room = DiskReserve(temporary, self._settings.disk_reserve_bytes).room_for_results()
            return int(room / _WITH_RESULTS)
        return _free_bytes()


def _device(folder: Path) -> int | None:
    try:
        return folder.stat().st_dev
    except OSError:
        return None


def _free_bytes() -> int:
    return shutil.disk_usage(tempfile.gettempdir()).free
