"""Starts a worker and runs it until it is told to stop or its engine fails."""

import logging
import os
import secrets
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from typing import NoReturn

from hibiki_infer.engine.messages import StepObserver
from hibiki_infer.errors import HibikiError
from hibiki_infer.translator import Translator
from hibiki_jobs.errors import StoreUnavailable
from hibiki_jobs.logs import configure_logging, redact
from hibiki_jobs.routing import routes_served
from hibiki_jobs.storage import open_storage
from hibiki_jobs.store.durability import warn_unless_durable
from hibiki_jobs.store.fleet import WorkerInfo
from hibiki_jobs.store.jobs import JobStore
from hibiki_jobs.sweeper import sweeping
from hibiki_worker.loop import WorkerLoop
from hibiki_worker.metrics import Metrics
from hibiki_worker.settings import WorkerSettings

log = logging.getLogger(__name__)

FEWEST_JOBS = 16


def run(settings: WorkerSettings, load: Callable[[StepObserver], Translator]) -> NoReturn:
    configure_logging(settings.log_level, settings.log_file)
    store, storage, metrics = JobStore(settings), open_storage(settings), Metrics()
    host = socket.gethostname()
    identity = WorkerInfo(
        id=f"{host}-{secrets.token_hex(3)}",
        host=host,
        version=version("hibiki-mlx"),
        model=settings.model_name or "",
        metrics_address=metrics.serve(settings),
    )
    warn_unless_durable(store)

    started = time.monotonic()
    try:
        translator = load(metrics.on_step)
    except HibikiError as error:
        _register_as_unhealthy(store, identity, error)
        raise
    metrics.load_time.set(time.monotonic() - started)

    identity = _with_model(identity, settings, translator)
    loop = WorkerLoop(identity, settings, store, storage, translator, metrics)
    metrics.watch(loop.snapshot)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.drain())
    shown = {"model", "languages", "device", "precision", "max_jobs", "metrics_address"}
    log.info("started", extra={"worker": identity.id, **identity.model_dump(include=shown)})
    with sweeping(store):
        status = loop.run()
    log.info("stopped", extra={"worker": identity.id})
    # An orderly exit would wait for the engine, which may be what hung.
    os._exit(status)


def _with_model(worker: WorkerInfo, settings: WorkerSettings, translator: Translator) -> WorkerInfo:
    info, rows = translator.info, translator.status().max_rows
    name, languages = settings.model_name or info.name, settings.languages or info.languages
    return worker.model_copy(
        update={
            "model": name,
            "languages": languages,
            "routes": tuple(routes_served(name, languages, default=settings.default_worker)),
            "device": info.device,
            "precision": info.precision,
            # More jobs than rows, so that the batch stays full while some download or upload.
            "max_jobs": settings.max_jobs or max(FEWEST_JOBS, rows + rows // 4),
        }
    )


def _register_as_unhealthy(store: JobStore, worker: WorkerInfo, error: HibikiError) -> None:
    """List the worker in the fleet, with the reason why it could not start."""
    problem = redact(str(error))
    with suppress(StoreUnavailable):
        store.fleet.renew(worker.model_copy(update={"state": "unhealthy", "problem": problem}))
