"""Answers every kind of exception with a problem document."""

import logging

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from hibiki_api.http.problems import Problem
from hibiki_infer.errors import InputError
from hibiki_jobs.errors import JobsError, ObjectMissing, StorageError, StoreFault, StoreUnavailable

log = logging.getLogger(__name__)

_EXPECTED = (
    Problem,
    RequestValidationError,
    HTTPException,
    ClientDisconnect,
    InputError,
    JobsError,
    OSError,
)


def handle_errors(app: FastAPI) -> None:
    # Starlette raises an unexpected exception again afterwards, for the server to log.
    for kind in (*_EXPECTED, Exception):
        app.add_exception_handler(kind, _respond)


async def _respond(request: Request, error: Exception) -> Response:
    return _problem(request, error).response()


def _problem(request: Request, error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case RequestValidationError():
            return Problem.from_validation(error.errors())
        case HTTPException(status_code=404):
            return Problem("not_found", "There is no such route. /openapi.json lists them.")
        case HTTPException(status_code=405):
            return Problem("method_not_allowed", headers={"Allow": _allowed_methods(request)})
        case HTTPException():
            return Problem("malformed_request", error.detail)
        case ClientDisconnect():
            return Problem("malformed_request", "The body was cut short.")
        case ObjectMissing():
            return Problem("not_found", "The result is no longer in storage.")
        case StoreUnavailable() | StorageError() | OSError():
            # The cause names the operator's hosts and folders, so only the log gets it.
            log.warning("could not serve a request: %s", error)
            redis = isinstance(error, StoreUnavailable)
            return Problem("store_unavailable" if redis else "storage_unavailable")
        case StoreFault():
            log.error("could not serve a request: %s", error)
        case InputError() | JobsError():
            return Problem(error.code, str(error))
    return Problem("internal_error")


def _allowed_methods(request: Request) -> str:
    """Lists the methods of every route with this path. Starlette names only the first one's."""
    path = getattr(request.scope.get("route"), "path", None)
    return ", ".join(request.app.openapi()["paths"].get(path, ["get"])).upper()
