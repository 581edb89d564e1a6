"""Whether Redis is set up to keep what it has acknowledged."""

import logging
from contextlib import suppress
from typing import cast

from redis import ResponseError

from hibiki_jobs.errors import JobsError
from hibiki_jobs.store.jobs import JobStore

log = logging.getLogger(__name__)

OLDEST_REDIS = 7
REQUIRED = {
    "appendonly": ("yes", "a restart loses jobs"),
    "appendfsync": ("always", "a power cut loses the latest jobs"),
    "maxmemory-policy": ("noeviction", "it may evict jobs"),
}
# In the order of what lua/ping.lua returns.
NOT_ALLOWED = (
    "Redis's user may not run INFO, so jobs are accepted until its memory is full: allow `+info`",
    "Redis's user may not PUBLISH, so news of a job comes seconds late: allow `+publish &hibiki:*`",
)


def durability_problems(store: JobStore) -> list[str]:
    """Say what is wrong with Redis's version, its settings and its user's permissions."""
    with store.connection.commands() as redis, suppress(ResponseError):
        version = cast("dict[str, object]", redis.info("server"))["redis_version"]
        if int(str(version).split(".")[0]) < OLDEST_REDIS:
            return [f"Redis {version} cannot run the store: install {OLDEST_REDIS} or later"]
    allowed = store.connection.run("ping")
    missed = (problem for problem, may in zip(NOT_ALLOWED, allowed, strict=True) if not may)
    return [*_setting_problems(store), *missed]


def _setting_problems(store: JobStore) -> list[str]:
    with store.connection.commands() as redis:
        try:
            config = cast("dict[str, str]", redis.config_get(*REQUIRED))
        except ResponseError:
            wanted = ", ".join(f"`{name} {value}`" for name, (value, _) in REQUIRED.items())
            return [f"Redis does not show its settings: make sure that it has {wanted}"]
    return [
        f"Redis has `{name} {config.get(name)}`, so {risk}: set `{name} {value}`"
        for name, (value, risk) in REQUIRED.items()
        if config.get(name) != value
    ]


def warn_unless_durable(store: JobStore) -> None:
    try:
        problems = durability_problems(store)
    except JobsError as error:
        problems = [str(error)]
    for problem in problems:
        log.warning(problem)
