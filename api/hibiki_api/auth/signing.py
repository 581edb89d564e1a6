"""Expiring links and webhook secrets, all derived from one secret that the store keeps."""

import base64
import hmac
import re
import time

from anyio import to_thread

from hibiki_api.http.problems import Problem
from hibiki_jobs.store.jobs import JobStore

# Processes must agree again soon after Redis was replaced by an empty or restored one.
_CACHE_SECONDS = 10
_TOKEN = re.compile(r"(?P<expires>\d{1,12})\.[0-9a-f]{32}\.(?P<app>[\w.-]+)", re.ASCII)


class Signer:
    def __init__(self, store: JobStore) -> None:
        self._store = store
        self._secret = b""
        self._stale_at = 0.0

    async def token(self, app: str, resource: str, expires: int) -> str:
        """Lets its holder act as `app` on this one resource, until `expires`."""
        signature = await self._derive(f"link:{app}:{expires}:{resource}")
        return f"{expires}.{signature[:16].hex()}.{app}"

    async def app_of(self, token: str, resource: str) -> str:
        match = _TOKEN.fullmatch(token)
        if match is None:
            raise Problem("invalid_link")
        app, expires = match["app"], int(match["expires"])
        if not hmac.compare_digest(token, await self.token(app, resource, expires)):
            raise Problem("invalid_link")
        if expires < time.time():
            raise Problem("link_expired")
        return app

    async def webhook_secret(self, app: str) -> str:
        return "whsec_" + base64.b64encode(await self._derive(f"webhook:{app}")).decode()

    async def _derive(self, purpose: str) -> bytes:
        if time.monotonic() >= self._stale_at:
            self._secret = await to_thread.run_sync(self._store.link_secret)
            self._stale_at = time.monotonic() + _CACHE_SECONDS
        return hmac.digest(self._secret, purpose.encode(), "sha256")
