"""A job as server-sent events."""

from collections.abc import AsyncIterator
from contextlib import aclosing, suppress

from fastapi import APIRouter
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic_core import to_json

from hibiki_api import schemas
from hibiki_api.auth.dependencies import CurrentCaller
from hibiki_api.components import Injected
from hibiki_api.http.problems import COMMON_CODES, Problem, documented
from hibiki_api.http.urls import BaseUrl
from hibiki_api.jobs.dependencies import VisibleJob
from hibiki_api.jobs.presenting import JobPresenter
from hibiki_api.jobs.tracking import JobTracker
from hibiki_api.jobs.words import WordFeeds
from hibiki_jobs.errors import JobsError
from hibiki_jobs.record import JobRecord

router = APIRouter(tags=["Jobs"])


@router.get(
    "/v1/jobs/{job_id}/events",
    response_class=EventSourceResponse,
    responses=documented(*COMMON_CODES, "not_found"),
)
async def follow_job(
    job: VisibleJob,
    caller: CurrentCaller,
    base_url: BaseUrl,
    tracker: Injected[JobTracker],
    presenter: Injected[JobPresenter],
    feeds: Injected[WordFeeds],
) -> AsyncIterator[ServerSentEvent]:
    """Streams the job as server-sent events, from its first word until it has ended.

    - `status`: the job, at first and whenever its status changes.
    - `progress`: its `progress` and `queue_position`.
    - `words`: `words` to append to those so far.
    - `reset`: forget every word so far. Those that still stand are sent again.

    An operator gets no words of another app's job.
    """
    feed = feeds.open(job.id) if job.app == caller.app else None
    last: JobRecord | None = None
    # It is too late for a status code. The client will get one when it connects again.
    with suppress(Problem, JobsError):
        async with aclosing(tracker.follow(job)) as updates:
            async for now in updates:
                if feed:
                    await feed.refresh(now)
                moved = last is None or (now.status, now.attempts) != (last.status, last.attempts)
                if moved and not now.ended:
                    yield _event("status", await presenter.present(now, base_url, caller))
                for news in feed.catch_up() if feed else ():
                    if isinstance(news, schemas.Reset):
                        yield _event("reset", news)
                    else:
                        yield _event("words", {"words": news})
                if now.ended:
                    yield _event("status", await presenter.present(now, base_url, caller))
                elif last and not moved and _progress(now) != _progress(last):
                    yield _event("progress", _progress(now))
                last = now


def _progress(job: JobRecord) -> schemas.JobProgress:
    return schemas.JobProgress(progress=job.progress, queue_position=job.queue_position)


def _event(name: str, data: object) -> ServerSentEvent:
    return ServerSentEvent(event=name, raw_data=to_json(data).decode())
