"""Reads jobs, once or at each change."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from math import inf

from hibiki_api.http.problems import Problem
from hibiki_api.waiting import until
from hibiki_jobs.errors import StoreUnavailable
from hibiki_jobs.record import JobRecord
from hibiki_jobs.store.jobs import JobStore
from hibiki_jobs.store.poller import Poller
from hibiki_jobs.store.watcher import Watcher


class JobTracker:
    """Answers polls, and wakes the requests that follow a job."""

    def __init__(self, store: JobStore, watcher: Watcher) -> None:
        self._poller = Poller(store)
        self._watcher = watcher
        self._reread_seconds = store.settings.renewal_seconds
        self._followers: set[asyncio.Event] = set()
        self._stopping = False

    async def get(self, app: str, job_id: str) -> JobRecord:
        return found(await self._poller.get(app, job_id))

    async def follow(self, job: JobRecord, seconds: float = inf) -> AsyncGenerator[JobRecord]:
        """Yields the job at each change and every few seconds, until it ends or `seconds` pass.

        It rides out a restart of Redis, and gives up early when this process is stopping.
        """
        clock = asyncio.get_running_loop().time
        deadline = clock() + seconds
        with self._watcher.watch(job.id) as changed:
            self._followers.add(changed)
            try:
                while True:
                    changed.clear()
                    with suppress(StoreUnavailable):
                        job = await self.get(job.app, job.id)
                    yield job
                    if job.ended or self._stopping or clock() >= deadline:
                        return
                    # A move up the queue is not announced.
                    await until(changed, min(self._reread_seconds, deadline - clock()))
            finally:
                self._followers.remove(changed)

    def release_followers(self) -> None:
        """Ends every `follow`, so that its request can be answered before the process stops."""
        self._stopping = True
        for changed in self._followers:
            changed.set()


def found[T](job: T | None) -> T:
    """Turns the store's None for a missing job into a 404."""
    if job is None:
        raise Problem("not_found", "There is no such job.")
    return job
