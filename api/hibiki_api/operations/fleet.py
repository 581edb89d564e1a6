"""The workers and the queue as an operator sees them."""

from hibiki_api import schemas
from hibiki_jobs.routing import DOWNLOAD_ROUTE
from hibiki_jobs.store.fleet import WorkerStatus
from hibiki_jobs.store.jobs import JobStore, QueueStats


def describe_fleet(store: JobStore) -> schemas.Fleet:
    workers, stats = store.fleet.workers(), store.stats()
    ready = [worker for worker in workers if worker.state == "ready"]
    return schemas.Fleet(
        workers=[describe_worker(worker) for worker in workers],
        queue=schemas.Queue(
            queued=stats.queued.jobs,
            processing=stats.processing,
            queued_audio_seconds=stats.queued.audio_seconds,
            oldest_age_seconds=stats.queued.oldest_age_seconds,
            speed=sum(worker.speed or 0 for worker in ready),
            backlog_seconds=_backlog_seconds(stats, ready),
            apps=[schemas.AppQueue(**backlog._asdict()) for backlog in store.catalog.backlogs()],
        ),
    )


def describe_worker(worker: WorkerStatus) -> schemas.Worker:
    """The worker's own report, less the load that a dead one had when it was last heard from."""
    if worker.state == "dead":
        worker = worker.model_copy(
            update={"rows": 0, "speed": None, "live_sessions": 0, "live_delay": None}
        )
    return schemas.Worker.model_validate(worker, from_attributes=True)


def _backlog_seconds(stats: QueueStats, workers: list[WorkerStatus]) -> float | None:
    """The longest that any route's workers need for all the audio that only they can take."""
    crews = {
        route: frozenset(worker for worker in workers if route in worker.routes and worker.speed)
        for route in stats.routes
        if route != DOWNLOAD_ROUTE
    }
    if not all(crews.values()):
        return None
    return max(
        (
            sum(stats.routes[route].audio_seconds for route in crews if crews[route] <= crew)
            / sum(worker.speed or 0 for worker in crew)
            for crew in crews.values()
        ),
        default=0,
    )
