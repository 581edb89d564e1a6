"""Requests to one API, with its key, its errors and retries."""

import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import Any

import httpx2
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception

from hibiki_cli.client.transports import Transport
from hibiki_cli.errors import UsageError

DEFAULT_URL = "http://127.0.0.1:8000"


class ApiError(Exception):
    """A refusal, with the API's `code`; or, with no `status`, an API that could not be reached."""

    def __init__(
        self, code: str, detail: str, status: int | None = None, retry_after: float = 1
    ) -> None:
        super().__init__(detail)
        self.code = code
        self.status = status
        self.retry_after = retry_after

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.code, str(self), self.status, self.retry_after)

    @property
    def transient(self) -> bool:
        return self.status in (None, 429, 502, 503, 504)


class ApiConnection:
    """Sends requests through a transport, and turns whatever goes wrong into an `ApiError`."""

    def __init__(
        self, transport: type[Transport], url: str | None, key: str | None, retry_seconds: float
    ) -> None:
        key = (key or os.environ.get("HIBIKI_API_KEY", "")).strip()
        self._url = parse_url(url or os.environ.get("HIBIKI_URL") or DEFAULT_URL)
        self._retry_seconds = retry_seconds
        self.transport = transport(
            base_url=self._url,
            headers={b"Authorization": f"Bearer {key}".encode()} if key else {},
            # After a large upload, the answer waits until storage has all of it.
            timeout=httpx2.Timeout(600, connect=10),
            # Each job that is being waited for holds a connection, and must not hold up others.
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
        )

    @asynccontextmanager
    async def open(self, method: str, path: str, **options: Any) -> AsyncIterator[httpx2.Response]:
        """Make one try at a request, and give its successful response with the body unread."""
        try:
            async with self.transport.stream(method, path, **options) as response:
                if not response.is_success:
                    await self.transport.read(response)
                    raise _refusal(response)
                yield response
        except httpx2.TransportError as error:
            detail = f"Cannot reach the API at {self._url}: {str(error) or type(error).__name__}"
            raise ApiError("unreachable", detail) from error

    async def retrying[T](self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat `attempt` through transient errors, until they have lasted `retry_seconds`."""
        # Counted from the first failure, since the first try may be a long upload.
        deadline = cache(lambda: time.monotonic() + self._retry_seconds)
        return await AsyncRetrying(
            retry=retry_if_exception(lambda error: isinstance(error, ApiError) and error.transient),
            wait=_retry_after,
            stop=lambda state: deadline() <= time.monotonic() + state.upcoming_sleep,
            sleep=self.transport.sleep,
            reraise=True,
        )(attempt)


def _retry_after(state: RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, ApiError)
    return error.retry_after


def parse_url(text: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL):
        if (url := httpx2.URL(text)).scheme in ("http", "https") and url.host:
            return url
    raise UsageError(f"The API's URL must look like {DEFAULT_URL}, not {text}.")


def _refusal(response: httpx2.Response) -> ApiError:
    status = response.status_code
    if response.headers.get("content-type") != "application/problem+json":
        return ApiError("http_error", f"{response.url} answered HTTP {status}.", status)
    problem = response.json()
    retry_after = float(response.headers.get("retry-after", 1))
    return ApiError(problem["code"], problem["detail"], status, retry_after)
