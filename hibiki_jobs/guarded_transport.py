"""Sends HTTP requests only to the addresses that a policy allows."""

from contextlib import suppress

import httpx2

from hibiki_jobs.addresses import AddressPolicy


class GuardedTransport(httpx2.AsyncBaseTransport):
    """Checks each request's host, and dials the very addresses that were checked.

    A client that has a transport takes no proxy from the environment, which would dial unchecked.
    """

    def __init__(self, policy: AddressPolicy) -> None:
        self._policy = policy
        # A pooled connection would have been verified for another name.
        self._network = httpx2.AsyncHTTPTransport(limits=httpx2.Limits(max_keepalive_connections=0))

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            *others, last = await self._policy.resolve(self._policy.check_url(str(request.url)))
        except OSError as error:
            raise httpx2.ConnectError(str(error)) from error
        for address in others:
            with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
                return await self._dial(address, request)
        return await self._dial(last, request)

    async def aclose(self) -> None:
        await self._network.aclose()

    async def _dial(self, address: str, request: httpx2.Request) -> httpx2.Response:
        pinned = httpx2.Request(
            request.method,
            request.url.copy_with(host=address),
            headers=request.headers,
            stream=request.stream,
            extensions={**request.extensions, "sni_hostname": request.url.raw_host.decode()},
        )
        return await self._network.handle_async_request(pinned)
