"""Answers the requests that are still under way when the time to shut down has run out."""

from asyncio import CancelledError

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hibiki_api.http.problems import Problem


class ShutdownNotice:
    """Sends 503 `shutting_down` for a request that uvicorn cancels, in place of its plain 500."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answered = scope["type"] != "http"

        async def noting_send(message: Message) -> None:
            nonlocal answered
            answered = True
            await send(message)

        try:
            await self._app(scope, receive, noting_send)
        except CancelledError:
            if answered:
                raise
            await Problem("shutting_down").response()(scope, receive, send)
