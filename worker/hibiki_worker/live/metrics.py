"""What the worker tells Prometheus, and the fleet's list, about its live sessions."""

from collections import deque
from collections.abc import Callable
from statistics import median

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

_DELAY_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.5, 1, 2.5, 5, 10)
_RECENT_DELAYS = 100


class LiveMetrics:
    def __init__(
        self, registry: CollectorRegistry, sessions: Callable[[], int], capacity: Callable[[], int]
    ) -> None:
        self._recent: deque[float] = deque(maxlen=_RECENT_DELAYS)
        self._delay = Histogram(
            "hibiki_live_delay_seconds",
            "From a live frame's arrival at the worker until its English leaves.",
            registry=registry,
            buckets=_DELAY_BUCKETS,
        )
        self.outcomes = Counter(
            "hibiki_live_outcomes",
            "Live sessions that left this worker, by how.",
            ["outcome"],
            registry=registry,
        )
        for outcome in ("finished", "abandoned", "failed"):
            self.outcomes.labels(outcome)
        for name, meaning, read in (
            ("hibiki_worker_live_sessions", "The live sessions that it serves.", sessions),
            ("hibiki_worker_max_live_sessions", "The live sessions that it offers.", capacity),
        ):
            Gauge(name, meaning, registry=registry).set_function(read)

    @property
    def recent_delay(self) -> float | None:
        recent = self._recent.copy()
        return round(median(recent), 3) if recent else None

    def observe_delay(self, seconds: float) -> None:
        self._delay.observe(seconds)
        self._recent.append(seconds)
