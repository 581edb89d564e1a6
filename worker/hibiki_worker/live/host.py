"""Serves the live sessions that API processes send to this worker, all on one thread."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread

from prometheus_client import CollectorRegistry

from hibiki_infer.live.session import LiveSession
from hibiki_infer.translator import Translator
from hibiki_jobs.live.messages import (
    HEARTBEAT_SECONDS,
    EndLeg,
    FromWorker,
    LegInput,
    LegLost,
    OpenLeg,
)
from hibiki_worker.live.leg import HostedLeg
from hibiki_worker.live.link import Arrival, RedisLink
from hibiki_worker.live.metrics import LiveMetrics
from hibiki_worker.settings import WorkerSettings

log = logging.getLogger(__name__)


class LiveHost:
    """The worker's loop sets `accepting`, and is told by `on_change` when sessions come and go."""

    def __init__(
        self,
        worker_id: str,
        settings: WorkerSettings,
        translator: Translator,
        registry: CollectorRegistry,
        on_change: Callable[[], None],
    ) -> None:
        self.accepting = False
        self._settings = settings
        self._translator = translator
        self._metrics = LiveMetrics(registry, lambda: self.sessions, lambda: self.capacity)
        self._on_change = on_change
        self._events: SimpleQueue[Arrival | LiveSession] = SimpleQueue()
        self._link = RedisLink(worker_id, settings, self._events.put)
        self._legs: dict[str, HostedLeg] = {}
        self._legs_by_session: dict[LiveSession, HostedLeg] = {}
        self._outbox: list[tuple[str, FromWorker]] = []

    @property
    def sessions(self) -> int:
        return len(self._legs)

    @property
    def capacity(self) -> int:
        most = self._settings.max_live_sessions
        return self._translator.status().live_capacity if most is None else most

    def report(self) -> dict[str, object]:
        """Its fields of `WorkerInfo`."""
        return {
            "live_sessions": self.sessions,
            "max_live_sessions": self.capacity,
            "live_delay": self._metrics.recent_delay if self._legs else None,
        }

    def start(self) -> None:
        self._link.start()
        Thread(target=self._serve, name="live", daemon=True).start()

    def _serve(self) -> None:
        next_round = 0.0
        while True:
            with suppress(Empty):
                self._handle(
                    self._events.get(timeout=HEARTBEAT_SECONDS / 2 if self._legs else None)
                )
                # What has piled up meanwhile shares one trip to Redis.
                for _ in range(self._events.qsize()):
                    self._handle(self._events.get())
            if time.monotonic() >= next_round:
                next_round = time.monotonic() + HEARTBEAT_SECONDS / 2
                self._go_round()
            self._send()

    def _handle(self, event: Arrival | LiveSession) -> None:
        if isinstance(event, LiveSession):
            if leg := self._legs_by_session.get(event):
                self._tend(leg)
        elif isinstance(event.message, OpenLeg):
            self._open(event.message)
        elif isinstance(event.message, LegInput | EndLeg) and event.message.leg in self._legs:
            self._tend(self._legs[event.message.leg], (event.message, event.at))

    def _open(self, opening: OpenLeg) -> None:
        if not self.accepting or self.sessions >= self.capacity:
            self._outbox.append((opening.reply_channel, LegLost(leg=opening.leg)))
            return
        session = self._translator.live(
            greedy=self._settings.is_greedy(opening.greedy, opening.temperature),
            seed=opening.seed,
            temperature=opening.temperature,
            on_ready=self._events.put,
        )
        leg = HostedLeg(opening, session, self._metrics.observe_delay)
        self._legs[opening.leg] = self._legs_by_session[session] = leg
        log.info("took a live session", extra={"session": opening.session})
        self._on_change()
        self._tend(leg)

    def _tend(self, leg: HostedLeg, arrival: tuple[LegInput | EndLeg, float] | None = None) -> None:
        """Gives a leg its message, or else collects its output. One that fails ends alone."""
        try:
            if arrival:
                if not leg.receive(*arrival):
                    self._drop(leg, "abandoned")
            elif output := leg.output():
                self._outbox.append((leg.opening.reply_channel, output))
                if output.last:
                    # A draining worker exits as soon as it has no session.
                    self._send()
                    self._drop(leg, "finished")
        except Exception:
            log.exception("a live session failed", extra={"session": leg.opening.session})
            self._drop(leg, "failed")

    def _go_round(self) -> None:
        """Sends the heartbeats, and drops the legs whose API process has gone quiet."""
        for leg in list(self._legs.values()):
            if time.monotonic() - leg.heard_at > leg.opening.timeout_seconds:
                self._drop(leg, "abandoned")
            else:
                self._tend(leg)

    def _drop(self, leg: HostedLeg, outcome: str) -> None:
        if self._legs.pop(leg.opening.leg, None) is None:
            return
        del self._legs_by_session[leg.session]
        leg.session.close()
        if outcome != "finished":
            self._outbox.append((leg.opening.reply_channel, LegLost(leg=leg.opening.leg)))
        self._metrics.outcomes.labels(outcome).inc()
        log.info("live session %s", outcome, extra={"session": leg.opening.session})
        self._on_change()

    def _send(self) -> None:
        messages, self._outbox = self._outbox, []
        for leg_id in self._link.publish(messages):
            if leg := self._legs.get(leg_id):
                self._drop(leg, "abandoned")
