"""Takes the recordings of `hibiki submit` through the API: upload, follow, download."""

import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

from hibiki_api.schemas import Job, JobProgress
from hibiki_cli.batch.inputs import PipedInput, UrlInput
from hibiki_cli.batch.plan import STDOUT, Item, ResultKind
from hibiki_cli.batch.runner import TRANSLATING, ItemFailed, ItemResult, ShowProgress, open_output
from hibiki_cli.client import ApiError, Client
from hibiki_cli.commands.submit.rejoining import FoundJob, first_key, join_or_make
from hibiki_common.formats import Clock, OutputFormat, video_among
from hibiki_infer.errors import Canceled

# The progress bar's guess for a recording that is not a file here.
_USUAL_BYTES = 1_000_000


def weigh(item: Item) -> float:
    return item.source.stat().st_size if isinstance(item.source, Path) else _USUAL_BYTES


class RemoteProcessor:
    """Gets each recording a job with `options`, which are those of `Client.submit`."""

    def __init__(
        self,
        client: Client,
        options: Mapping[str, Any],
        cancel: Callable[[str], Job],
        say: Callable[[str], None],
        *,
        fresh: bool,
        wait: bool,
        timeline: Clock,
        transcript: bool,
    ) -> None:
        self._client = client
        self._options = options
        self._say = say
        self._fresh = fresh
        self._cancel = cancel
        self._wait = wait
        self._timeline = timeline
        self._transcript = transcript
        self._awaited: set[str] = set()
        self._stopping = Event()

    def process(self, item: Item, show: ShowProgress) -> ItemResult:
        try:
            job, is_new = self._job_for(item, show)
            if not (self._wait and is_new):
                joined = "" if is_new else f" (sent before: {job.status})"
                self._say(f"{item.source} -> {job.id}{joined}")
            if not self._wait:
                # A terminal has just shown the id, with its name.
                return ItemResult(stdout=None if sys.stdout.isatty() else job.id)
            job = self._follow(job, show, cancel_on_stop=is_new)
            if job.output is None:
                self._raise_if_stopping()
                raise ItemFailed(job.error.message if job.error else "The job was canceled.")
            show("saving", 1)
            if video := video_among(file.format for file in job.output.files):
                item.name_video(video)
            for kind, path in reversed(item.outputs.items()):
                if video_among(item.media_formats) == kind and not video:
                    raise ItemFailed(" ".join(warning.message for warning in job.warnings))
                self._save(job, kind, path)
        except ApiError as error:
            raise ItemFailed(error) from error
        return ItemResult(
            stdout=job.output.text if self._transcript else None,
            warnings=[warning.message for warning in job.warnings],
        )

    def stop(self) -> None:
        """Break off the uploads, and cancel the jobs that this run made and is waiting for."""
        self._stopping.set()
        for job_id in list(self._awaited):
            with suppress(ApiError):
                self._cancel(job_id)

    def _job_for(self, item: Item, show: ShowProgress) -> FoundJob:
        source = item.source
        outputs = [name for name in item.media_formats or item.unsaved_formats if name != "wav"]
        send = partial(self._send, item, outputs, show)
        # A pipe can be read only once.
        if not (isinstance(source, UrlInput) or (isinstance(source, Path) and source.is_file())):
            return FoundJob(send(None), is_new=True)

        def will_do(job: Job) -> bool:
            # What is behind a URL may have changed since.
            stale = isinstance(source, UrlInput) and job.ended
            return not (self._fresh or stale) and set(outputs) <= set(job.input.outputs)

        recording = source.url if isinstance(source, UrlInput) else source
        key = first_key(recording, {**self._options, "priority": None})
        return join_or_make(self._client, key, will_do, send)

    def _send(
        self, item: Item, outputs: Sequence[OutputFormat], show: ShowProgress, key: str | None
    ) -> Job:
        size = max(weigh(item), 1)

        def on_sent(sent: int) -> None:
            self._raise_if_stopping()
            show("sending", sent / size)

        fields: dict[str, Any] = {"outputs": outputs, "idempotency_key": key, **self._options}
        if isinstance(item.source, UrlInput):
            return self._client.submit(url=item.source.url, **fields)
        recording = sys.stdin.buffer if isinstance(item.source, PipedInput) else item.source
        return self._client.submit(recording, on_sent=on_sent, **fields)

    def _save(self, job: Job, kind: ResultKind, path: Path) -> None:
        if path is not STDOUT:
            self._client.download(job.id, path, kind, timeline=self._timeline)
            return
        # A download that breaks off starts again, which a pipe could not take.
        with TemporaryDirectory() as folder, open_output(path) as stdout:
            self._client.download(job.id, Path(folder, kind), kind, timeline=self._timeline)
            with Path(folder, kind).open("rb") as file:
                shutil.copyfileobj(file, stdout)

    def _follow(self, job: Job, show: ShowProgress, *, cancel_on_stop: bool) -> Job:
        if cancel_on_stop:
            self._awaited.add(job.id)
            if self._stopping.is_set():  # the job was made after `stop` looked
                return self._cancel(job.id)
        for event in self._client.events(job.id):
            self._raise_if_stopping()
            if isinstance(event, Job):
                job = event
            if isinstance(event, Job | JobProgress):
                position = event.queue_position
                show(f"queued, number {position}" if position else TRANSLATING, event.progress)
        self._awaited.discard(job.id)
        return job

    def _raise_if_stopping(self) -> None:
        if self._stopping.is_set():
            raise Canceled
