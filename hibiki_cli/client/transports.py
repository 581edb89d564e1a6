"""Every way in which a client waits: on an event loop, or by blocking its thread.

Both have one interface, so that the rest of the client is written once, as coroutines.
"""

import time
from collections.abc import AsyncIterable, AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

import anyio
from httpx2 import AsyncClient, Client, EventSource, Response, ServerSentEvent


class AsyncTransport:
    """Waits on the running event loop."""

    def __init__(self, **http_options: Any) -> None:
        self._http = AsyncClient(**http_options)

    def stream(
        self, method: str, path: str, **options: Any
    ) -> AbstractAsyncContextManager[Response]:
        return self._http.stream(method, path, **options)

    async def read(self, response: Response) -> None:
        await response.aread()

    def chunks(self, response: Response) -> AsyncIterable[bytes]:
        return response.aiter_bytes()

    def events(self, source: EventSource) -> AsyncIterable[ServerSentEvent]:
        return source

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    async def run(self, slow_work: Callable[[], object]) -> None:
        await anyio.to_thread.run_sync(slow_work)

    async def close(self) -> None:
        await self._http.aclose()


class BlockingTransport:
    """Blocks the calling thread. Its coroutines never suspend, and so need no event loop."""

    def __init__(self, **http_options: Any) -> None:
        self._http = Client(**http_options)

    @asynccontextmanager
    async def stream(self, method: str, path: str, **options: Any) -> AsyncIterator[Response]:
        with self._http.stream(method, path, **options) as response:
            yield response

    async def read(self, response: Response) -> None:
        response.read()

    async def chunks(self, response: Response) -> AsyncIterable[bytes]:
        for chunk in response.iter_bytes():
            yield chunk

    async def events(self, source: EventSource) -> AsyncIterable[ServerSentEvent]:
        for event in source:
            yield event

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def run(self, slow_work: Callable[[], object]) -> None:
        slow_work()

    async def close(self) -> None:
        self._http.close()


type Transport = AsyncTransport | BlockingTransport
