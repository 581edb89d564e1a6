"""Reads jobs for coroutines. Under load, one trip to Redis answers many polls."""

import asyncio

from hibiki_jobs.record import JobRecord
from hibiki_jobs.store.jobs import JobStore


class Poller:
    """Reads many jobs at once.

    Polls that arrive during a read share the next one, so none gets an answer older than it.
    """

    def __init__(self, store: JobStore) -> None:
        self._store = store
        self._wanted: list[tuple[str, str]] = []
        self._next_read: asyncio.Task[list[JobRecord | None]] | None = None
        self._reading = asyncio.Lock()

    async def get(self, app: str, job_id: str) -> JobRecord | None:
        if self._next_read is None:
            self._next_read = asyncio.create_task(self._read())
        place = len(self._wanted)
        self._wanted.append((app, job_id))
        return (await asyncio.shield(self._next_read))[place]

    async def _read(self) -> list[JobRecord | None]:
        async with self._reading:
            wanted, self._wanted, self._next_read = self._wanted, [], None
            return await asyncio.to_thread(self._store.get_many, wanted)
