"""`hibiki api`: the HTTP half of a fleet."""

import gc
import resource
from typing import Annotated

import typer

from hibiki_cli.errors import UsageError

# Every waiting client holds a socket, and macOS allows a process 256 until it asks for more.
_OPEN_FILES = 10_240

HostOption = Annotated[
    str, typer.Option(envvar="HIBIKI_HOST", help="Any address but loopback needs HIBIKI_API_KEYS.")
]
PortOption = Annotated[int, typer.Option(envvar="HIBIKI_PORT", min=1, max=65_535)]


def api(host: HostOption = "127.0.0.1", port: PortOption = 8000) -> None:
    """Serve the HTTP API, on the Redis and storage in HIBIKI_REDIS_URL and HIBIKI_STORAGE_URL."""
    from hibiki_api.server import Server
    from hibiki_api.settings import ApiSettings
    from hibiki_jobs.logs import configure_logging

    settings = ApiSettings()
    check_bind(host, has_keys=not settings.keyring().empty)
    configure_logging(settings.log_level)
    allowed, ceiling = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, min(_OPEN_FILES, ceiling)), ceiling))
    server = Server(settings, host, port)
    # Left as it is, the garbage collector takes a quarter of a busy API's time.
    gc.freeze()
    gc.set_threshold(20_000)
    server.run()


def check_bind(host: str, *, has_keys: bool) -> None:
    from hibiki_api.auth.loopback import is_loopback

    if not (has_keys or is_loopback(host)):
        raise UsageError(
            f"Anyone who can reach {host} could use the API. Set HIBIKI_API_KEYS, "
            "or listen on 127.0.0.1."
        )
