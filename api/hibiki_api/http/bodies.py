"""Request bodies, read only when a route asks.

FastAPI reads a declared body before anything else runs, so it would take in a whole upload before
refusing the key or finding the queue full.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.types import Message

from hibiki_api.components import components_of
from hibiki_api.http.multipart import read_multipart
from hibiki_api.http.problems import Problem
from hibiki_api.http.spool import Spool
from hibiki_api.settings import ApiSettings

JSON = "application/json"
MULTIPART = "multipart/form-data"
URLENCODED = "application/x-www-form-urlencoded"

# Room for everything in a body but its file.
FIELD_BYTES = 64 * 1024
_MOST_FIELDS = 64

CODES = (
    "malformed_request",
    "too_large",
    "unsupported_media_type",
    "request_timeout",
    "too_many_uploads",
)


def declared_bytes(request: Request) -> int:
    """The body's `Content-Length`, or 0 if it comes in chunks."""
    return int(request.headers.get("content-length", 0))


@contextmanager
def _guarded(request: Request, max_bytes: int, refusal: str) -> Iterator[Request]:
    """The same request, whose body is refused once it is too large, stalls or finds no room."""
    if declared_bytes(request) > max_bytes:
        raise Problem("too_large", refusal)
    components = components_of(request)
    idle_seconds = components[ApiSettings].idle_seconds
    received = 0

    async def receive() -> Message:
        nonlocal received
        try:
            async with asyncio.timeout(idle_seconds):
                message = await request.receive()
        except TimeoutError:
            detail = f"None of the body has arrived for {idle_seconds:g} s."
            raise Problem("request_timeout", detail, headers={"Connection": "close"}) from None
        received += len(message.get("body", b""))
        if received > max_bytes:
            raise Problem("too_large", refusal)
        grow_to(received)
        return message

    with components[Spool].holding(request.state.app, declared_bytes(request)) as grow_to:
        yield Request(request.scope, receive)


@asynccontextmanager
async def parsed[Body: BaseModel](
    request: Request, model: type[Body], max_file_bytes: int = 0
) -> AsyncIterator[Body]:
    """Reads a known caller's form or JSON as `model`.

    A file goes to a nameless temporary file, which cannot be left behind.
    """
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    max_bytes, refusal = FIELD_BYTES, f"The fields are over {FIELD_BYTES:,} bytes."
    if media_type == MULTIPART and max_file_bytes:
        max_bytes += max_file_bytes
        refusal = f"The file is too large: the limit is {max_file_bytes:,} bytes."

    with _guarded(request, max_bytes, refusal) as request:
        if media_type == JSON:
            yield _validate(model, _parse_json(await request.body()))
        elif media_type == MULTIPART:
            form = await read_multipart(
                request, max_fields=_MOST_FIELDS, max_field_bytes=FIELD_BYTES
            )
            try:
                yield _validate(model, _filled_in(form))
            finally:
                await form.close()
        elif media_type in (URLENCODED, ""):
            yield _validate(model, _filled_in(await request.form(max_fields=_MOST_FIELDS)))
        else:
            raise Problem(
                "unsupported_media_type", f"Send {MULTIPART} or {JSON}, not {media_type}."
            )


def described(*, required: bool = True, **models: type[BaseModel]) -> dict[str, Any]:
    """A route's `openapi_extra`, for a body that it takes as `json`, `multipart` or both."""
    media_types = {"json": JSON, "multipart": MULTIPART}
    content = {
        media_types[kind]: {"schema": model.model_json_schema()} for kind, model in models.items()
    }
    return {"requestBody": {"required": required, "content": content}}


def _filled_in(form: FormData) -> dict[str, Any]:
    """A form's fields, without the blank ones that an HTML form sends too."""
    for name in form:
        if len(form.getlist(name)) > 1:
            raise Problem.in_field(name, "It was given more than once")
    return {name: value for name, value in form.items() if value != ""}


def _parse_json(body: bytes) -> Any:
    try:
        return from_json(body, allow_inf_nan=False)
    except ValueError as error:
        raise Problem("malformed_request", f"The body is not JSON: {error}") from None


def _validate[Body: BaseModel](model: type[Body], fields: Any) -> Body:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise Problem.from_validation(error.errors()) from None
