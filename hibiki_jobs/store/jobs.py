"""Jobs as apps see them. Every method blocks, is thread-safe and may raise `StoreUnavailable`."""

import hashlib
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, cast

from redis import OutOfMemoryError

from hibiki_jobs.errors import QueueFull, StoreUnavailable
from hibiki_jobs.record import JobRecord, Status, Submission, WebhookRecord, WordChange
from hibiki_jobs.routing import SHORT_SECONDS, expected_seconds, route_of, scratch_bytes
from hibiki_jobs.settings import Settings
from hibiki_jobs.store.catalog import JobCatalog, JobFilter, Page
from hibiki_jobs.store.connection import Connection, key, parse_job
from hibiki_jobs.store.fleet import FleetStore
from hibiki_jobs.store.ledger import Ledger
from hibiki_jobs.store.usage import UsageStore


@dataclass(frozen=True)
class Idempotency:
    """The app's key, and a digest of the audio and fields that it came with."""

    key: str
    fingerprint: str

    def as_args(self) -> dict[str, str]:
        return {"key": _digest(self.key), "fingerprint": self.fingerprint}


@dataclass(frozen=True)
class Attachment:
    """Join the app's unfinished job with this fingerprint, if it has one.

    The job is canceled after `seconds`, unless `keep_waiting` puts that off.
    """

    fingerprint: str
    seconds: float


class Backlog(NamedTuple):
    jobs: int = 0
    audio_seconds: float = 0
    oldest_age_seconds: float = 0

    def plus(self, other: "Backlog") -> "Backlog":
        return Backlog(
            self.jobs + other.jobs,
            self.audio_seconds + other.audio_seconds,
            max(self.oldest_age_seconds, other.oldest_age_seconds),
        )


class QueueStats(NamedTuple):
    processing: int
    # Only the routes that have jobs waiting. A worker lists those that it serves.
    routes: dict[str, Backlog]

    @property
    def queued(self) -> Backlog:
        return reduce(Backlog.plus, self.routes.values(), Backlog())


