"""Adds a live session to its app's usage."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from hibiki_api.live.session import RelayedSession
from hibiki_jobs.errors import StoreUnavailable
from hibiki_jobs.live.messages import SAMPLE_RATE
from hibiki_jobs.store.jobs import JobStore

_COUNT_SECONDS = 60


@asynccontextmanager
async def metering(store: JobStore, app: str, session: RelayedSession) -> AsyncIterator[None]:
    """Counts at the start, every minute and at the end. What Redis misses, the next count adds."""
    ended = asyncio.Event()

    async def keep_counting() -> None:
        sessions, counted, last_count = 1, 0, False
        while not last_count:
            last_count, position = ended.is_set(), session.position
            with suppress(StoreUnavailable):
                seconds = (position - counted) / SAMPLE_RATE
                await asyncio.to_thread(store.usage.add_live, app, seconds, sessions=sessions)
                sessions, counted = 0, position
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), _COUNT_SECONDS)

    counting = asyncio.create_task(keep_counting())
    try:
        yield
    finally:
        ended.set()
        session.close()
        await counting
