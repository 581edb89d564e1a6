"""Runs the Lua scripts in `lua/`, each one atomic step, and wakes the workers that they name."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

from redis import ReadOnlyError, Redis, RedisError, ResponseError
from redis.backoff import NoBackoff
from redis.retry import Retry

from hibiki_jobs.celery_app import TIMEOUT_SECONDS, Broker
from hibiki_jobs.errors import (
    IdempotencyConflict,
    QueueFull,
    StoreFault,
    StoreUnavailable,
    UploadNotFound,
)
from hibiki_jobs.record import JobRecord
from hibiki_jobs.settings import Settings

LUA = files("hibiki_jobs.store") / "lua"
LIBRARIES = (
    "permissions",
    "base",
    "workers",
    "drains",
    "usage",
    "queue",
    "pieces",
    "jobs",
    "admission",
)
REFUSALS = {
    error.code: error
    for error in (IdempotencyConflict, QueueFull, StoreUnavailable, UploadNotFound)
}
# Errors that say nothing of the command: Redis will take it later, or once it is mended.
PASSING_ERRORS = {
    "BUSY",
    "MASTERDOWN",
    "MISCONF",
    "NOPERM",
    "NOREPLICAS",
    "OOM",
    "READONLY",
    "TRYAGAIN",
}


def key(*parts: str) -> str:
    """The name of a key in Redis, as `key` in lua/lib/base.lua makes it."""
    return ":".join(("hibiki", *parts))


class Connection:
    """Runs scripts and plain commands, from any thread.

    Nothing is retried here: callers know how long they can wait.
    """

    def __init__(self, settings: Settings) -> None:
        self.redis = Redis.from_url(
            settings.redis_url.get_secret_value(),
            decode_responses=True,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 0),
            max_connections=4_096,
        )
        self.broker = Broker(settings)
        self._scripts = {name: self.redis.register_script(source) for name, source in _sources()}

    def run(self, script: str, /, **args: object) -> Any:
        given = {name: value for name, value in args.items() if value is not None}
        with self.commands():
            value, workers, refusal = self._scripts[script](args=[json.dumps(given)])
        if refusal:
            raise REFUSALS[refusal](value)
        for worker_id in workers:
            self.broker.wake(worker_id)
        return value

    @contextmanager
    def commands(self) -> Iterator[Redis]:
        """Lend the client, and raise its errors as `StoreUnavailable` or `StoreFault`."""
        try:
            yield self.redis
        except RedisError as error:
            if isinstance(error, ReadOnlyError):
                # A failover has made this server a replica. New connections reach the primary.
                self.redis.connection_pool.disconnect()
            if isinstance(error, ResponseError) and error.status_code not in PASSING_ERRORS:
                raise StoreFault(f"Redis refused a command: {error}") from error
            raise StoreUnavailable(f"Redis is unavailable: {error}") from error

    def close(self) -> None:
        self.broker.close()
        self.redis.close()


def parse_job(view: list[Any]) -> JobRecord:
    """Read what `view` in lua/lib/jobs.lua returns."""
    submission, state, outcome, webhook, position = view
    fields = json.loads(submission) | json.loads(state) | json.loads(outcome or "{}")
    fields["webhook"] = webhook and json.loads(webhook)
    fields["queue_position"] = position
    return JobRecord.model_validate(fields)


def _sources() -> Iterator[tuple[str, str]]:
    """Each script's name and text. Redis has no `require`, so the libraries follow its flags."""
    libraries = "".join((LUA / "lib" / f"{name}.lua").read_text() for name in LIBRARIES)
    for file in LUA.iterdir():
        if file.name.endswith(".lua"):
            flags, body = file.read_text().split("\n", 1)
            yield file.name.removesuffix(".lua"), f"{flags}\n{libraries}{body}"
