"""Listens and publishes on Redis for a worker's live sessions."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from threading import Event, Thread
from typing import Any

from pydantic import ValidationError
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from hibiki_jobs.celery_app import TIMEOUT_SECONDS
from hibiki_jobs.live.messages import (
    HEARTBEAT_SECONDS,
    FromWorker,
    ToWorker,
    channel_of,
    decode,
)
from hibiki_jobs.settings import Settings
from hibiki_jobs.store.watcher import FAILS_ON_REPLICA

log = logging.getLogger(__name__)

_CHECK_SECONDS = 3


@dataclass(frozen=True)
class Arrival:
    message: ToWorker | FromWorker
    at: float


class RedisLink:
    def __init__(
        self, worker_id: str, settings: Settings, on_message: Callable[[Arrival], None]
    ) -> None:
        self._channel = channel_of(worker_id)
        self._on_message = on_message
        self._tried = Event()
        self._connect = partial(
            Redis.from_url,
            settings.redis_url.get_secret_value(),
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 0),
        )
        self._publisher = self._connect()

    def start(self) -> None:
        """Returns once Redis has answered either way, so that the worker is heard when listed."""
        Thread(target=self._stay_subscribed, name="live-listener", daemon=True).start()
        self._tried.wait()

    def publish(self, messages: Sequence[tuple[str, FromWorker]]) -> set[str]:
        """Sends each message to its channel. Returns the legs for which nobody was listening."""
        redis = self._publisher  # held, since a client that is dropped closes its connections
        pipeline = redis.pipeline(transaction=False)
        for channel, message in messages:
            pipeline.publish(channel, message.encode())
        try:
            listeners = pipeline.execute()
        except RedisError:
            listeners = [0] * len(messages)
        return {m.leg for (_, m), heard in zip(messages, listeners, strict=True) if not heard}

    def _stay_subscribed(self) -> None:
        while True:
            try:
                self._listen()
            except (RedisError, ValidationError) as error:
                log.debug("listening for live sessions again: %s", type(error).__name__)
            self._tried.set()
            time.sleep(HEARTBEAT_SECONDS)

    def _listen(self) -> None:
        """Raises if the connection is dead, or leads to a replica: both would just seem quiet."""
        # New clients each time: a connection made during a failover may lead to the old primary.
        with self._connect(single_connection_client=True) as redis, redis.pubsub() as pubsub:
            self._publisher = self._connect()
            pubsub.subscribe(self._channel)
            while received := pubsub.get_message(timeout=TIMEOUT_SECONDS):
                self._tried.set()
                redis.eval(FAILS_ON_REPLICA, 0)
                self._pass_on(received)
                next_check = time.monotonic() + _CHECK_SECONDS
                while (seconds := next_check - time.monotonic()) > 0:
                    self._pass_on(pubsub.get_message(timeout=seconds))
                pubsub.ping()
        raise RedisError("Redis did not answer a ping.")

    def _pass_on(self, received: dict[str, Any] | None) -> None:
        if received and received["type"] == "message":
            self._on_message(Arrival(decode(received["data"]), time.monotonic()))
