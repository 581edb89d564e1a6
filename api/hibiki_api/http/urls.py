"""The address under which callers reach the API."""

from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from hibiki_api.components import components_of
from hibiki_api.settings import ApiSettings


async def base_url(connection: HTTPConnection) -> str:
    """`HIBIKI_PUBLIC_URL`, or else the address that this request was sent to."""
    public_url = components_of(connection)[ApiSettings].public_url
    return (public_url or str(connection.base_url)).rstrip("/")


BaseUrl = Annotated[str, Depends(base_url)]
