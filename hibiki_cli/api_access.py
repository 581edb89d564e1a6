"""What the commands that call the API share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from hibiki_cli.errors import UsageError

UrlOption = Annotated[
    str | None,
    typer.Option(
        envvar="HIBIKI_URL",
        help="The API, by default http://127.0.0.1:8000. Its key, if any, goes in HIBIKI_API_KEY.",
    ),
]


@contextmanager
def explaining_refusals(key: str = "an app's key") -> Iterator[None]:
    """Turn an `ApiError` into a one-line error, which says what `key` is needed if one is."""
    from hibiki_cli.client import ApiError

    try:
        yield
    except ApiError as error:
        hint = f" Set HIBIKI_API_KEY to {key}." if error.status in (401, 403) else ""
        raise UsageError(f"{error}{hint}") from None
