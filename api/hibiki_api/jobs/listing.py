"""Lists jobs, by page and with filters."""

from datetime import UTC, datetime
from math import inf
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import AfterValidator, BeforeValidator
from starlette.concurrency import run_in_threadpool

from hibiki_api import schemas
from hibiki_api.auth.dependencies import AppInView, CurrentCaller
from hibiki_api.components import Injected
from hibiki_api.http.problems import COMMON_CODES, documented
from hibiki_api.http.urls import BaseUrl
from hibiki_api.jobs.forms import parse_metadata
from hibiki_api.jobs.presenting import JobPresenter
from hibiki_jobs.store.catalog import JobFilter, Page
from hibiki_jobs.store.jobs import JobStore

router = APIRouter(tags=["Jobs"])


def _moment(text: str) -> datetime:
    """Reads a date or a time, in UTC unless it says. Pydantic's would take 2027 as seconds."""
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _naming_a_key(metadata: str) -> str:
    if not parse_metadata(metadata):
        raise ValueError("It names no key, and would match every job")
    return metadata


Moment = Annotated[datetime, BeforeValidator(_moment)]
WantedMetadata = Annotated[str, AfterValidator(_naming_a_key)]


@router.get("/v1/jobs", responses=documented(*COMMON_CODES, "operator_only"))
async def list_jobs(
    caller: CurrentCaller,
    app: AppInView,
    url: BaseUrl,
    store: Injected[JobStore],
    presenter: Injected[JobPresenter],
    status: schemas.Status | None = None,
    created_after: Moment | None = None,
    created_before: Moment | None = None,
    metadata: Annotated[
        WantedMetadata | None,
        Query(description="A JSON object, whose every value a job's own must have."),
    ] = None,
    idempotency_key: Annotated[
        str | None, Query(max_length=255, description="Finds the job that was made with it.")
    ] = None,
    cursor: Annotated[str | None, Query(pattern="^[0-9]{1,15}$")] = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
) -> schemas.JobPage:
    """Lists the jobs that match every filter: an app's own, or for an operator every app's."""
    wanted = JobFilter(
        app,
        status,
        created_after.timestamp() if created_after else -inf,
        created_before.timestamp() if created_before else inf,
        parse_metadata(metadata) if metadata else {},
    )
    if idempotency_key is None:
        after = int(cursor) if cursor else None
        page = await run_in_threadpool(store.catalog.page, wanted, after, limit)
    else:
        job = await run_in_threadpool(store.made_with, app or caller.app, idempotency_key)
        page = Page([job] if job and wanted.matches(job) else [], None)
    return schemas.JobPage(
        data=[await presenter.present(job, url, caller, brief=True) for job in page.jobs],
        next_cursor=None if page.next_cursor is None else str(page.next_cursor),
    )
