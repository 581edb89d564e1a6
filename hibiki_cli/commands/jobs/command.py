"""`hibiki jobs`: list, inspect, download, cancel and retry the service's jobs."""

import json
from collections.abc import Callable
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from hibiki_cli.api_access import UrlOption, explaining_refusals
from hibiki_cli.errors import UsageError
from hibiki_cli.terminal import say

if TYPE_CHECKING:
    from hibiki_cli.client import Client, Job

# How long a wait rides out a restart of the API. The other commands fail at once.
_PATIENCE_SECONDS = 60

jobs = typer.Typer(no_args_is_help=True, help="List, download, cancel and retry jobs.")

# Spelled out, because importing the schemas would slow `--help`.
StatusChoice = Literal["queued", "processing", "succeeded", "failed", "canceled"]
IdsArgument = Annotated[list[str], typer.Argument(metavar="ID", help="The jobs' ids.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one line of JSON for each job.")]


def time(text: str) -> datetime:
    """Parse a date or a time, which is local unless it says. `--help` shows this name."""
    return datetime.fromisoformat(text).astimezone()


@jobs.command("list")
def list_jobs(
    status: Annotated[StatusChoice | None, typer.Option(help="Only jobs in this status.")] = None,
    after: Annotated[
        datetime | None, typer.Option(parser=time, help="Only jobs made after 2027-01-05T09:00.")
    ] = None,
    before: Annotated[
        datetime | None, typer.Option(parser=time, help="Only jobs made before it.")
    ] = None,
    metadata: Annotated[
        str | None, typer.Option(metavar="JSON", help='Only jobs with these values: {"call": 7}.')
    ] = None,
    app: Annotated[str | None, typer.Option(help="For operators: only this app's jobs.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the newest so many.")] = None,
    ids: Annotated[bool, typer.Option("--ids", help="Print only their ids.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON array.")] = False,
    url: UrlOption = None,
) -> None:
    """List jobs, newest first. An operator's key lists every app's."""
    from hibiki_cli.client import Client
    from hibiki_cli.commands.jobs.report import print_jobs, warn_if_unserved

    with Client(url, retry_seconds=0) as client, explaining_refusals():
        matching = client.jobs(
            status,
            app=app,
            created_after=after,
            created_before=before,
            metadata=None if metadata is None else _json_object(metadata),
        )
        found = list(islice(matching, limit))
        warn_if_unserved(client, found)
    if as_json:
        print(json.dumps([job.model_dump(mode="json") for job in found]))
    elif ids:
        print(*(f"{job.id}\n" for job in found), sep="", end="")
    else:
        print_jobs(found)


@jobs.command()
def get(
    ids: IdsArgument,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for each job to end.")] = False,
    as_json: JsonOption = False,
    url: UrlOption = None,
) -> None:
    """Show how jobs stand, with their text, warnings and errors."""
    from hibiki_cli.commands.jobs.report import describe, warn_if_unserved

    def show(client: "Client", job_id: str) -> str:
        job = client.get(job_id)
        warn_if_unserved(client, [job])
        job = client.wait(job_id) if wait else job
        return job.model_dump_json() if as_json else describe(job)

    _for_each(ids, url, show, retry_seconds=_PATIENCE_SECONDS if wait else 0)


@jobs.command()
def download(
    ids: IdsArgument,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="OUT", help="A folder, or one file's name.")
    ] = ".",
    formats: Annotated[
        list[str] | None,
        typer.Option(
            "--format", help="wav, mp3, video, txt, srt and so on. Give it once for each."
        ),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files that are in the folder already.")
    ] = False,
    as_json: JsonOption = False,
    url: UrlOption = None,
) -> None:
    """Save jobs' results, named after their recordings."""
    from hibiki_cli.commands.jobs.downloading import ResultSaver

    saver = ResultSaver(output, formats, len(ids), overwrite=overwrite)

    def save(client: "Client", job_id: str) -> str:
        files = list(map(str, saver.save(client, job_id)))
        return json.dumps({"id": job_id, "files": files}) if as_json else "\n".join(files)

    _for_each(ids, url, save)


@jobs.command()
def cancel(ids: IdsArgument, as_json: JsonOption = False, url: UrlOption = None) -> None:
    """Stop jobs. One that has ended stays as it is."""
    _for_each(ids, url, lambda client, job_id: _line(client.cancel(job_id), as_json))


@jobs.command()
def retry(ids: IdsArgument, as_json: JsonOption = False, url: UrlOption = None) -> None:
    """Make a new job of each failed or canceled one, with no upload. A repeat gets the same."""
    from hibiki_cli.commands.jobs.report import warn_if_unserved
    from hibiki_cli.commands.submit.rejoining import key_after

    def again(client: "Client", job_id: str) -> str:
        job = client.retry(job_id, idempotency_key=key_after(job_id))
        warn_if_unserved(client, [job])
        return _line(job, as_json)

    _for_each(ids, url, again)


def _for_each(
    ids: list[str], url: str | None, act: Callable[["Client", str], str], retry_seconds: float = 0
) -> None:
    """Print what `act` says of each job. It goes on past a refusal, and then exits with 1."""
    from hibiki_cli.client import ApiError, Client

    failed = False
    with Client(url, retry_seconds=retry_seconds) as client, explaining_refusals():
        for job_id in ids:
            try:
                print(act(client, job_id), flush=True)
            except ApiError as error:
                if error.status in (None, 401):
                    raise
                say(f"error: {job_id}: {error}")
                failed = True
    if failed:
        raise typer.Exit(1)


def _line(job: "Job", as_json: bool) -> str:
    from hibiki_cli.commands.jobs.report import summarize

    return job.model_dump_json() if as_json else summarize(job)


def _json_object(text: str) -> dict[str, object]:
    try:
        return {**json.loads(text)}
    except (ValueError, TypeError):
        raise UsageError('--metadata must be a JSON object, such as {"call": 7}.') from None
