"""Keeps what was lately made from results, so that many viewers cost no more than one."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from functools import partial
from typing import Any

# Also how long a deleted job's words can stay in memory.
_KEPT_SECONDS = 60
_MAX_BYTES = 64 * 1024 * 1024


class RenderCache:
    """Makes each value once, however many ask for it meanwhile, and forgets the oldest first."""

    def __init__(self) -> None:
        self._tasks: dict[Hashable, asyncio.Task[bytes]] = {}
        self._kept: dict[Hashable, tuple[int, asyncio.TimerHandle]] = {}
        self._bytes = 0

    async def get(self, key: Hashable, make: Callable[[], Coroutine[Any, Any, bytes]]) -> bytes:
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(make())
            self._tasks[key].add_done_callback(partial(self._keep, key))
        # A viewer who leaves must not stop the work that others wait for.
        return await asyncio.shield(self._tasks[key])

    def _keep(self, key: Hashable, task: asyncio.Task[bytes]) -> None:
        if task.cancelled() or task.exception():
            del self._tasks[key]
            return
        size = len(task.result())
        self._kept[key] = size, task.get_loop().call_later(_KEPT_SECONDS, self._forget, key)
        self._bytes += size
        while self._bytes > _MAX_BYTES:
            self._forget(next(iter(self._kept)))

    def _forget(self, key: Hashable) -> None:
        size, expiry = self._kept.pop(key)
        expiry.cancel()
        self._bytes -= size
        del self._tasks[key]
