"""What all the work in one worker shares."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from threading import Event
from typing import IO

from tenacity import RetryCallState, Retrying, retry_if_exception, wait_exponential

from hibiki_infer.errors import Canceled
from hibiki_infer.translator import Translator
from hibiki_jobs.errors import JobsError, ObjectMissing, StorageError, StoreUnavailable
from hibiki_jobs.storage import Storage
from hibiki_jobs.store.jobs import JobStore
from hibiki_jobs.store.pieces import PieceStore
from hibiki_worker.disk import ScratchDisk
from hibiki_worker.health import WorkerHealth, describe
from hibiki_worker.metrics import Metrics
from hibiki_worker.settings import WorkerSettings

FIRST_RETRY_SECONDS = 0.1
LONGEST_RETRY_SECONDS = 5


@dataclass(frozen=True)
class Tools:
    settings: WorkerSettings
    store: JobStore
    pieces: PieceStore
    storage: Storage
    translator: Translator
    health: WorkerHealth
    disk: ScratchDisk
    metrics: Metrics

    def download(self, key: str, file: IO[bytes], lost: Event) -> None:
        with closing(self.storage.read(key)) as chunks:
            for chunk in chunks:
                stop_if(lost)
                file.write(chunk)
        file.seek(0)

    def upload(
        self, key: str, file: bytes, lost: Event, then: Callable[[], object] | None = None
    ) -> None:
        """Reserve a key in the ledger, store a file under it, and `then` have a job adopt it."""
        try:
            self.persist(partial(self.store.ledger.reserve, [key]), lost)
            self.persist(partial(self.storage.put, key, BytesIO(file)), lost)
            if then:
                self.persist(then, lost)
        except (Canceled, JobsError):
            # Otherwise a deleted job's audio would stay until the reservation ran out.
            with suppress(JobsError):
                self.store.ledger.discard([key])
            raise

    def idle_rows(self) -> int:
        engine = self.translator.status()
        return max(engine.max_rows - engine.rows - engine.waiting, 0)

    def persist[T](self, call: Callable[[], T], lost: Event, patience: float = 0) -> T:
        """Retry a call to Redis or storage, with backoff, until the work is lost.

        Storage gets `patience` seconds, or the setting if that is more. Redis is awaited for good:
        without it, nothing can be handed back.
        """
        deadline = time.monotonic() + max(patience, self.settings.storage_patience_seconds)

        def may_pass(error: BaseException) -> bool:
            if isinstance(error, StorageError) and not isinstance(error, ObjectMissing):
                self.health.fault(describe(error))
                return time.monotonic() < deadline
            return isinstance(error, StoreUnavailable)

        def check(_: RetryCallState) -> None:
            stop_if(lost)

        def pause(seconds: float) -> None:
            lost.wait(seconds)

        backoff = wait_exponential(FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS)
        return Retrying(pause, wait=backoff, retry=retry_if_exception(may_pass), before=check)(call)


def stop_if(lost: Event) -> None:
    if lost.is_set():
        raise Canceled("The work is no longer this worker's.")
