"""Storage for coroutines."""

from collections.abc import AsyncGenerator, Callable
from contextlib import closing
from functools import partial

from anyio import CapacityLimiter, to_thread

from hibiki_jobs.storage import Storage

_THREADS = 64


class AsyncStorage:
    """Runs whatever may wait on storage in threads of its own, where it holds up nothing else."""

    def __init__(self, blocking: Storage) -> None:
        self.blocking = blocking
        self._threads = CapacityLimiter(_THREADS)

    async def run[**P, T](self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await to_thread.run_sync(partial(work, *args, **kwargs), limiter=self._threads)

    async def read(self, key: str, span: range) -> AsyncGenerator[bytes]:
        with closing(self.blocking.read(key, span.start, span.stop)) as chunks:
            while chunk := await self.run(lambda: next(chunks, None)):
                yield chunk
