"""Serves the app with uvicorn."""

import socket

import uvicorn

from hibiki_api.app import create_app, create_components
from hibiki_api.http.protocol import guarded_connection
from hibiki_api.jobs.tracking import JobTracker
from hibiki_api.live.protocol import MAX_EVENT_BYTES
from hibiki_api.settings import ApiSettings

# Longer than load balancers keep an idle connection, so that they never reuse one being closed.
_KEEP_ALIVE_SECONDS = 75


class Server(uvicorn.Server):
    def __init__(self, settings: ApiSettings, host: str, port: int) -> None:
        self._components = create_components(settings)
        config = uvicorn.Config(
            create_app(self._components),
            host=host,
            port=port,
            http=guarded_connection(settings.idle_seconds),
            ws="websockets-sansio",
            ws_max_size=MAX_EVENT_BYTES,
            # Sound does not compress, and a client that is held back cannot answer a ping in time.
            ws_per_message_deflate=False,
            ws_ping_timeout=None,
            log_config=None,
            # It prints whole URLs. `RequestObserver` logs requests instead.
            access_log=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=settings.shutdown_seconds,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._components[JobTracker].release_followers()
        await super().shutdown(sockets)
