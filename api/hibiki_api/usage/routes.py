"""Jobs and audio seconds by day."""

from datetime import UTC, date, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BeforeValidator

from hibiki_api import schemas
from hibiki_api.auth.dependencies import AppInView
from hibiki_api.components import Injected
from hibiki_api.http.problems import COMMON_CODES, documented
from hibiki_jobs.store.jobs import JobStore

_USUAL_DAYS = 31

router = APIRouter(tags=["Usage"])

# Pydantic's own parser would read 20270105 as seconds since 1970.
Day = Annotated[date, BeforeValidator(date.fromisoformat)]


@router.get("/v1/usage", responses=documented(*COMMON_CODES, "operator_only"))
def get_usage(
    app: AppInView,
    store: Injected[JobStore],
    since: Annotated[
        Day | None, Query(description=f"The first day. By default, {_USUAL_DAYS} days ago.")
    ] = None,
    until: Annotated[Day | None, Query(description="The last day. By default, today.")] = None,
) -> schemas.Usage:
    """Counts use by UTC day and by app. Deleting a job does not change it."""
    first = since or datetime.now(UTC).date() - timedelta(_USUAL_DAYS)
    days = store.usage.days([app] if app else store.catalog.apps(), first, until or date.max)
    return schemas.Usage(
        data=[
            schemas.UsageDay(
                date=day.date,
                app=day.app,
                jobs=day.jobs,
                audio_seconds=round(day.job_seconds + day.live_seconds, 3),
                live_sessions=day.live_sessions,
                live_seconds=day.live_seconds,
            )
            for day in days
        ]
    )
