"""Finds jobs, within one app or across all of them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import NamedTuple, cast

from pydantic import JsonValue
from pydantic_core import to_json

from hibiki_jobs.record import JobRecord, Status
from hibiki_jobs.store.connection import Connection, key, parse_job

# How many jobs one script searches for metadata. Redis does nothing else meanwhile.
_JOBS_A_SEARCH = 1_000


@dataclass(frozen=True)
class JobFilter:
    """Which jobs to list. `app=None` is every app's, and both times are exclusive."""

    app: str | None
    status: Status | None = None
    created_after: float = -inf
    created_before: float = inf
    # Each of these keys must have this value in the job's metadata.
    metadata: Mapping[str, JsonValue] = field(default_factory=dict)

    def matches(self, job: JobRecord) -> bool:
        own = job.metadata if isinstance(job.metadata, dict) else {}
        return (
            self.app in (None, job.app)
            and self.status in (None, job.status)
            and self.created_after < job.created_at < self.created_before
            and all(k in own and _same(own[k], value) for k, value in self.metadata.items())
        )


class Page(NamedTuple):
    jobs: list[JobRecord]
    next_cursor: int | None


class AppBacklog(NamedTuple):
    app: str
    queued: int
    processing: int
    oldest_age_seconds: float


class JobCatalog:
    def __init__(self, connection: Connection) -> None:
        self._run = connection.run
        self._commands = connection.commands

    def page(self, wanted: JobFilter, cursor: int | None = None, limit: int = 50) -> Page:
        """List the jobs that match, newest first, from the `next_cursor` of the page before."""
        apps = self.apps() if wanted.app is None else [wanted.app]
        fragments = [_fragment(name, value) for name, value in wanted.metadata.items()]
        jobs: list[JobRecord] = []
        while True:
            views, cursor = self._run(
                "page",
                apps=apps,
                status=wanted.status,
                after=max(wanted.created_after, 0) or None,
                before=None if wanted.created_before == inf else wanted.created_before,
                fragments=fragments,
                cursor=cursor,
                limit=limit - len(jobs),
                reach=max(limit, _JOBS_A_SEARCH // max(len(apps), 1) if fragments else 0),
            )
            jobs += filter(wanted.matches, map(parse_job, views))
            if cursor is None or len(jobs) == limit:
                return Page(jobs, cursor)

    def app_of(self, job_id: str) -> str | None:
        with self._commands() as redis:
            state = redis.hget(key("job", job_id), "state")
        return cast("str", json.loads(state)["app"]) if state else None

    def apps(self) -> list[str]:
        """Name every app that has had a job or a live session."""
        with self._commands() as redis:
            return sorted({*map(str, redis.smembers(key("apps"))), *self._unregistered_apps})

    def backlogs(self) -> list[AppBacklog]:
        """Count the unfinished jobs of each app that has any."""
        return [
            AppBacklog(app, queued, processing, age_ms / 1000)
            for app, queued, processing, age_ms in self._run("app_queues", apps=self.apps())
        ]

    @cached_property
    def _unregistered_apps(self) -> set[str]:
        """Release 0.1.0 kept no set of apps, so those are found by their lists of jobs."""
        prefix = key("jobs", "all", "")
        with self._commands() as redis:
            lists = redis.scan_iter(f"{prefix}*", count=_JOBS_A_SEARCH * 10)
            return {str(name).removeprefix(prefix) for name in lists}


def _fragment(name: str, value: JsonValue) -> str:
    """Text that a stored submission must hold if its metadata has this value."""
    # An object's keys may be stored in any order.
    exact = b"" if isinstance(value, dict | list) else to_json(value)
    return (to_json(name) + b":" + exact).decode()


def _same(one: JsonValue, other: JsonValue) -> bool:
    """Compare as JSON, in which `true` is not 1."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
