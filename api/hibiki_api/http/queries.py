"""Refuses a query that a route would not read in full: a misspelt filter must not match all."""

from collections import Counter
from collections.abc import Iterator

from fastapi.dependencies.models import Dependant
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Query
from fastapi.security import APIKeyQuery
from starlette.requests import HTTPConnection

from hibiki_api.http.problems import Problem


async def refuse_unread_parameters(connection: HTTPConnection) -> None:
    # OpenAI's clients put parameters of their own on a WebSocket's URL.
    if connection.scope["type"] != "http" or not connection.scope["query_string"]:
        return
    known = sorted(_parameters(connection.scope["route"].dependant))
    for name, count in Counter(name for name, _ in connection.query_params.multi_items()).items():
        if name not in known:
            takes = ", ".join(known) or "none"
            raise Problem.in_field(name, f"There is no such parameter. This route takes {takes}")
        if count > 1:
            raise Problem.in_field(name, "It may be given only once")


def _parameters(route: Dependant) -> set[str]:
    declared = {each.alias for each in get_flat_params(route) if isinstance(each.field_info, Query)}
    return declared | set(_credentials(route))


def _credentials(dependant: Dependant) -> Iterator[str]:
    if isinstance(dependant.call, APIKeyQuery):
        yield dependant.call.model.name
    for dependency in dependant.dependencies:
        yield from _credentials(dependency)
