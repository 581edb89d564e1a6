"""Keeps a broken worker from claiming jobs, and notices when it has mended."""

import logging
import tempfile
import time
from collections.abc import Callable
from threading import Event, Thread

from hibiki_jobs.errors import StorageError
from hibiki_jobs.storage import Storage

log = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 30
# A disk that cannot take this much is full.
CHECKED_BYTES = 1 << 20


class WorkerHealth:
    """Pauses the worker after a fault, until it passes a check of its disk and storage.

    A check cannot see every fault, so the pause doubles until a job goes through.
    """

    def __init__(self, storage: Storage, on_change: Callable[[], None]) -> None:
        self._storage = storage
        self._on_change = on_change
        self._pause = FIRST_PAUSE_SECONDS
        self._faulted = Event()
        self.problem: str | None = None
        self._check()
        Thread(target=self._recover, name="health", daemon=True).start()

    def fault(self, problem: str) -> None:
        if problem != self.problem:
            log.error("not taking jobs: %s", problem)
        self.problem = problem
        self._faulted.set()
        self._on_change()

    def job_went_through(self) -> None:
        self._pause = FIRST_PAUSE_SECONDS

    def _recover(self) -> None:
        while self._faulted.wait():
            time.sleep(self._pause)
            self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)
            self._faulted.clear()
            self._check()
            if not self._faulted.is_set():
                log.info("taking jobs again")
                self.problem = None
                self._on_change()

    def _check(self) -> None:
        try:
            with tempfile.TemporaryFile() as scratch:
                scratch.write(bytes(CHECKED_BYTES))
            self._storage.check_writable()
        except (OSError, StorageError) as error:
            self.fault(describe(error))


def describe(error: OSError | StorageError) -> str:
    return f"The worker's disk failed: {error}" if isinstance(error, OSError) else str(error)
