"""All of Celery: the app, the messages that wake workers, and the pool that runs their work.

A worker claims work from the store, and then sends itself a task for it. Records and leases are
the truth, so a lost message costs only a short wait, and a repeated one costs nothing. That is why
messages need no acknowledgement.
"""

import logging
import ssl
import time
from collections import deque
from collections.abc import Callable
from threading import Event, Thread
from typing import Any, NamedTuple
from urllib.parse import quote

from celery import Celery
from celery.events.dispatcher import EventDispatcher
from kombu import Queue
from kombu.exceptions import KombuError
from redis import RedisError
from redis.connection import parse_url

from hibiki_jobs.settings import Settings

log = logging.getLogger(__name__)

WAKE_TASK = "hibiki.wake"
JOB_TASK = "hibiki.translate"
PIECE_TASK = "hibiki.translate_piece"
TIMEOUT_SECONDS = 5
# A task whose message has not come back by then starts without it.
LOST_AFTER_SECONDS = 2
# The pool makes threads as it needs them. It is the store that limits a worker's work.
_MOST_THREADS = 10_000
_TRANSPORT_OPTIONS = (
    "client_name",
    "health_check_interval",
    "socket_connect_timeout",
    "socket_keepalive",
    "socket_timeout",
)


class TaskFailed(Exception):
    """Marks a task as failed in Celery's events, with the job's error code."""


def inbox(worker_id: str) -> Queue:
    name = f"hibiki:inbox:{worker_id}"
    return Queue(name, routing_key=name, no_ack=True)


def create_celery(settings: Settings) -> Celery:
    app = Celery("hibiki", set_as_current=False)
    app.conf.update(
        **_broker_settings(settings.redis_url.get_secret_value()),
        broker_connection_max_retries=None,
        # After a failover, the old primary answers with errors. Connecting again finds the new one.
        broker_channel_error_retry=True,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_send_task_events=True,
        # With remote control on, a restart of Redis crashes the consumer.
        worker_enable_remote_control=False,
    )
    return app


def _broker_settings(url: str) -> dict[str, object]:
    """Restate a redis-py URL for kombu, which refuses most of the options that one may have."""
    options = {"socket_timeout": TIMEOUT_SECONDS, "socket_connect_timeout": TIMEOUT_SECONDS}
    options |= parse_url(url)  # type: ignore[no-untyped-call]
    login = ":".join(quote(str(options.get(name, "")), "") for name in ("username", "password"))
    database = options.get("db", 0)
    if "path" in options:
        address = f"redis+socket://{login}@{quote(str(options['path']))}?virtual_host={database}"
    else:
        host = str(options.get("host", "localhost"))
        host = f"[{host}]" if ":" in host else host
        address = f"redis://{login}@{host}:{options.get('port', 6379)}/{database}"
    # Left to itself, kombu checks no certificate.
    tls: dict[str, object] = {"ssl_cert_reqs": ssl.CERT_REQUIRED}
    tls |= {name: value for name, value in options.items() if name.startswith("ssl_")}
    return {
        "broker_url": address,
        "broker_use_ssl": url.startswith("rediss://") and tls,
        "broker_transport_options": {k: v for k, v in options.items() if k in _TRANSPORT_OPTIONS},
    }


class Broker:
    """Sends Celery's messages. Safe to share between threads."""

    def __init__(self, settings: Settings) -> None:
        self._app = create_celery(settings)
        # Celery imports these on first use, which would hold up the first job by 0.15 s.
        _ = self._app.producer_pool, self._app.backend

    def wake(self, worker_id: str) -> None:
        """Tell a worker that there may be work for it."""
        self.send(worker_id, WAKE_TASK)

    def send(self, worker_id: str, task: str, *args: str, task_id: str | None = None) -> bool:
        """Send a worker a task. Returns whether Redis took the message."""
        queue: Any = inbox(worker_id)
        producer: Any
        with self._app.producer_pool.acquire(block=True) as producer:
            try:
                self._app.send_task(task, args, task_id=task_id, queue=queue, producer=producer)
            except (KombuError, RedisError) as error:
                log.warning("could not send %s: %s", task, error, extra={"worker": worker_id})
                # Its server may no longer be the primary, so the next message connects afresh.
                producer.connection.collect()
                producer.revive(producer.connection)
                return False
        return True

    def close(self) -> None:
        self._app.close()


class _ForgetfulDispatcher(EventDispatcher):
    """Drops the events that Redis does not take, where Celery's own keeps them without limit."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._outbound_buffer: deque[object] = deque(maxlen=0)


class _SentTask(NamedTuple):
    work: Callable[[], str]
    lost_at: float


class TaskRunner:
    """Runs a worker's work as Celery tasks, in a pool of threads that share its one engine."""

    def __init__(self, settings: Settings, worker_id: str, wake: Callable[[], None]) -> None:
        self._worker_id = worker_id
        self._broker = Broker(settings)
        self._sent: dict[str, _SentTask] = {}
        app: Any = create_celery(settings)
        # The pool looks tasks up in the default app.
        app.set_default()
        app.conf.task_queues = [inbox(worker_id)]
        app.events.dispatcher_cls = _ForgetfulDispatcher

        def wake_up() -> None:
            wake()

        def run(task: Any, job_id: str) -> str:
            return self._run_once(task.request.id)

        app.task(wake_up, name=WAKE_TASK, shared=False, send_events=False)
        for name in (JOB_TASK, PIECE_TASK):
            app.task(run, name=name, shared=False, bind=True, throws=(TaskFailed,))

        ready = Event()
        self._worker = app.WorkController(
            hostname=f"hibiki@{worker_id}",
            pool_cls="threads",
            concurrency=_MOST_THREADS,
            ready_callback=lambda _: ready.set(),
            without_gossip=True,
            without_mingle=True,
        )
        self._thread = Thread(target=self._worker.start, name="celery", daemon=True)
        self._thread.start()
        ready.wait(TIMEOUT_SECONDS)

    @property
    def stopped(self) -> bool:
        """Whether Celery met an error that it does not recover from."""
        return self._worker.blueprint.human_state() in ("closing", "terminating")

    def start(self, task: str, job_id: str, token: str, work: Callable[[], str]) -> None:
        """Have the pool call `work` once, as a task whose id starts with the job's."""
        task_id = f"{job_id}-{token}"
        self._sent[task_id] = _SentTask(work, time.monotonic() + LOST_AFTER_SECONDS)
        if not self._broker.send(self._worker_id, task, job_id, task_id=task_id):
            self._start_unannounced(task_id)

    def start_lost(self) -> None:
        """Start the tasks whose messages are overdue."""
        for task_id, sent in self._sent.copy().items():
            if time.monotonic() > sent.lost_at:
                log.warning("the message of task %s was lost: starting it anyway", task_id)
                self._start_unannounced(task_id)

    def sign_off(self) -> None:
        """Send the last events, before the process exits."""
        if dispatcher := self._worker.consumer.event_dispatcher:
            dispatcher.flush()
            dispatcher.send("worker-offline")

    def _start_unannounced(self, task_id: str) -> None:
        self._worker.pool.apply_async(self._run_once, [task_id], callback=lambda _: None)

    def _run_once(self, task_id: str) -> str:
        sent = self._sent.pop(task_id, None)
        return sent.work() if sent else "started already"
