"""`hibiki drain` and `hibiki resume`: take a worker out of the fleet from afar, and put it back."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from hibiki_cli.api_access import UrlOption, explaining_refusals
from hibiki_cli.errors import UsageError
from hibiki_cli.terminal import printable

if TYPE_CHECKING:
    from hibiki_api.schemas import Worker
    from hibiki_cli.client import Client

_CHECK_SECONDS = 1

WorkerArgument = Annotated[
    str,
    typer.Argument(metavar="WORKER", help="A worker's id, or a host's name for all its workers."),
]


def drain(
    worker: WorkerArgument,
    wait: Annotated[bool, typer.Option("--wait", help="Return once it holds no jobs.")] = False,
    url: UrlOption = None,
) -> None:
    """Let a worker finish its jobs and take no more, even after a restart."""
    from hibiki_cli.client import Client

    with Client(url, retry_seconds=0) as client, explaining_refusals("an operator's key"):
        drained = [client.drain(each.id) for each in _named(client, worker)]
        for each in drained:
            jobs = f"Jobs left to finish: {each.jobs}" if each.jobs else "It holds no jobs"
            print(printable(f"{each.id} is drained. {jobs}."), flush=True)
        ids = {each.id for each in drained}
        while wait and any(
            each.jobs or each.live_sessions for each in client.fleet().workers if each.id in ids
        ):
            time.sleep(_CHECK_SECONDS)


def resume(worker: WorkerArgument, url: UrlOption = None) -> None:
    """Let a drained worker take jobs again."""
    from hibiki_cli.client import Client

    with Client(url, retry_seconds=0) as client, explaining_refusals("an operator's key"):
        for each in _named(client, worker):
            print(printable(f"{client.resume(each.id).id} may take jobs again."))


def _named(client: "Client", name: str) -> "list[Worker]":
    workers = client.fleet().workers
    if named := [worker for worker in workers if name in (worker.id, worker.host)]:
        return named
    known = ", ".join(worker.id for worker in workers) or "none"
    raise UsageError(printable(f"There is no worker or host {name}. Workers: {known}."))
