"""Downloads a recording from a URL, within limits. No error quotes the URL's query."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import httpx2

from hibiki_jobs.addresses import AddressRefused
from hibiki_jobs.errors import JobsError

DOWNLOAD_SECONDS = 1_800
# With the default first wait, the tries span a minute and a half.
FIRST_RETRY_SECONDS = 1
MOST_TRIES = 5

_BACKOFF = 4
_MOST_REDIRECTS = 10
_CHUNK_BYTES = 1 << 20
_TIMEOUT = httpx2.Timeout(60, connect=10)
# What is asked for uncompressed cannot unpack to more than was counted.
_HEADERS = {"User-Agent": "hibiki", "Accept-Encoding": "identity"}
_WORTH_RETRYING = (408, 425, 429, 500, 502, 503, 504)


class DownloadError(JobsError):
    """`transient` says that another try may succeed."""

    def __init__(
        self, message: str, code: str = "download_failed", *, transient: bool = False
    ) -> None:
        super().__init__(message)
        self.code = code
        self.transient = transient

    def retry_in(self, tries: int, first_wait: float = FIRST_RETRY_SECONDS) -> float | None:
        """Seconds until the next try, if there is to be one."""
        return (
            first_wait * _BACKOFF ** (tries - 1) if self.transient and tries < MOST_TRIES else None
        )


async def download(
    url: str,
    write: Callable[[bytes], Awaitable[object]],
    *,
    max_bytes: int,
    max_seconds: float = DOWNLOAD_SECONDS,
    transport: httpx2.AsyncBaseTransport | None = None,
) -> None:
    """Makes one try, and closes the transport. Redirects go through it too."""
    try:
        async with (
            asyncio.timeout(max_seconds),
            httpx2.AsyncClient(transport=transport, headers=_HEADERS, timeout=_TIMEOUT) as http,
            _opened(http, url) as response,
        ):
            _check_size(int(response.headers.get("content-length", 0)), max_bytes)
            async for chunk in response.aiter_raw(_CHUNK_BYTES):
                _check_size(response.num_bytes_downloaded, max_bytes)
                await write(chunk)
    except AddressRefused as refusal:
        raise DownloadError(f"The URL was refused: {refusal}.", "url_refused") from None
    except TimeoutError:
        raise DownloadError(f"The download took more than {max_seconds:g} s.") from None
    except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, UnicodeError):
        raise DownloadError("The URL, or one that it redirects to, is not valid.") from None
    except httpx2.ConnectError as error:
        message = f"Could not reach the recording's server: {error}"
        raise DownloadError(message, transient=True) from None
    except httpx2.HTTPError as error:
        # Its text may quote what the server said, and so the query.
        message = f"The download broke off ({type(error).__name__})."
        raise DownloadError(message, transient=True) from None


@asynccontextmanager
async def _opened(http: httpx2.AsyncClient, url: str) -> AsyncIterator[httpx2.Response]:
    """Follows redirects by hand, since the client would read each one's body, however large."""
    request = http.build_request("GET", url)
    for _ in range(_MOST_REDIRECTS + 1):
        response = await http.send(request, stream=True)
        try:
            if response.next_request:
                request = response.next_request
                continue
            if (status := response.status_code) != httpx2.codes.OK:
                message = f"The recording's server answered {status}."
                raise DownloadError(message, transient=status in _WORTH_RETRYING)
            yield response
            return
        finally:
            await response.aclose()
    raise DownloadError(f"The URL redirects more than {_MOST_REDIRECTS} times.")


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise DownloadError(
            f"The file is too large: the limit is {max_bytes:,} bytes.", "too_large"
        )
