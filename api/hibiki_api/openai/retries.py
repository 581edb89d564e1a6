"""Keeps an abandoned job alive while its caller's retry is still uploading."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from fastapi import Request
from starlette.concurrency import run_in_threadpool

from hibiki_api.http.bodies import FIELD_BYTES, declared_bytes
from hibiki_jobs.errors import StoreUnavailable
from hibiki_jobs.store.jobs import JobStore


@asynccontextmanager
async def sparing_earlier_tries(request: Request, app: str, store: JobStore) -> AsyncIterator[None]:
    """Puts off canceling the jobs that this request may repeat, until the block ends.

    Which one it repeats shows only once the file has arrived. Until then, its size is the clue.
    """
    declared = declared_bytes(request)
    sizes = range(declared - FIELD_BYTES, declared or store.settings.max_upload_bytes)

    async def keep_sparing() -> None:
        while True:
            await asyncio.sleep(store.settings.renewal_seconds)
            with suppress(StoreUnavailable):
                await run_in_threadpool(store.await_repeat, app, sizes)

    sparing = asyncio.create_task(keep_sparing())
    try:
        yield
    finally:
        sparing.cancel()
