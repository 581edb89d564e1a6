"""What a route asks for to learn who is calling."""

from typing import Annotated

from fastapi import Depends, Query, Request
from fastapi.security import APIKeyQuery, HTTPAuthorizationCredentials, HTTPBearer
from starlette.requests import HTTPConnection

from hibiki_api.auth.keys import Caller, Keyring
from hibiki_api.components import components_of
from hibiki_api.http.problems import Problem

_bearer = HTTPBearer(
    scheme_name="key", description="A secret from HIBIKI_API_KEYS, if any is set.", auto_error=False
)
_link = APIKeyQuery(
    name="token", scheme_name="link", description="Part of a job's `urls`.", auto_error=False
)
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
LinkToken = Annotated[str | None, Depends(_link)]


def identify(connection: HTTPConnection, secret: str | None) -> Caller:
    """The caller whose key this is, who is also noted for the request's log line."""
    caller = components_of(connection)[Keyring].identify(secret)
    if caller is None:
        raise Problem("unauthorized", headers={"WWW-Authenticate": "Bearer"})
    connection.state.app = caller.app
    return caller


async def current_caller(request: Request, credentials: Credentials) -> Caller:
    return identify(request, credentials.credentials if credentials else None)


async def current_app(request: Request, credentials: Credentials) -> str:
    return (await current_caller(request, credentials)).app


async def require_operator(request: Request, credentials: Credentials) -> None:
    if not (await current_caller(request, credentials)).operator:
        raise Problem("operator_only", "This route needs a key from HIBIKI_OPERATOR_KEYS.")


App = Annotated[str, Depends(current_app)]
CurrentCaller = Annotated[Caller, Depends(current_caller)]


async def app_in_view(
    caller: CurrentCaller,
    app: Annotated[
        str | None,
        Query(pattern=r"^[A-Za-z0-9_.-]{1,64}$", description="For operators: only this app."),
    ] = None,
) -> str | None:
    """The app that a list is about. None, which only an operator gets, is all of them."""
    if caller.operator:
        return app
    if app not in (None, caller.app):
        raise Problem("operator_only", "Only a key from HIBIKI_OPERATOR_KEYS sees other apps.")
    return caller.app


AppInView = Annotated[str | None, Depends(app_in_view)]
