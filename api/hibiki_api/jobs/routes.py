"""Submit, get, retry, cancel and delete jobs."""

import re
from contextlib import aclosing, suppress
from typing import Annotated

from fastapi import APIRouter, Header, Request, Response
from starlette.concurrency import run_in_threadpool

from hibiki_api import schemas
from hibiki_api.auth.dependencies import App, Credentials, CurrentCaller, current_caller
from hibiki_api.auth.keys import Caller
from hibiki_api.components import Injected, components_of
from hibiki_api.downloads.downloader import Downloader
from hibiki_api.http import bodies
from hibiki_api.http.problems import AUDIO_CODES, COMMON_CODES, Problem, documented
from hibiki_api.http.urls import BaseUrl, base_url
from hibiki_api.jobs.dependencies import VisibleJob, visible_job
from hibiki_api.jobs.forms import JobFields, JobForm
from hibiki_api.jobs.intake import Accepted, Intake, JobRequest
from hibiki_api.jobs.presenting import JobPresenter
from hibiki_api.jobs.tracking import JobTracker, found
from hibiki_api.storage import AsyncStorage
from hibiki_jobs.errors import QueueFull, StorageError
from hibiki_jobs.record import JobRecord
from hibiki_jobs.store.jobs import JobStore

LONGEST_WAIT_SECONDS = 60
_WAIT = re.compile(r'(?:^|,)\s*wait\s*(?:=\s*"?(\d{1,9})"?)?\s*(?:[,;]|$)', re.ASCII | re.I)

_PREFER = {
    "name": "Prefer",
    "in": "header",
    "description": f"`wait=N` waits for the job's end, for up to {LONGEST_WAIT_SECONDS} seconds.",
    "schema": {"type": "string"},
}
_LOCATION = {"headers": {"Location": {"required": True, "schema": {"type": "string"}}}}
IdempotencyKey = Annotated[
    str | None,
    Header(max_length=255, description="A repeat of the same audio and fields gets the same job."),
]

router = APIRouter(tags=["Jobs"])
_JOB_CODES = (*COMMON_CODES, "not_found", "storage_unavailable")


# Polls are most of the traffic, and FastAPI spends more on a dependency or a declared header than
# this route does on its own work. So it declares as little as it can.
@router.get(
    "/v1/jobs/{job_id}", openapi_extra={"parameters": [_PREFER]}, responses=documented(*_JOB_CODES)
)
async def get_job(
    request: Request, response: Response, job_id: str, credentials: Credentials
) -> schemas.Job:
    caller = await current_caller(request, credentials)
    job = await visible_job(request, job_id, caller)
    return await _present(request, await _wait(request, response, job), caller)


@router.post(
    "/v1/jobs",
    status_code=202,
    openapi_extra=bodies.described(multipart=JobForm, json=JobFields) | {"parameters": [_PREFER]},
    responses={
        202: _LOCATION,
        **documented(
            *_JOB_CODES,
            *bodies.CODES,
            *AUDIO_CODES,
            "idempotency_conflict",
            "no_video_track",
            "queue_full",
            "unknown_model",
            "unsupported_language",
            "unsupported_video",
            "upload_incomplete",
            "upload_not_found",
            "url_refused",
            "webhook_refused",
        ),
    },
)
async def create_job(
    request: Request,
    response: Response,
    caller: CurrentCaller,
    url: BaseUrl,
    store: Injected[JobStore],
    intake: Injected[Intake],
    idempotency_key: IdempotencyKey = None,
) -> schemas.Job:
    """Queues a job. After a 202 it will end exactly once, with a result or an error."""
    try:
        await run_in_threadpool(store.check_room, caller.app)
    except QueueFull:
        # A repeat needs no room.
        if not await run_in_threadpool(store.made_with, caller.app, idempotency_key or ""):
            raise

    async with bodies.parsed(request, JobForm, store.settings.max_upload_bytes) as form:
        asked = JobRequest(caller.app, form, url, idempotency_key)
        if sum(map(bool, (form.file, form.upload_id, form.url))) != 1:
            raise Problem.in_field("file", "Send one of a file, an upload_id and a url")
        if form.file:
            accepted = await intake.accept_file(asked, form.file)
        elif form.upload_id:
            accepted = await intake.accept_upload(asked, form.upload_id)
        elif form.url:
            accepted = await intake.accept_url(asked, form.url)
    return await _answer(request, response, accepted, caller)


@router.post(
    "/v1/jobs/{job_id}/retry",
    status_code=202,
    openapi_extra={"parameters": [_PREFER]},
    responses={
        202: _LOCATION,
        **documented(
            *_JOB_CODES, "idempotency_conflict", "input_missing", "not_retryable", "queue_full"
        ),
    },
)
async def retry_job(
    request: Request,
    response: Response,
    job: VisibleJob,
    caller: CurrentCaller,
    intake: Injected[Intake],
    idempotency_key: IdempotencyKey = None,
) -> schemas.Job:
    """Queues a new job for the same app, with a failed or canceled one's recording and fields."""
    accepted = await intake.accept_retry(job, idempotency_key)
    return await _answer(request, response, accepted, caller)


@router.post("/v1/jobs/{job_id}/cancel", responses=documented(*_JOB_CODES))
async def cancel_job(
    request: Request, job: VisibleJob, caller: CurrentCaller, store: Injected[JobStore]
) -> schemas.Job:
    """Stops the job. One that has already ended is returned as it is."""
    canceled = await run_in_threadpool(store.cancel, job.app, job.id)
    return await _present(request, found(canceled), caller)


@router.delete(
    "/v1/jobs/{job_id}", status_code=204, responses=documented(*COMMON_CODES, "not_found")
)
async def delete_job(
    app: App, job_id: str, store: Injected[JobStore], storage: Injected[AsyncStorage]
) -> None:
    """Stops the job, and erases it with its audio and text."""
    keys = found(await run_in_threadpool(store.delete, app, job_id))
    # The sweeper has the keys too, and keeps trying.
    with suppress(StorageError):
        await storage.run(storage.blocking.delete, keys)


async def _answer(
    request: Request, response: Response, accepted: Accepted, caller: Caller
) -> schemas.Job:
    """Answers a request that has made a job, or that repeats one which did."""
    job = accepted.job
    if job.input.download_url:
        components_of(request)[Downloader].wake()
    request.state.job_id = job.id
    response.headers["Location"] = f"{request.base_url.path}v1/jobs/{job.id}"
    if accepted.repeated:
        response.headers["Idempotent-Replayed"] = "true"
    return await _present(request, await _wait(request, response, job), caller)


async def _wait(request: Request, response: Response, job: JobRecord) -> JobRecord:
    """Waits for the job's end for as long as the `Prefer` header asks."""
    match = _WAIT.search(", ".join(request.headers.getlist("prefer")))
    if match is None:
        return job
    seconds = min(int(match[1] or LONGEST_WAIT_SECONDS), LONGEST_WAIT_SECONDS)
    response.headers["Preference-Applied"] = f"wait={seconds}"
    if seconds and not job.ended:
        tracker = components_of(request)[JobTracker]
        async with aclosing(tracker.follow(job, seconds)) as updates:
            async for update in updates:
                job = update
                if await request.is_disconnected():
                    break
    return job


async def _present(request: Request, job: JobRecord, caller: Caller) -> schemas.Job:
    return await components_of(request)[JobPresenter].present(job, await base_url(request), caller)
