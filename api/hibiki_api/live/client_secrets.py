"""Short-lived secrets that open live sessions, so that a browser need not be given a key."""

import re
from dataclasses import dataclass

from starlette.websockets import WebSocket

from hibiki_api.auth.dependencies import identify
from hibiki_api.auth.signing import Signer
from hibiki_api.components import components_of
from hibiki_api.http.problems import Problem

# A browser cannot set a WebSocket's headers, so OpenAI's protocol takes the key as a subprotocol.
KEY_SUBPROTOCOL = "openai-insecure-api-key."

# The model's name is in hex, because a subprotocol may hold no slash.
_SECRET = re.compile(r"ek_(?P<model>[0-9a-f]*)\.(?P<token>\d+\.[0-9a-f]{32}\..+)")


@dataclass(frozen=True)
class Permit:
    app: str
    # A client secret holds its bearer to the model that it was made for.
    model: str | None = None


async def issue_secret(signer: Signer, app: str, model: str, expires_at: int) -> str:
    name = model.encode().hex()
    return f"ek_{name}.{await signer.token(app, f'live:{name}', expires_at)}"


async def authorize(websocket: WebSocket) -> Permit:
    """Checks the key or client secret of a WebSocket's handshake."""
    components, secret = components_of(websocket), _credentials(websocket)
    match = _SECRET.fullmatch(secret or "")
    if match is None:
        return Permit(identify(websocket, secret).app)
    try:
        app = await components[Signer].app_of(match["token"], f"live:{match['model']}")
    except Problem as problem:
        fault = "has expired" if problem.document.code == "link_expired" else "is wrong"
        raise Problem(
            "unauthorized", f"The client secret {fault}.", headers={"WWW-Authenticate": "Bearer"}
        ) from None
    return Permit(app, bytes.fromhex(match["model"]).decode())


def _credentials(websocket: WebSocket) -> str | None:
    scheme, _, secret = websocket.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return secret.strip()
    offered: list[str] = websocket.scope["subprotocols"]
    keys = (
        name.removeprefix(KEY_SUBPROTOCOL) for name in offered if name.startswith(KEY_SUBPROTOCOL)
    )
    return next(keys, None)
