"""Prometheus metrics. Requests are counted in the store, so every API process reports them all."""

import asyncio
import logging
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from math import inf
from typing import get_args

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hibiki_api import schemas
from hibiki_jobs.errors import StoreUnavailable
from hibiki_jobs.store.fleet import WorkerState
from hibiki_jobs.store.jobs import JobStore

log = logging.getLogger("hibiki_api.requests")

_FLUSH_SECONDS = 1
_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0, inf)


class RequestCounts:
    """What this process has counted and not yet added to the store's totals."""

    def __init__(self, store: JobStore) -> None:
        self._store = store
        self._pending: defaultdict[str, float] = defaultdict(float)
        self._flushing = asyncio.Lock()

    def add(self, method: str, route: str, status: int, seconds: float) -> None:
        self._pending[f"status {method} {route} {status}"] += 1
        self._pending[f"bucket {method} {route} {_BUCKETS[bisect_left(_BUCKETS, seconds)]}"] += 1
        self._pending[f"seconds {method} {route} sum"] += seconds

    async def flush(self) -> None:
        async with self._flushing:
            counts = dict(self._pending)
            with suppress(StoreUnavailable):
                if counts:
                    await run_in_threadpool(self._store.add_counts, counts)
                for name, flushed in counts.items():
                    self._pending[name] -= flushed
                    if not self._pending[name]:
                        del self._pending[name]

    async def keep_flushing(self) -> None:
        while True:
            await asyncio.sleep(_FLUSH_SECONDS)
            await self.flush()


class RequestObserver:
    """Counts and logs requests by route, never by URL, which may hold a link's token."""

    def __init__(self, app: ASGIApp, counts: RequestCounts) -> None:
        self._app = app
        self._counts = counts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.perf_counter()
        answered = False

        async def observing_send(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered = True
                self._record(scope, message["status"], time.perf_counter() - started)
            await send(message)

        try:
            await self._app(scope, receive, observing_send)
        finally:
            if not answered:
                self._record(scope, 500, time.perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        method, route = scope["method"], getattr(scope.get("route"), "path", "other")
        self._counts.add(method, route, status, seconds)
        # Polls and probes would drown the rest.
        level = logging.DEBUG if method == "GET" and status < 400 else logging.INFO
        if log.isEnabledFor(level):
            known = scope.get("path_params", {}) | scope["state"]
            extra = {name: known[name] for name in ("app", "job_id") if name in known}
            extra |= {"status": status, "seconds": round(seconds, 4)}
            log.log(level, "%s %s", method, route, extra=extra)


@dataclass(frozen=True)
class MetricsSnapshot(Collector):
    """The metrics of one scrape."""

    counts: Mapping[str, float]
    fleet: schemas.Fleet

    def collect(self) -> Iterator[Metric]:
        yield from _request_metrics(self.counts)
        yield from _queue_metrics(self.fleet.queue)
        yield from _worker_metrics(self.fleet.workers)


def _request_metrics(counts: Mapping[str, float]) -> Iterator[Metric]:
    requests = CounterMetricFamily(
        "hibiki_api_requests", "Requests answered.", labels=["method", "route", "status"]
    )
    durations = HistogramMetricFamily(
        "hibiki_api_request_seconds", "Time until the answer began.", labels=["method", "route"]
    )
    for name, value in sorted(counts.items()):
        kind, method, route, detail = name.split(" ")
        if kind == "status":
            requests.add_metric([method, route, detail], value)
        elif kind == "seconds":
            totals = accumulate(counts.get(f"bucket {method} {route} {le}", 0) for le in _BUCKETS)
            bounds = [*map(str, _BUCKETS[:-1]), "+Inf"]
            durations.add_metric([method, route], list(zip(bounds, totals, strict=True)), value)
    yield requests
    yield durations


def _queue_metrics(queue: schemas.Queue) -> Iterator[Metric]:
    backlog = inf if queue.backlog_seconds is None else queue.backlog_seconds
    for name, meaning, value in (
        ("queue_depth", "Jobs waiting.", queue.queued),
        ("jobs_processing", "Jobs that workers hold.", queue.processing),
        ("queued_audio_seconds", "Audio waiting.", queue.queued_audio_seconds),
        ("oldest_job_age_seconds", "Age of the oldest waiting job.", queue.oldest_age_seconds),
        ("fleet_speed", "Seconds of audio that the ready workers translate a second.", queue.speed),
        ("backlog_seconds", "How long the queue will take at the measured speed.", backlog),
    ):
        yield GaugeMetricFamily(f"hibiki_{name}", meaning, value)


def _worker_metrics(workers: list[schemas.Worker]) -> Iterator[Metric]:
    live = sum(worker.state != "dead" for worker in workers)
    yield GaugeMetricFamily("hibiki_live_workers", "Workers that renew their lease.", live)
    family = GaugeMetricFamily("hibiki_workers", "Workers, by state.", labels=["model", "state"])
    found = Counter((worker.model, worker.state) for worker in workers)
    for model in sorted({worker.model for worker in workers}):
        for state in get_args(WorkerState):
            family.add_metric([model, state], found[model, state])
    yield family
