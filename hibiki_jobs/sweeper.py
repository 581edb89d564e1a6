"""Background upkeep. Any number of processes may run it at once."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

from hibiki_jobs.errors import JobsError, ObjectMissing
from hibiki_jobs.storage import Storage
from hibiki_jobs.store.connection import parse_job
from hibiki_jobs.store.jobs import JobStore

log = logging.getLogger(__name__)

BATCH = 100
DEAD_WORKER_LISTED_SECONDS = 3_600
LOG_REWRITE_SECONDS = 3_600


def sweep_records(store: JobStore) -> bool:
    """Requeue dead workers' jobs, cancel abandoned ones and erase expired ones.

    Returns whether there is more to do.
    """
    more, orphaned, rewrite = store.connection.run(
        "sweep",
        lease=store.settings.lease_seconds,
        listed_seconds=DEAD_WORKER_LISTED_SECONDS,
        rewrite_seconds=LOG_REWRITE_SECONDS,
        limit=BATCH,
    )
    for job_id in orphaned:
        log.warning("the job's worker stopped renewing its lease", extra={"job_id": job_id})
    if rewrite:
        with store.connection.commands() as redis:
            redis.bgrewriteaof()
    return bool(more)


def sweep_storage(store: JobStore, storage: Storage) -> bool:
    """Delete garbage, and fail jobs whose audio is gone. Returns whether there is more to do."""
    keys = store.ledger.take_garbage(BATCH, 4 * store.settings.lease_seconds)
    if keys:
        storage.delete(keys)
        store.ledger.forget(keys)
    for job in map(parse_job, store.connection.run("take_doubted", limit=BATCH)):
        try:
            storage.size(job.input.key)
        except ObjectMissing:
            log.error("the job's audio is gone from storage", extra={"job_id": job.id})
            store.connection.run("fail_missing_input", id=job.id)
    return len(keys) == BATCH


@contextmanager
def sweeping(store: JobStore, storage: Storage | None = None) -> Iterator[None]:
    """Sweep in the background, storage in a thread of its own so that it never delays a takeover.

    Only the API passes `storage`. It wrote the inputs, whereas a worker that was given the wrong
    bucket would find every one of them missing.
    """
    stopped = Event()

    def repeat(sweep: Callable[[], bool]) -> None:
        while not stopped.is_set():
            try:
                if sweep():
                    continue
            except JobsError as error:
                log.warning("could not sweep: %s", error)
            except Exception:
                log.exception("could not sweep")
            stopped.wait(store.settings.renewal_seconds)

    Thread(target=repeat, args=[lambda: sweep_records(store)], daemon=True).start()
    if storage:
        Thread(target=repeat, args=[lambda: sweep_storage(store, storage)], daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
