"""Speaks the protocol with one client, from `session.created` to `session.closed`."""

import asyncio
import base64
import time
from contextlib import aclosing, suppress

from pydantic import ValidationError
from starlette import status
from starlette.websockets import WebSocket, WebSocketDisconnect

from hibiki_api.live import protocol
from hibiki_api.live.session import RelayedSession, SessionFailure
from hibiki_api.settings import ApiSettings
from hibiki_common.warnings import TranslationWarning
from hibiki_jobs.live.messages import SAMPLE_BYTES, SAMPLE_RATE, LegOutput


class Conversation:
    """Raises `WebSocketDisconnect` once the client has gone, or has stopped reading."""

    def __init__(self, websocket: WebSocket, settings: ApiSettings) -> None:
        self._websocket = websocket
        self._settings = settings
        self._samples_out = 0
        self._has_words = False

    async def hold(self, session: RelayedSession, model: str) -> None:
        expires_at = int(time.time() + self._settings.live_max_seconds)
        document = protocol.SessionDocument(id=session.id, model=model, expires_at=expires_at)
        await self._send(protocol.SessionEvent(type="session.created", session=document))
        async with asyncio.TaskGroup() as tasks, aclosing(session.outputs()) as outputs:
            listening = tasks.create_task(self._listen(session, document))
            async for output in outputs:
                await self._tell(output)
            listening.cancel()
        await self._send(protocol.SessionClosed())
        await self._websocket.close()

    async def give_up(self, failure: SessionFailure) -> None:
        """Says why the session cannot start or go on. A browser could not read an HTTP refusal."""
        code, message = failure.code, str(failure)
        with suppress(WebSocketDisconnect):
            await self._report(
                protocol.ErrorDetails(type="server_error", code=code, message=message)
            )
            await self._websocket.close(status.WS_1013_TRY_AGAIN_LATER, code)

    async def _listen(self, session: RelayedSession, document: protocol.SessionDocument) -> None:
        idle_seconds, clock = self._settings.live_idle_seconds, asyncio.get_running_loop().time
        expiry, idle_at = clock() + self._settings.live_max_seconds, clock() + idle_seconds
        while True:
            deadline = None if session.finishing else min(idle_at, expiry)
            match event := await self._receive(deadline):
                case None:
                    await self._report(self._timeout(expired=expiry <= idle_at))
                    session.finish()
                case protocol.ErrorDetails():
                    await self._report(event)
                case protocol.AppendAudio() if session.finishing:
                    message = "The session is closing, and takes no more audio."
                    await self._report(
                        protocol.ErrorDetails(
                            code="session_closing", message=message, event_id=event.event_id
                        )
                    )
                case protocol.AppendAudio() if event.audio:
                    await session.send(event.audio)
                    idle_at = clock() + idle_seconds
                case protocol.UpdateSession():
                    await self._send(
                        protocol.SessionEvent(type="session.updated", session=document)
                    )
                case protocol.CloseSession():
                    session.finish()

    async def _receive(
        self, deadline: float | None
    ) -> protocol.ClientEvent | protocol.ErrorDetails | None:
        """The client's next event, what is wrong with it, or `None` at the deadline."""
        try:
            async with asyncio.timeout_at(deadline):
                message = await self._websocket.receive()
        except TimeoutError:
            return None
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect(message["code"])
        data = message.get("text") or message.get("bytes") or ""
        try:
            return protocol.CLIENT_EVENTS.validate_json(data)
        except ValidationError as error:
            return _fault_in(data, error)

    def _timeout(self, *, expired: bool) -> protocol.ErrorDetails:
        if expired:
            message = f"A session may last {self._settings.live_max_seconds:g} s at most."
            return protocol.ErrorDetails(code="session_expired", message=message)
        message = f"No audio came for {self._settings.live_idle_seconds:g} s."
        return protocol.ErrorDetails(code="session_idle", message=message)

    async def _tell(self, output: LegOutput | TranslationWarning) -> None:
        if isinstance(output, TranslationWarning):
            await self._send(protocol.WarningEvent(warning=output))
            return
        elapsed_ms = self._samples_out * 1000 // SAMPLE_RATE
        if output.audio:
            self._samples_out += len(output.audio) // SAMPLE_BYTES
            delta = base64.b64encode(output.audio).decode()
            await self._send(protocol.AudioDelta(delta=delta, elapsed_ms=elapsed_ms))
        if output.words:
            delta = " " * self._has_words + " ".join(output.words)
            self._has_words = True
            await self._send(protocol.TranscriptDelta(delta=delta, elapsed_ms=elapsed_ms))
        for warning in output.warnings:
            await self._tell(warning)

    async def _report(self, error: protocol.ErrorDetails) -> None:
        await self._send(protocol.ErrorEvent(error=error))

    async def _send(self, event: protocol.ServerEvent) -> None:
        try:
            async with asyncio.timeout(self._settings.live_idle_seconds):
                await self._websocket.send_text(event.model_dump_json())
        except TimeoutError:
            raise WebSocketDisconnect(status.WS_1006_ABNORMAL_CLOSURE) from None


def _fault_in(data: str | bytes, error: ValidationError) -> protocol.ErrorDetails:
    failure, event_id = error.errors(include_input=False)[0], None
    with suppress(ValidationError):
        event_id = protocol.ClientEvent.model_validate_json(data).event_id
    # The first part of the location is the event's type.
    param = ".".join(map(str, failure["loc"][1:])) or None
    message = failure["msg"].removeprefix("Value error, ")
    return protocol.ErrorDetails(
        code="unsupported_language" if failure["loc"][-1:] == ("language",) else "invalid_event",
        message=f"{param}: {message}" if param else message,
        param=param,
        event_id=event_id,
    )
