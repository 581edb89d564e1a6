"""`AsyncClient`: what each call of the API sends, and what it makes of the answer."""

import json
import os
import time
import uuid
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import aclosing
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, get_args
from urllib.parse import quote, unquote

import httpx2
from pydantic import BaseModel, RootModel

from hibiki_api.schemas import (
    EVENTS,
    Fleet,
    Job,
    JobPage,
    JobProgress,
    Model,
    ModelList,
    Reset,
    Status,
    TranscriptFormat,
    Usage,
    UsageDay,
    Words,
    Worker,
)
from hibiki_cli.client.connection import ApiConnection, ApiError
from hibiki_cli.client.transports import AsyncTransport, Transport
from hibiki_cli.client.uploads import ReportingReader, Uploadable, name_of, rewindable
from hibiki_common.channels import ChannelMode
from hibiki_common.files import replacing
from hibiki_common.formats import AUDIO_FORMATS, Clock, OutputFormat, format_named
from hibiki_common.tokens import TokensDocument

Event = Job | JobProgress | Words | Reset
type ResultFormat = OutputFormat | Literal["tokens"] | TranscriptFormat

# Well under the 60 s after which proxies usually give up on a quiet request.
_LONGEST_WAIT = 30


class AsyncClient:
    """Calls the API from asyncio. `url` and `key` default to HIBIKI_URL and HIBIKI_API_KEY.

    A call rides out a restart or a full queue for up to `retry_seconds`.
    """

    _transport_type: ClassVar[type[Transport]] = AsyncTransport

    def __init__(
        self, url: str | None = None, key: str | None = None, *, retry_seconds: float = 60
    ) -> None:
        self._connection = ApiConnection(self._transport_type, url, key, retry_seconds)
        self._transport = self._connection.transport

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.close()

    async def submit(
        self,
        recording: Uploadable | None = None,
        *,
        url: str | None = None,
        outputs: Iterable[OutputFormat] | str = (),
        track: int | None = None,
        channels: ChannelMode | None = None,
        start: float | None = None,
        end: float | None = None,
        filename: str | None = None,
        source_lang: str | None = None,
        model: str | None = None,
        greedy: bool | None = None,
        seed: int | None = None,
        temperature: float | None = None,
        priority: int | None = None,
        webhook_url: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        idempotency_key: str | None = None,
        on_sent: Callable[[int], None] = lambda sent: None,
    ) -> Job:
        """Upload a recording: a path, bytes, or a binary file, which is read from its start.

        Or give a `url` for the service to download.
        Retries never make a second job. `on_sent` gets the number of bytes sent so far.
        """
        fields = {
            "url": url,
            "filename": filename if recording is None else None,
            "outputs": (outputs if isinstance(outputs, str) else ",".join(outputs)) or None,
            "track": track,
            "channels": channels,
            "start": start,
            "end": end,
            "source_lang": source_lang,
            "model": model,
            "greedy": greedy,
            "seed": seed,
            "temperature": temperature,
            "priority": priority,
            "webhook_url": webhook_url,
            "metadata": json.dumps(dict(metadata)) if metadata else None,
        }
        post = partial(
            self._fetch,
            Job,
            "POST",
            "/v1/jobs",
            data=_given(**fields),
            headers=_once(idempotency_key),
        )
        if recording is None:
            return await post()
        async with rewindable(recording, self._transport) as file:
            upload = filename or name_of(recording), ReportingReader(file, on_sent)
            return await post(files={"file": upload})

    async def get(self, job_id: str, *, wait: int = 0) -> Job:
        """Read a job, after waiting up to `wait` seconds for it to end."""
        return await self._fetch(Job, "GET", _job_path(job_id), headers={"Prefer": f"wait={wait}"})

    async def wait(self, job_id: str, timeout: float = float("inf")) -> Job:
        """Return the job once it has ended, whether or not it succeeded."""
        deadline = time.monotonic() + timeout
        while True:
            left = max(deadline - time.monotonic(), 1)
            job = await self.get(job_id, wait=int(min(left, _LONGEST_WAIT)))
            if job.ended:
                return job
            if time.monotonic() >= deadline:
                raise TimeoutError(f"job {job_id} is still {job.status}")

    async def events(self, job_id: str) -> AsyncGenerator[Event]:
        """Follow a job. The last event is the ended Job. A reconnection shows as a Reset."""

        async def connect() -> tuple[Event, AsyncGenerator[Event]]:
            stream = self._event_stream(job_id)
            return await anext(stream), stream

        while True:
            event, stream = await self._connection.retrying(connect)
            try:
                async with aclosing(stream):
                    while not (isinstance(event, Job) and event.ended):
                        yield event
                        event = await anext(stream)
            except ApiError as error:
                await self._transport.sleep(error.retry_after)
                yield Reset()
            else:
                yield event
                return

    async def jobs(
        self,
        status: Status | None = None,
        *,
        created_after: datetime | None = None,
        created_before: datetime | None = None,
        metadata: Mapping[str, Any] | None = None,
        app: str | None = None,
    ) -> AsyncGenerator[Job]:
        """List the jobs that match, newest first. An operator's key gets every app's."""
        query = _given(
            status=status,
            # As everywhere in Python, a time with no zone is local.
            created_after=created_after and created_after.astimezone().isoformat(),
            created_before=created_before and created_before.astimezone().isoformat(),
            metadata=None if metadata is None else json.dumps(dict(metadata)),
            app=app,
        )
        while True:
            page = await self._fetch(JobPage, "GET", "/v1/jobs", params=query)
            for job in page.data:
                yield job
            if page.next_cursor is None:
                return
            query["cursor"] = page.next_cursor

    async def find(self, idempotency_key: str) -> Job | None:
        """Find the job that this app made with the key, without sending its recording again."""
        query = {"idempotency_key": idempotency_key}
        return next(iter((await self._fetch(JobPage, "GET", "/v1/jobs", params=query)).data), None)

    async def retry(self, job_id: str, *, idempotency_key: str | None = None) -> Job:
        """Make a new job from a failed or canceled one, with no upload."""
        headers = _once(idempotency_key)
        return await self._fetch(Job, "POST", f"{_job_path(job_id)}/retry", headers=headers)

    async def cancel(self, job_id: str) -> Job:
        return await self._fetch(Job, "POST", f"{_job_path(job_id)}/cancel")

    async def delete(self, job_id: str) -> None:
        await self.request("DELETE", _job_path(job_id))

    async def models(self) -> list[Model]:
        return (await self._fetch(ModelList, "GET", "/v1/models")).data

    async def usage(
        self, since: date | None = None, until: date | None = None, *, app: str | None = None
    ) -> list[UsageDay]:
        """Count jobs and audio by UTC day: by default, for the last month."""
        query = _given(since=since, until=until, app=app)
        return (await self._fetch(Usage, "GET", "/v1/usage", params=query)).data

    async def fleet(self) -> Fleet:
        """Describe the workers and the queue. This and the next two need an operator's key."""
        return await self._fetch(Fleet, "GET", "/v1/workers")

    async def drain(self, worker_id: str) -> Worker:
        return await self._fetch(Worker, "POST", f"/v1/workers/{quote(worker_id, safe='')}/drain")

    async def resume(self, worker_id: str) -> Worker:
        return await self._fetch(Worker, "POST", f"/v1/workers/{quote(worker_id, safe='')}/resume")

    async def transcript(
        self, job_id: str, format: TranscriptFormat = "txt", *, timeline: Clock = "translation"
    ) -> str:
        return (await self.request("GET", _result_path(job_id, format, timeline))).text

    async def tokens(self, job_id: str) -> TokensDocument:
        return (
            await self._fetch(RootModel[TokensDocument], "GET", _result_path(job_id, "tokens"))
        ).root

    async def download(
        self,
        job_id: str,
        path: str | os.PathLike[str],
        format: ResultFormat | None = None,
        *,
        timeline: Clock = "translation",
    ) -> None:
        """Save a result, whole or not at all: by default the audio or video that `path` names."""
        result = _result_path(job_id, format or format_named(Path(path).name) or "wav", timeline)

        async def attempt() -> None:
            async with self._connection.open("GET", result) as response:
                with replacing(path) as file:
                    async for chunk in self._transport.chunks(response):
                        file.write(chunk)

        await self._connection.retrying(attempt)

    async def download_name(self, job_id: str, format: ResultFormat = "wav") -> str:
        """Ask what the API calls a result's file, such as `talk.en.wav`."""

        async def attempt() -> str:
            async with self._connection.open("GET", _result_path(job_id, format)) as response:
                name = response.headers["content-disposition"].rpartition("filename*=UTF-8''")[2]
                return Path(unquote(name)).name

        return await self._connection.retrying(attempt)

    async def request(self, /, method: str, path: str, **options: Any) -> httpx2.Response:
        """Call any route, with this client's key, retries and errors. `options` are HTTPX's."""

        async def attempt() -> httpx2.Response:
            async with self._connection.open(method, path, **options) as response:
                await self._transport.read(response)
                return response

        return await self._connection.retrying(attempt)

    async def _fetch[T: BaseModel](
        self, document: type[T], method: str, path: str, **options: Any
    ) -> T:
        return document.model_validate_json((await self.request(method, path, **options)).content)

    async def _event_stream(self, job_id: str) -> AsyncGenerator[Event]:
        """The events of one connection, whose end is an error: its reader stops before that."""
        async with self._connection.open("GET", f"{_job_path(job_id)}/events") as response:
            # One event may hold all the words of a long recording.
            source = httpx2.EventSource(response, max_event_size=None)
            async for event in self._transport.events(source):
                if event.event in EVENTS:
                    yield EVENTS[event.event].model_validate_json(event.data)
        raise ApiError("unreachable", "The event stream ended before the job.")


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _once(idempotency_key: str | None) -> dict[str, str]:
    """The header that makes a request safe to send again."""
    return {"Idempotency-Key": idempotency_key or uuid.uuid4().hex}


def _job_path(job_id: str) -> str:
    return f"/v1/jobs/{quote(job_id, safe='')}"


def _result_path(job_id: str, format: ResultFormat, timeline: Clock = "translation") -> str:
    if format == "tokens":
        result = "tokens"
    elif format in get_args(OutputFormat):
        result = f"{'audio' if format in AUDIO_FORMATS else 'video'}?format={format}"
    else:
        result = f"transcript?format={format}&timeline={timeline}"
    return f"{_job_path(job_id)}/{result}"
