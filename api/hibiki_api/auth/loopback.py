"""What stands in for keys when there are none: only this machine's own programs may call."""

from functools import lru_cache
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from hibiki_api.http.problems import Problem


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class LoopbackOnly:
    """Refuses requests from other machines and other sites.

    A web page can reach loopback too: directly (a foreign Origin) or by DNS rebinding (Host).
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = _refusal(scope) if scope["type"] != "lifespan" else None
        await (refusal.response() if refusal else self._app)(scope, receive, send)


def _refusal(scope: Scope) -> Problem | None:
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    name, _, port = host.rpartition(":")
    if not (is_loopback(name if port.isdigit() else host) and is_loopback(scope["server"][0])):
        return Problem("foreign_host", "With no HIBIKI_API_KEYS, the API serves loopback only.")
    own_origin = f"{scope['scheme'].replace('ws', 'http')}://{host}"
    if headers.get("origin", own_origin) != own_origin:
        return Problem("foreign_origin", "With no HIBIKI_API_KEYS, other sites may not call.")
    return None
