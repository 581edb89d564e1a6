"""Jobs as workers see them, and the registry of workers and of the models that they serve."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from hibiki_jobs.formats import JOB_FORMAT
from hibiki_jobs.record import JobOutcome, JobRecord, Record, WordChange
from hibiki_jobs.routing import SHORT_SECONDS
from hibiki_jobs.settings import Settings
from hibiki_jobs.store.connection import Connection, key, parse_job

WorkerState = Literal["ready", "draining", "unhealthy", "dead"]
Release = Literal["blameless", "crashed", "input_missing"]
# What the scripts need to know of a worker.
SCHEDULING_FIELDS = {"id", "host", "model", "routes", "max_jobs", "state"}


class ServedModel(Record):
    name: str
    languages: tuple[str, ...]


class WorkerInfo(Record):
    """What a worker says of itself."""

    format: int = JOB_FORMAT
    id: str
    host: str
    version: str
    model: str
    languages: tuple[str, ...] = ()
    routes: tuple[str, ...] = ()
    device: str | None = None
    precision: str | None = None
    state: WorkerState = "ready"
    problem: str | None = None
    max_jobs: int = 16
    rows: int = 0
    max_rows: int = 0
    # Seconds of audio translated in a busy second, lately. None before the first job.
    speed: float | None = None
    metrics_address: str | None = None
    live_sessions: int = 0
    max_live_sessions: int = 0
    # Seconds from a live frame's arrival until its English leaves, lately. None with no session.
    live_delay: float | None = None


class WorkerStatus(WorkerInfo):
    drained: bool = False
    jobs: int
    started_at: float
    last_seen: float


class DiskRoom(NamedTuple):
    """A worker's temporary disk space, in bytes."""

    # What is not promised to the jobs that it holds.
    free: int = 2**53
    # What it would have with no jobs.
    capacity: int = 2**53


@dataclass(frozen=True)
class Claim:
    job: JobRecord
    # Only the holder of this token can report on the job or finish it.
    token: str
    # The job may be what killed its earlier workers, so no other may run beside it.
    alone: bool
    is_long: bool = False
    # Whether earlier attempts stored or shared any of it.
    has_pieces: bool = False


@dataclass(frozen=True)
class ProgressReport:
    claim: Claim
    progress: float = 0
    words: Sequence[WordChange] = ()


class Renewal(NamedTuple):
    # The tokens of the claims that the worker no longer holds.
    lost: set[str]
    # Whether an operator has told it to take no new work.
    drained: bool


class FleetStore:
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._run = connection.run
        self._commands = connection.commands
        self._settings = settings

    def renew(self, worker: WorkerInfo, reports: Sequence[ProgressReport] = ()) -> Renewal:
        """Register the worker and extend the lease on all its jobs.

        A job that is missing from `reports` goes back to the queue uncounted: the answer to its
        claim never arrived. So one thread must make both calls.
        """
        lost, drained = self._run(
            "renew",
            worker=worker.model_dump(include=SCHEDULING_FIELDS),
            info=worker.model_dump_json(),
            model=ServedModel(name=worker.model, languages=worker.languages).model_dump_json(),
            lease=self._settings.lease_seconds,
            reports={report.claim.token: _report_args(report) for report in reports},
        )
        return Renewal(set(lost), bool(drained))

    def claim(self, worker_id: str, disk: DiskRoom | None = None) -> Claim | None:
        """Take the best job that this worker has room for, unless a less busy one is about to."""
        token = secrets.token_hex(8)
        claimed = self._run(
            "claim",
            worker=worker_id,
            token=token,
            disk=(disk or DiskRoom())._asdict(),
            patience=self._settings.renewal_seconds,
        )
        return Claim(parse_job(claimed[0]), token, *map(bool, claimed[1:])) if claimed else None

    def make_way(self, worker_id: str, disk: DiskRoom | None = None) -> set[str]:
        """Free a slot for a waiting job that has more right to one than a long job here.

        Returns the tokens of all the jobs that should stop between pieces and go back to the queue.
        """
        tokens = self._run(
            "make_way",
            worker=worker_id,
            disk=(disk or DiskRoom())._asdict(),
            patience=self._settings.renewal_seconds,
            short_seconds=SHORT_SECONDS,
        )
        return set(tokens)

    def finish(self, claim: Claim, outcome: JobOutcome) -> bool:
        """End the job; safe to repeat. If the claim is lost, discard the output and say False."""
        return bool(
            self._run(
                "finish",
                id=claim.job.id,
                token=claim.token,
                status="succeeded" if outcome.output else "failed",
                outcome=outcome.model_dump_json(exclude_defaults=True),
                keys=outcome.output.keys if outcome.output else [],
            )
        )

    def release(self, claim: Claim, reason: Release, scratch_bytes: int | None = None) -> None:
        """Put the job back, with the disk space that it turned out to need, if that is more.

        Only a crash counts against it.
        """
        self._run(
            "release",
            id=claim.job.id,
            token=claim.token,
            reason=reason,
            scratch_bytes=scratch_bytes,
        )

    def leave(self, worker_id: str, *, crashed: bool = False) -> None:
        """Give up every job. After a crash they count a death, and the worker is listed as dead."""
        self._run("leave", worker=worker_id, crashed=crashed)

    def set_drained(self, worker_id: str, drained: bool) -> None:
        """Keep a worker, and any that starts in its place, from new work; or let it work again."""
        self._run("drain", worker=worker_id, drained=drained)

    def workers(self) -> list[WorkerStatus]:
        """List the workers, oldest first. A dead one stays for an hour, or until it is replaced."""
        workers = [
            WorkerStatus.model_validate(json.loads(info) | json.loads(seen))
            for info, seen in self._run("workers")
        ]
        workers.sort(key=lambda worker: worker.started_at)
        return [w for w in workers if not any(_replaces(other, w) for other in workers)]

    def models(self) -> list[ServedModel]:
        """Every model that a worker has ever served."""
        with self._commands() as redis:
            models = map(ServedModel.model_validate_json, redis.hvals(key("models")))
        return sorted(models, key=lambda model: model.name)


def _replaces(new: WorkerStatus, old: WorkerStatus) -> bool:
    """Whether `new` started in the place of `old`, which died or could not load its model.

    One that could not load its model has no routes, and may have no name for it.
    """
    return (
        (old.state == "dead" or not old.routes)
        and new.host == old.host
        and new.started_at > old.last_seen
        and old.model in (new.model, "")
    )


def _report_args(report: ProgressReport) -> dict[str, object]:
    words = [change.model_dump_json() for change in report.words]
    return {"id": report.claim.job.id, "progress": round(report.progress, 4), "words": words}
