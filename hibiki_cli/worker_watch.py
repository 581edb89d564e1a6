"""Tells the user when jobs are waiting for a worker that is not there."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Event, Thread

from hibiki_api.schemas import Model
from hibiki_cli.client import ApiError, Client
from hibiki_common.languages import primary_language

_CHECK_SECONDS = 10


def missing_workers(models: Sequence[Model], name: str | None, language: str | None) -> str | None:
    """The warning to give if no worker is ready for this model and language."""
    code = language and primary_language(language)
    able = (m for m in models if name in (None, m.id) and (not code or code in m.languages))
    if any(model.workers for model in able):
        return None
    what = f" for {name or language}" if name or language else ""
    return f"warning: No worker is ready{what}. Jobs will wait until one is."


@contextmanager
def watching_workers(
    client: Client, name: str | None, language: str | None, say: Callable[[str], None]
) -> Iterator[None]:
    """Warn now, and again whenever the last worker goes."""
    done = Event()

    def check(earlier: str | None) -> str | None:
        with suppress(ApiError):
            warning = missing_workers(client.models(), name, language)
            if warning and not earlier:
                say(warning)
            return warning
        return earlier

    def keep_checking(warning: str | None) -> None:
        while not done.wait(_CHECK_SECONDS):
            warning = check(warning)

    Thread(target=keep_checking, args=[check(None)], daemon=True).start()
    try:
        yield
    finally:
        done.set()
