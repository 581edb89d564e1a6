"""uvicorn's HTTP/1.1 connection, with the limits that it lacks.

uvicorn reads headers of any size, and waits for ever for a request to begin or for a client to
take its answer. A body that stalls is left to `bodies`, which can still answer with a status.
"""

import asyncio
from math import inf
from typing import Any, ClassVar, cast

from httptools import HttpParserError
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from hibiki_api.http.problems import Problem

MAX_HEADER_BYTES = 64 * 1024


class _LingeringTransport:
    """Closes only our half of a connection whose request was answered before its body arrived.

    Closing both would reset a client that is still sending, before it has read the answer. A
    proxy would then turn a 401 or a 429 into a 502.
    """

    def __init__(self, cycle: RequestResponseCycle) -> None:
        self._cycle = cycle
        self._transport = cycle.transport

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def close(self) -> None:
        if self._cycle.response_complete and self._cycle.more_body:
            self._transport.write_eof()
        else:
            self._transport.close()


class GuardedConnection(HttpToolsProtocol):
    """Refuses huge headers, and drops a client that keeps the server waiting for `idle_seconds`."""

    idle_seconds: ClassVar[float]

    def __init__(self, **uvicorn_arguments: Any) -> None:
        super().__init__(**uvicorn_arguments)
        self._awaiting_request: asyncio.TimerHandle | None = None
        self._awaiting_reader: asyncio.TimerHandle | None = None
        # What the parser has taken since it last gave us anything: headers, or a body's trailers.
        self._header_bytes = 0
        self._upgraded = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_request()

    def connection_lost(self, exc: Exception | None) -> None:
        self._note_progress()
        self._stop_awaiting_reader()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        if self.parser is None:
            return
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > MAX_HEADER_BYTES and self.parser is not None:
            self._refuse(Problem("headers_too_large"))
        if not (self._answering or self._upgraded):
            self._await_request()

    def on_headers_complete(self) -> None:
        self._header_bytes = len(self.url) + sum(len(name + value) for name, value in self.headers)
        if self._header_bytes > MAX_HEADER_BYTES:
            raise HttpParserError
        self._note_progress()
        earlier = self.cycle
        super().on_headers_complete()
        if self.cycle is not earlier and not self.cycle.keep_alive:
            self.cycle.transport = cast("asyncio.Transport", _LingeringTransport(self.cycle))

    def on_body(self, body: bytes) -> None:
        self._note_progress()
        super().on_body(body)

    def handle_websocket_upgrade(self) -> None:
        self._upgraded = True
        super().handle_websocket_upgrade()

    def send_400_response(self, msg: str) -> None:
        """Answers whatever stopped the parser."""
        if self._header_bytes > MAX_HEADER_BYTES:
            self._refuse(Problem("headers_too_large"))
        else:
            self._refuse(Problem("malformed_request", "The request is not valid HTTP."))

    def pause_writing(self) -> None:
        super().pause_writing()
        self._await_reader()

    def resume_writing(self) -> None:
        self._stop_awaiting_reader()
        super().resume_writing()

    @property
    def _answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _await_request(self) -> None:
        """Starts the clock. More bytes do not restart it, so headers cannot trickle in for ever."""
        if self._awaiting_request is None:
            self._awaiting_request = self.loop.call_later(self.idle_seconds, self.transport.close)

    def _note_progress(self) -> None:
        self._header_bytes = 0
        if self._awaiting_request:
            self._awaiting_request.cancel()
            self._awaiting_request = None

    def _await_reader(self, unsent_before: float = inf) -> None:
        """Drops a client that has taken none of its answer since the last look."""
        unsent = self.transport.get_write_buffer_size()
        if unsent < unsent_before:
            self._awaiting_reader = self.loop.call_later(
                self.idle_seconds, self._await_reader, unsent
            )
        else:
            self.transport.abort()

    def _stop_awaiting_reader(self) -> None:
        if self._awaiting_reader:
            self._awaiting_reader.cancel()

    def _refuse(self, problem: Problem) -> None:
        """Answers, and throws away whatever else arrives."""
        self.parser = None  # type: ignore[assignment]
        if not (self._answering and self.cycle.response_started):
            response = problem.response()
            headers = [*response.raw_headers, (b"connection", b"close")]
            lines = b"".join(b"%b: %b\r\n" % header for header in headers)
            self.transport.write(
                STATUS_LINE[response.status_code] + lines + b"\r\n" + response.body
            )
        if self._answering:
            self.transport.close()
        else:
            self.transport.write_eof()  # For the same reason as `_LingeringTransport`.


def guarded_connection(idle_seconds: float) -> type[GuardedConnection]:
    """The class to give uvicorn, which passes it no arguments of ours."""
    return type(GuardedConnection.__name__, (GuardedConnection,), {"idle_seconds": idle_seconds})
