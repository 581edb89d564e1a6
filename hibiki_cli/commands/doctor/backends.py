"""The doctor's checks of Redis and storage, made as a worker would reach them."""

import os
from collections.abc import Iterator
from contextlib import closing

from pydantic import ValidationError

from hibiki_cli.commands.doctor.faults import LOCAL_NETWORK, failure
from hibiki_cli.commands.doctor.finding import Finding
from hibiki_cli.commands.doctor.storage import check_storage
from hibiki_jobs.errors import JobsError
from hibiki_jobs.logs import redact
from hibiki_jobs.store.durability import durability_problems
from hibiki_jobs.store.jobs import JobStore
from hibiki_worker.settings import WorkerSettings

OLDEST_REDIS = 7

REDIS_FIXES = {
    ("error 65 ", "errno 65]"): LOCAL_NETWORK,
    ("password", "authenticat"): "Put the right password in HIBIKI_REDIS_URL, as :PASSWORD@HOST.",
    ("certificate",): (
        "Trust the server's certificate with ?ssl_ca_certs=FILE, and dial the address that it "
        "names. With the compose file, copy worker.env from the server again."
    ),
    ("",): (
        "Check that Redis is running, that no firewall is in the way, and HIBIKI_REDIS_URL's "
        "host, port and scheme (rediss:// for TLS)."
    ),
}


def check_backends() -> Iterator[Finding]:
    if not any(map(os.environ.get, ("HIBIKI_REDIS_URL", "HIBIKI_STORAGE_URL"))):
        detail = "not set, which only a fleet needs: hibiki --env-file worker.env doctor"
        yield Finding("skip", "Redis", detail)
        yield Finding("skip", "Storage", detail)
        return
    try:
        settings = WorkerSettings()
    except ValidationError as error:
        for problem in error.errors():
            name = f"HIBIKI_{problem['loc'][0]}".upper()
            yield Finding("FAIL", "Settings", f"{name} is missing or wrong", problem["msg"])
        return
    with closing(JobStore(settings)) as store:
        try:
            yield from _check_redis(store)
        except JobsError as error:
            yield failure("Redis", error, REDIS_FIXES)
    yield from check_storage(settings)


def _check_redis(store: JobStore) -> Iterator[Finding]:
    with store.connection.commands() as redis:
        version = str(redis.info("server")["redis_version"])
    if int(version.split(".")[0]) < OLDEST_REDIS:
        yield Finding("FAIL", "Redis", f"version {version}", f"Use {OLDEST_REDIS}.0 or later.")
        return
    url, queued = redact(store.settings.redis_url.get_secret_value()), store.stats().queued.jobs
    yield Finding("ok", "Redis", f"{version} at {url}, with {queued:,} jobs queued")

    if problems := durability_problems(store):
        fix = "Change it in redis.conf, so that it outlasts a restart."
        yield from (Finding("warn", "Durability", problem, fix) for problem in problems)
    else:
        yield Finding("ok", "Durability", "every write reaches the disk, and nothing is evicted")
