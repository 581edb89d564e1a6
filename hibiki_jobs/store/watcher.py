"""Wakes coroutines when a job changes, over one Redis connection for the whole process."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from redis import RedisError
from redis.asyncio import Redis
from redis.asyncio.client import PubSub

from hibiki_jobs.celery_app import TIMEOUT_SECONDS
from hibiki_jobs.settings import Settings

CHANNEL_PREFIX = "hibiki:changed:"
# Watch this in place of a job id to hear when a job with a webhook ends.
WEBHOOKS = "webhooks"
RECONNECT_SECONDS = 0.5
# A replica refuses any script that is not marked `no-writes`.
FAILS_ON_REPLICA = "#!lua flags=allow-oom\nreturn 0"


async def raise_after_failover(redis: Redis, seconds: float) -> None:
    """Check every few seconds that the server is still the primary, which no subscriber is told.

    `redis` must be a `single_connection_client`. The connection that it checks is then its oldest,
    and cannot lead to a new primary while a subscription still leads to the old one.
    """
    while True:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            await redis.eval(FAILS_ON_REPLICA, 0)
        await asyncio.sleep(seconds)


class Watcher:
    """Sets an event when a job changes.

    Clear the event, read the job, then wait for the event: no change is missed. The event is also
    set when a subscription starts and when Redis is lost, since changes around those moments are
    not announced.
    """

    def __init__(self, settings: Settings) -> None:
        self._url = settings.redis_url.get_secret_value()
        self._check_seconds = settings.renewal_seconds
        self._events: dict[str, set[asyncio.Event]] = {}
        self._channels_changed = asyncio.Event()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._stay_connected())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    @contextmanager
    def watch(self, job_id: str) -> Iterator[asyncio.Event]:
        channel, event = CHANNEL_PREFIX + job_id, asyncio.Event()
        self._events.setdefault(channel, set()).add(event)
        self._channels_changed.set()
        try:
            yield event
        finally:
            self._events[channel].remove(event)
            if not self._events[channel]:
                del self._events[channel]
                self._channels_changed.set()

    async def _stay_connected(self) -> None:
        while True:
            try:
                async with (
                    Redis.from_url(
                        self._url,
                        single_connection_client=True,
                        decode_responses=True,
                        socket_timeout=None,
                    ) as redis,
                    redis.pubsub() as pubsub,
                    asyncio.TaskGroup() as tasks,
                ):
                    # `listen` returns when nothing is subscribed, so this channel always is.
                    await pubsub.subscribe(CHANNEL_PREFIX)
                    tasks.create_task(self._subscribe(pubsub))
                    tasks.create_task(self._listen(pubsub))
                    tasks.create_task(raise_after_failover(redis, self._check_seconds))
            except* (RedisError, OSError):
                for channel in self._events:
                    self._wake(channel)
            await asyncio.sleep(RECONNECT_SECONDS)

    async def _subscribe(self, pubsub: PubSub) -> None:
        subscribed: set[str] = set()
        while True:
            self._channels_changed.clear()
            wanted = set(self._events)
            if added := wanted - subscribed:
                await pubsub.subscribe(*added)
            if dropped := subscribed - wanted:
                await pubsub.unsubscribe(*dropped)
            subscribed = wanted
            await self._channels_changed.wait()

    async def _listen(self, pubsub: PubSub) -> None:
        async for message in pubsub.listen():
            self._wake(message["channel"])

    def _wake(self, channel: str) -> None:
        for event in self._events.get(channel, ()):
            event.set()
