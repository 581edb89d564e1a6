"""Carries the live sessions of this API process to the workers and back, through Redis."""

import asyncio
import math
import time
from contextlib import suppress
from itertools import count
from typing import Any

from pydantic import ValidationError
from redis import RedisError
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from hibiki_api.settings import ApiSettings
from hibiki_jobs.errors import JobsError, StoreUnavailable
from hibiki_jobs.live.messages import (
    HEARTBEAT_SECONDS,
    EndLeg,
    FromWorker,
    LegInput,
    LegLost,
    LegOutput,
    OpenLeg,
    ToWorker,
    channel_of,
    decode,
)
from hibiki_jobs.record import Options, new_id
from hibiki_jobs.routing import model_route
from hibiki_jobs.store.fleet import WorkerStatus
from hibiki_jobs.store.jobs import JobStore
from hibiki_jobs.store.watcher import raise_after_failover

type Outbox = asyncio.Queue[tuple[str, ToWorker]]


class Leg:
    """A session's stay on one worker, as the API sees it."""

    def __init__(self, worker: WorkerStatus, outbox: Outbox) -> None:
        self.id = new_id("leg")
        self.worker = worker
        self.inbox: asyncio.Queue[ToWorker | FromWorker] = asyncio.Queue()
        self.timed_out = False
        self._outbox = outbox
        self._numbers_out, self._numbers_in = count(), count()

    def send(self, kind: type[ToWorker], **fields: Any) -> None:
        message = kind(leg=self.id, number=next(self._numbers_out), **fields)
        self._outbox.put_nowait((channel_of(self.worker.id), message))

    async def receive(self, seconds: float) -> LegOutput | None:
        """The worker's next output, or `None` if the leg is lost."""
        try:
            async with asyncio.timeout(seconds):
                message = await self.inbox.get()
        except TimeoutError:
            self.timed_out = True
            return None
        in_order = message.number == next(self._numbers_in)
        return message if in_order and isinstance(message, LegOutput) else None


class Relay:
    """All legs share two connections: one listens, and one publishes."""

    def __init__(self, settings: ApiSettings, store: JobStore) -> None:
        self._settings = settings
        self._store = store
        self._channel = channel_of(new_id("api"))
        self._subscribed = asyncio.Event()
        self._outbox: Outbox = asyncio.Queue()
        self._legs: dict[str, Leg] = {}
        self._workers: dict[str, WorkerStatus] = {}
        self._listing = asyncio.Lock()
        self._listed_at = -math.inf
        # Workers that went quiet, and may be listed as ready until their lease runs out.
        self._unresponsive: set[str] = set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for work in (self._stay_connected(), self._send_heartbeats(), self._follow_workers()):
                tasks.create_task(work)

    async def open_leg(self, session_id: str, options: Options) -> Leg | None:
        """A leg on the least busy worker that takes it. Only a worker knows if it has room."""
        await self._list_workers()
        timeout = self._settings.live_timeout_seconds
        patience = timeout / 3
        try:
            await asyncio.wait_for(self._subscribed.wait(), patience)
        except TimeoutError:
            raise StoreUnavailable("Redis is unavailable: cannot subscribe") from None
        sampling = options.model_dump(include={"greedy", "seed", "temperature"})
        for worker in self._candidates(model_route(options)):
            leg = Leg(worker, self._outbox)
            self._legs[leg.id] = leg
            leg.send(
                OpenLeg,
                session=session_id,
                reply_channel=self._channel,
                timeout_seconds=2 * timeout,
                **sampling,
            )
            accepted = None
            try:
                accepted = await leg.receive(patience)
            finally:
                if not accepted:
                    self.close_leg(leg)
            if accepted:
                self._unresponsive.discard(worker.id)
                return leg
        return None

    def close_leg(self, leg: Leg) -> None:
        if self._legs.pop(leg.id, None):
            leg.send(EndLeg, how="abort")
            if leg.timed_out:
                self._unresponsive.add(leg.worker.id)

    def is_draining(self, leg: Leg) -> bool:
        return self._workers.get(leg.worker.id, leg.worker).state == "draining"

    def _candidates(self, route: str) -> list[WorkerStatus]:
        def burden(worker: WorkerStatus) -> tuple[bool, float, int]:
            share = worker.live_sessions / worker.max_live_sessions
            return worker.id in self._unresponsive, share, worker.jobs

        able = (w for w in self._workers.values() if w.max_live_sessions and route in w.routes)
        return sorted((worker for worker in able if worker.state == "ready"), key=burden)

    async def _list_workers(self) -> None:
        """Callers that arrive during a read share the next one, as when a worker has died."""
        asked_at = time.monotonic()
        async with self._listing:
            if self._listed_at < asked_at:
                began = time.monotonic()
                workers = await asyncio.to_thread(self._store.fleet.workers)
                self._workers, self._listed_at = {each.id: each for each in workers}, began
                self._unresponsive &= self._workers.keys()

    async def _follow_workers(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            with suppress(JobsError):
                if self._legs:
                    await self._list_workers()

    async def _send_heartbeats(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            for leg in self._legs.values():
                leg.send(LegInput)

    async def _stay_connected(self) -> None:
        timeout = self._settings.live_timeout_seconds
        while True:
            try:
                async with (
                    Redis.from_url(
                        self._settings.redis_url.get_secret_value(),
                        single_connection_client=True,
                        socket_timeout=timeout,
                        socket_connect_timeout=timeout,
                        retry=Retry(NoBackoff(), 0),
                    ) as redis,
                    asyncio.TaskGroup() as tasks,
                ):
                    tasks.create_task(self._listen(redis))
                    tasks.create_task(self._publish(redis))
                    tasks.create_task(raise_after_failover(redis, timeout))
            except* (RedisError, OSError, ValidationError):
                self._subscribed.clear()
                for leg_id in self._legs:
                    self._deliver(LegLost(leg=leg_id))
            await asyncio.sleep(HEARTBEAT_SECONDS)

    async def _listen(self, redis: Redis) -> None:
        async with redis.pubsub() as pubsub:
            await pubsub.subscribe(self._channel)
            pinged = False
            while True:
                received = await pubsub.get_message(timeout=self._settings.live_timeout_seconds)
                if pinged and not received:
                    raise ConnectionError("Redis did not answer a ping.")
                # A dead connection would otherwise just seem quiet.
                if pinged := not received:
                    await pubsub.ping()
                elif received["type"] == "message":
                    self._deliver(decode(received["data"]))
                self._subscribed.set()

    async def _publish(self, redis: Redis) -> None:
        while True:
            batch = [await self._outbox.get()]
            batch += [self._outbox.get_nowait() for _ in range(self._outbox.qsize())]
            pipeline = redis.pipeline(transaction=False)
            for channel, message in batch:
                pipeline.publish(channel, message.encode())
            for (_, message), listeners in zip(batch, await pipeline.execute(), strict=True):
                if not listeners:
                    self._deliver(LegLost(leg=message.leg))

    def _deliver(self, message: ToWorker | FromWorker) -> None:
        if leg := self._legs.get(message.leg):
            leg.inbox.put_nowait(message)
