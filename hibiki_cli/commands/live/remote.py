"""Interprets through the service's WebSocket."""

import base64
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any

from websockets import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import connect

from hibiki_cli.client.connection import parse_url
from hibiki_cli.commands.live.interpreters import Interpreted
from hibiki_cli.errors import UsageError
from hibiki_infer.frames import Samples, to_pcm16


class RemoteInterpreter:
    def __init__(self, url: str, **query: str | float | None) -> None:
        api = parse_url(url)
        address = api.copy_with(
            scheme=api.scheme.replace("http", "ws"),
            path=f"{api.path.rstrip('/')}/v1/realtime/translations",
            params={name: value for name, value in query.items() if value is not None},
        )
        key = os.environ.get("HIBIKI_API_KEY", "").strip()
        self._stack = ExitStack()
        try:
            connecting = connect(
                str(address),
                additional_headers={"Authorization": f"Bearer {key}"} if key else {},
                compression=None,
                max_size=None,
                # A service that is holding a recording back reads no pings meanwhile.
                ping_timeout=None,
            )
            self._socket = self._stack.enter_context(connecting)
        except InvalidStatus as error:
            raise _refusal(error) from None
        except (OSError, WebSocketException) as error:
            raise UsageError(f"Cannot reach the API at {api}: {error}") from None
        self._events = self._receive()
        # The service accepts the session, or says why not, before anyone speaks in vain.
        if (first := next(self._events))["type"] == "error":
            self.close()
            raise UsageError(first["error"]["message"])

    def send(self, samples: Samples) -> None:
        audio = base64.b64encode(to_pcm16(samples)).decode()
        self._send(type="session.input_audio_buffer.append", audio=audio)

    def finish(self) -> None:
        self._send(type="session.close")

    def close(self) -> None:
        self._stack.close()

    def __iter__(self) -> Iterator[Interpreted]:
        failure = None
        for event in self._events:
            match event["type"]:
                case "session.output_audio.delta":
                    yield Interpreted(audio=base64.b64decode(event["delta"]))
                case "session.output_transcript.delta":
                    yield Interpreted(text=event["delta"])
                case "session.warning":
                    yield Interpreted(warnings=(event["warning"]["message"],))
                case "error" if event["error"]["type"] == "server_error":
                    raise UsageError(event["error"]["message"])
                case "error":
                    # What was sent before it is still translated.
                    failure = failure or event["error"]["message"]
                case "session.closed":
                    break
        if failure:
            raise UsageError(failure)

    def _receive(self) -> Iterator[dict[str, Any]]:
        try:
            while True:
                yield json.loads(self._socket.recv())
        except ConnectionClosed as error:
            raise UsageError(f"The connection to the API was lost: {error}") from None

    def _send(self, **event: str) -> None:
        # The thread that iterates reports why.
        with suppress(ConnectionClosed):
            self._socket.send(json.dumps(event))


def _refusal(error: InvalidStatus) -> UsageError:
    response = error.response
    if response.headers.get("content-type") != "application/problem+json":
        return UsageError(f"The API answered HTTP {response.status_code}, and opened no WebSocket.")
    hint = " Set HIBIKI_API_KEY to an app's key." if response.status_code == 401 else ""
    return UsageError(f"{json.loads(response.body)['detail']}{hint}")