class JobStore:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.connection = Connection(settings)
        self.ledger = Ledger(self.connection, settings)
        self.fleet = FleetStore(self.connection, settings)
        self.catalog = JobCatalog(self.connection)
        self.usage = UsageStore(self.connection)
        self._run = self.connection.run

    def check_room(self, app: str) -> None:
        """Raise `QueueFull` if `submit` would."""
        try:
            self._run("check_room", app=app, limit=self.settings.max_queued_jobs)
        except StoreUnavailable as error:
            if isinstance(error.__cause__, OutOfMemoryError):
                raise QueueFull("The job store is at its memory limit.") from error
            raise

    def submit(
        self,
        submission: Submission,
        *,
        idempotency: Idempotency | None = None,
        attachment: Attachment | None = None,
        upload_id: str | None = None,
    ) -> JobRecord:
        """Queue a job whose input is stored under a key from `ledger.reserve_input`.

        For a repeat, return the earlier job (its id differs) and discard the new input.
        """
        view = self._run(
            "submit",
            state=self.first_state(submission),
            submission=submission.model_dump_json(exclude_none=True),
            webhook=submission.webhook_url and WebhookRecord().model_dump_json(),
            limit=self.settings.max_queued_jobs,
            idempotency=idempotency and idempotency.as_args(),
            attachment=attachment and vars(attachment),
            upload_id=upload_id,
        )
        return parse_job(view)

    def first_state(self, submission: Submission) -> dict[str, object]:
        """What the scripts need to know of a job to queue it."""
        seconds = min(expected_seconds(submission.input), self.settings.max_audio_seconds)
        return {
            "id": submission.id,
            "app": submission.app,
            "route": route_of(submission),
            "length": "short" if seconds <= SHORT_SECONDS else "long",
            "audio_ms": round(seconds * 1000),
            "scratch_bytes": scratch_bytes(submission, seconds),
            "priority": submission.options.priority,
            "retention": self.settings.retention_seconds,
            "objects": [submission.input.key],
        }

    def made_with(self, app: str, idempotency_key: str) -> JobRecord | None:
        """Find the job that has this key, whatever its audio and fields."""
        with self.connection.commands() as redis:
            job_id = redis.get(key("idempotency", app, _digest(idempotency_key)))
        return self.get(app, str(job_id)) if job_id else None

    def find_repeat(self, app: str, idempotency: Idempotency) -> JobRecord | None:
        """The job that has this key already. Raises `IdempotencyConflict` as `submit` does."""
        return self._one("find_repeat", app=app, idempotency=idempotency.as_args())

    def get(self, app: str, job_id: str) -> JobRecord | None:
        """Read a job. Another app's is None, here and in `cancel` and `delete`."""
        return self.get_many([(app, job_id)])[0]

    def get_many(self, wanted: Sequence[tuple[str, str]]) -> list[JobRecord | None]:
        return [parse_job(view) if view else None for view in self._run("get", wanted=wanted)]

    def page(
        self, app: str, *, status: Status | None = None, cursor: int | None = None, limit: int = 50
    ) -> Page:
        """The app's jobs, newest first."""
        return self.catalog.page(JobFilter(app, status), cursor, limit)

    def cancel(self, app: str, job_id: str) -> JobRecord | None:
        """Cancel a job. One that has ended already is returned as it is."""
        return self._one("cancel", app=app, id=job_id)

    def delete(self, app: str, job_id: str) -> list[str] | None:
        """Erase the job. Returns its objects' keys, which the sweeper will delete from storage."""
        return cast("list[str] | None", self._run("delete", app=app, id=job_id))

    def keep_waiting(self, job_id: str, seconds: float) -> None:
        self._run("keep_waiting", id=job_id, seconds=seconds)

    def await_repeat(self, app: str, sizes: range) -> None:
        """Put off canceling the app's abandoned jobs whose files have one of these sizes."""
        seconds = self.settings.lease_seconds
        self._run("await_repeat", app=app, smallest=sizes[0], largest=sizes[-1], seconds=seconds)

    def word_changes(self, job_id: str, start: int = 0) -> list[WordChange]:
        """The log of a running job's words, from entry `start`. It outlives success by a minute."""
        with self.connection.commands() as redis:
            changes = redis.lrange(key("words", job_id), start, -1)
        return [WordChange.model_validate_json(change) for change in changes]

    def take_due_webhooks(
        self, free: int, seconds: float, sending: Mapping[str, int] | None = None
    ) -> list[JobRecord]:
        """Ended jobs to announce, for a sender with `free` places and each app's calls so far.

        Each is due again in `seconds`, unless `record_webhook` says.
        """
        due = self._run("due_webhooks", free=free, seconds=seconds, sending=dict(sending or {}))
        return [parse_job(view) for view in due]

    def record_webhook(
        self, job_id: str, webhook: WebhookRecord, retry_in: float | None = None
    ) -> None:
        self._run("record_webhook", id=job_id, webhook=webhook.model_dump_json(), retry_in=retry_in)

    def stats(self) -> QueueStats:
        lanes, processing = self._run("stats")
        routes: dict[str, Backlog] = {}
        for route, jobs, audio_ms, age_ms in lanes:
            lane = Backlog(jobs, audio_ms / 1000, age_ms / 1000)
            routes[route] = lane.plus(routes.get(route, Backlog()))
        return QueueStats(processing, routes)

    def add_counts(self, counts: Mapping[str, float]) -> None:
        """Add to counters that all API processes share."""
        with self.connection.commands() as redis, redis.pipeline() as transaction:
            for name, amount in counts.items():
                transaction.hincrbyfloat(key("counts"), name, amount)
            transaction.execute()

    def counts(self) -> dict[str, float]:
        with self.connection.commands() as redis:
            return {str(name): float(n) for name, n in redis.hgetall(key("counts")).items()}

    def link_secret(self) -> bytes:
        """A signing key that every API process shares, and that survives restarts."""
        name = key("link_secret")
        with self.connection.commands() as redis:
            # Looked for first, because a full Redis refuses even a write that changes nothing.
            if not redis.exists(name):
                redis.set(name, secrets.token_hex(32), nx=True)
            return bytes.fromhex(str(redis.get(name)))

    def ping(self) -> None:
        """Check that Redis would take a job: it answers, is the primary, and allows the scripts."""
        self._run("ping")

    def close(self) -> None:
        self.connection.close()

    def _one(self, script: str, **args: object) -> JobRecord | None:
        view = self._run(script, **args)
        return parse_job(view) if view else None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
