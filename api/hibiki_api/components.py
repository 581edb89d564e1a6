"""Hands routes the long-lived objects that `create_app` builds, by their class.

async def cancel_job(store: Injected[JobStore], presenter: Injected[JobPresenter], ...)
"""

from typing import TYPE_CHECKING, Annotated, Any

from fastapi import Depends
from starlette.requests import HTTPConnection


class Components:
    """The one instance of each class that an API process shares among its requests."""

    def __init__(self) -> None:
        self._instances: dict[type, Any] = {}

    def add[T](self, instance: T) -> T:
        self._instances[type(instance)] = instance
        return instance

    def __getitem__[T](self, kind: type[T]) -> T:
        instance: T = self._instances[kind]
        return instance


def components_of(connection: HTTPConnection) -> Components:
    components: Components = connection.app.state.components
    return components


if TYPE_CHECKING:
    type Injected[T] = T
else:

    class Injected:
        """Annotates a parameter of a route or a dependency as the component of that class."""

        def __class_getitem__(cls, kind):
            async def provide(connection: HTTPConnection):
                return components_of(connection)[kind]

            return Annotated[kind, Depends(provide)]
