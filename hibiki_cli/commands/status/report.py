"""The fleet, laid out for a terminal."""

from collections import Counter
from datetime import UTC, datetime

from hibiki_api.schemas import AppQueue, Fleet, Queue, Worker
from hibiki_cli.terminal import print_table, printable, time_span

COLUMNS = ("Worker", "State", "Model", "Jobs", "Rows", "Speed", "Live", "Version", "Last seen")
APP_COLUMNS = ("App", "Processing", "Queued", "Longest wait")
STATE_STYLES = {
    "ready": "green",
    "draining": "yellow",
    "drained": "yellow",
    "unhealthy": "red",
    "dead": "red",
}


def print_fleet(fleet: Fleet) -> None:
    workers = sorted(fleet.workers, key=lambda worker: worker.id)
    if workers:
        print_table(COLUMNS, map(_cells, workers), STATE_STYLES)
        print()
    for worker in workers:
        if worker.problem:
            print(printable(f"{worker.id}: {worker.problem}"))
    states = Counter(map(_state, workers))
    counts = ", ".join(f"{states[state]} {state}" for state in STATE_STYLES if states[state])
    speed = f", at {fleet.queue.speed:.1f}x real time" if fleet.queue.speed else ""
    print(f"Workers: {counts or 'none'}{speed}")
    print(f"Jobs: {_jobs(fleet.queue)}")
    if fleet.queue.apps:
        print()
        print_table(APP_COLUMNS, map(_app_cells, fleet.queue.apps))


def _state(worker: Worker) -> str:
    idle = (
        worker.state == "draining" and worker.drained and not (worker.jobs or worker.live_sessions)
    )
    return "drained" if idle else worker.state


def _cells(worker: Worker) -> list[str]:
    silent_seconds = (datetime.now(UTC) - worker.last_seen).total_seconds()
    return [
        worker.id,
        _state(worker),
        worker.model,
        f"{worker.jobs}/{worker.max_jobs}",
        "-" if worker.state == "dead" else f"{worker.rows}/{worker.max_rows}",
        f"{worker.speed:.1f}x" if worker.speed else "-",
        _live(worker),
        worker.version,
        f"{time_span(max(silent_seconds, 0))} ago",
    ]


def _live(worker: Worker) -> str:
    """Its live sessions out of those that it offers, and their delay."""
    if worker.state == "dead":
        return "-"
    delay = "" if worker.live_delay is None else f" ({1000 * worker.live_delay:.0f} ms)"
    return f"{worker.live_sessions}/{worker.max_live_sessions}{delay}"


def _app_cells(queue: AppQueue) -> list[str]:
    wait = time_span(queue.oldest_age_seconds) if queue.queued else "-"
    return [queue.app, f"{queue.processing:,}", f"{queue.queued:,}", wait]


def _jobs(queue: Queue) -> str:
    counts = f"{queue.processing:,} processing, {queue.queued:,} queued"
    if not queue.queued:
        return counts
    audio, oldest = time_span(queue.queued_audio_seconds), time_span(queue.oldest_age_seconds)
    if queue.backlog_seconds is None:
        outlook = "unknown: some jobs have no ready worker with a measured speed"
    else:
        outlook = f"about {time_span(queue.backlog_seconds)}"
    return f"{counts} ({audio} of audio; the oldest has waited {oldest})\nBacklog: {outlook}"
