"""`Client`: the calls of `AsyncClient`, for programs that have no event loop.

They run over a transport that blocks, so each coroutine ends in its first step, on the caller's
own thread.
"""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from functools import wraps
from typing import Concatenate, Self, cast

from hibiki_cli.client.calls import AsyncClient
from hibiki_cli.client.transports import BlockingTransport


class _BlockingCalls(AsyncClient):
    _transport_type = BlockingTransport


def _finish[T](awaitable: Awaitable[T]) -> T:
    try:
        next(awaitable.__await__())
    except StopIteration as end:
        return cast(T, end.value)
    raise RuntimeError("A blocking call tried to wait on an event loop.")


def _blocking[**P, T](
    method: Callable[Concatenate[AsyncClient, P], Awaitable[T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(method)
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _finish(method(self._calls, *args, **kwargs))

    return call


def _iterating[**P, T](
    method: Callable[Concatenate[AsyncClient, P], AsyncGenerator[T]],
) -> Callable[Concatenate["Client", P], Iterator[T]]:
    @wraps(method)
    def iterate(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        items = method(self._calls, *args, **kwargs)
        try:
            while True:
                yield _finish(anext(items))
        except StopAsyncIteration:
            return
        finally:
            _finish(items.aclose())

    return iterate


class Client:
    """Calls the API, from any thread. `url` and `key` default to HIBIKI_URL and HIBIKI_API_KEY.

    A call rides out a restart or a full queue for up to `retry_seconds`.
    """

    def __init__(
        self, url: str | None = None, key: str | None = None, *, retry_seconds: float = 60
    ) -> None:
        self._calls = _BlockingCalls(url, key, retry_seconds=retry_seconds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    submit = _blocking(AsyncClient.submit)
    get = _blocking(AsyncClient.get)
    wait = _blocking(AsyncClient.wait)
    events = _iterating(AsyncClient.events)
    jobs = _iterating(AsyncClient.jobs)
    find = _blocking(AsyncClient.find)
    retry = _blocking(AsyncClient.retry)
    cancel = _blocking(AsyncClient.cancel)
    delete = _blocking(AsyncClient.delete)
    models = _blocking(AsyncClient.models)
    usage = _blocking(AsyncClient.usage)
    fleet = _blocking(AsyncClient.fleet)
    drain = _blocking(AsyncClient.drain)
    resume = _blocking(AsyncClient.resume)
    transcript = _blocking(AsyncClient.transcript)
    tokens = _blocking(AsyncClient.tokens)
    download = _blocking(AsyncClient.download)
    download_name = _blocking(AsyncClient.download_name)
    request = _blocking(AsyncClient.request)
    close = _blocking(AsyncClient.close)
