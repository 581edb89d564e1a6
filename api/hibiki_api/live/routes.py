"""The WebSocket of a live session, and the secrets with which browsers open it."""

import logging
import time

from fastapi import APIRouter, Request
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.websockets import WebSocket, WebSocketDisconnect

from hibiki_api.auth.dependencies import App
from hibiki_api.auth.signing import Signer
from hibiki_api.components import Injected
from hibiki_api.http import bodies
from hibiki_api.http.problems import COMMON_CODES, Problem, documented
from hibiki_api.jobs.models import check_model
from hibiki_api.live import protocol
from hibiki_api.live.client_secrets import authorize, issue_secret
from hibiki_api.live.conversation import Conversation
from hibiki_api.live.metering import metering
from hibiki_api.live.relay import Relay
from hibiki_api.live.session import RelayedSession, SessionFailure
from hibiki_api.settings import ApiSettings
from hibiki_jobs.record import Options, new_id
from hibiki_jobs.store.jobs import JobStore

log = logging.getLogger(__name__)

router = APIRouter(prefix="/v1/realtime/translations", tags=["Live"])


@router.post(
    "/client_secrets",
    openapi_extra=bodies.described(json=protocol.ClientSecretRequest),
    responses=documented(*COMMON_CODES, *bodies.CODES),
)
async def create_client_secret(
    request: Request, app: App, settings: Injected[ApiSettings], signer: Injected[Signer]
) -> protocol.ClientSecret:
    """Makes a secret with which a browser can open `WS /v1/realtime/translations` as your app."""
    async with bodies.parsed(request, protocol.ClientSecretRequest) as asked:
        model, expires_at = asked.session.model, int(time.time()) + asked.expires_after.seconds
    session = protocol.SessionDocument(
        id=new_id("sess"), model=model, expires_at=int(expires_at + settings.live_max_seconds)
    )
    value = await issue_secret(signer, app, model, expires_at)
    return protocol.ClientSecret(value=value, expires_at=expires_at, session=session)


@router.websocket("")
async def translate_live(
    websocket: WebSocket,
    settings: Injected[ApiSettings],
    store: Injected[JobStore],
    relay: Injected[Relay],
) -> None:
    permit = await authorize(websocket)
    options = await run_in_threadpool(_options, store, dict(websocket.query_params), permit.model)
    # A browser that offers subprotocols fails the handshake unless one of them is chosen.
    offered = websocket.scope["subprotocols"]
    await websocket.accept("realtime" if "realtime" in offered else next(iter(offered), None))

    session, conversation = (
        RelayedSession(relay, settings, options),
        Conversation(websocket, settings),
    )
    about = {"app": permit.app, "session": session.id}
    try:
        model = await session.open()
        log.info("live session opened", extra=about)
        async with metering(store, permit.app, session):
            await conversation.hold(session, model)
        log.info("live session closed", extra=about)
    except* WebSocketDisconnect:
        log.info("live session dropped by its client", extra=about)
    except* SessionFailure as group:
        (failure,) = (each for each in group.exceptions if isinstance(each, SessionFailure))
        log.warning("live session failed: %s", failure, extra=about)
        await conversation.give_up(failure)
    finally:
        session.close()


def _options(store: JobStore, query: dict[str, str], fixed_model: str | None) -> Options:
    try:
        asked = protocol.SessionQuery.model_validate(query)
    except ValidationError as error:
        raise Problem.from_validation(error.errors()) from None
    models = store.fleet.models()
    name = asked.model if fixed_model is None else fixed_model
    ours = name if any(model.name == name for model in models) else None
    check_model(models, ours, asked.source_lang)
    return Options.model_validate(asked.model_dump() | {"model": ours})
