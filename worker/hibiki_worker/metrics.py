"""The worker's Prometheus metrics. No label names a job or an app."""

import socket
from collections.abc import Callable, Iterator, Mapping
from ipaddress import ip_address
from urllib.parse import urlsplit

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
    disable_created_metrics,
    start_http_server,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from hibiki_infer.engine.messages import EngineStatus
from hibiki_infer.result import Translation
from hibiki_jobs.store.fleet import WorkerInfo
from hibiki_worker.settings import WorkerSettings

STAGES = (
    "queue_wait",
    "download",
    "audio_decode",
    "mimi_encode",
    "generation",
    "mimi_decode",
    "upload",
)
JOB_BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 150, 300, 900, 3600, 14400)
STEP_BUCKETS = (0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.12, 0.16, 0.25, 0.5, 1, 2.5, 10)
ROW_BUCKETS = (1, 2, 4, 8, 16, 24, 32, 64, 128, 256, 512)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def histogram(name: str, text: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
            return Histogram(name, text, labels, "hibiki", registry=registry, buckets=buckets)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(name, text, labels, "hibiki", registry=registry)

        self.stage = histogram("stage_seconds", "A job's time by stage.", JOB_BUCKETS, "stage")
        self.job = histogram("job_seconds", "A job's time from claim to result.", JOB_BUCKETS)
        self.step = histogram("step_seconds", "The time of one step of the batch.", STEP_BUCKETS)
        self.rows = histogram("batch_rows", "The rows in one step.", ROW_BUCKETS)
        self.audio_in = counter("audio_in_seconds", "Source audio translated.")
        self.audio_out = counter("audio_out_seconds", "English audio made.")
        self.outcomes = counter("job_outcomes", "Attempts, by how they ended.", "outcome", "code")
        self.retries = counter("piece_retries", "Pieces sampled again after a runaway.")
        self.runaways = counter("piece_runaways", "Pieces that looped or did not end.")
        self.shared_pieces = counter("shared_pieces", "Pieces translated for a shared job.")
        self.load_time = Gauge(
            "hibiki_model_load_seconds", "The time to load and warm the model.", registry=registry
        )
        # A series must exist at 0 for `rate` to see its first increase.
        self.outcomes.labels("succeeded", "ok")
        for stage in STAGES:
            self.stage.labels(stage)

    def on_step(self, rows: int, seconds: float) -> None:
        self.step.observe(seconds)
        self.rows.observe(rows)

    def on_translation(self, result: Translation, seconds: Mapping[str, float]) -> None:
        for stage in STAGES:
            self.stage.labels(stage).observe(seconds.get(stage, 0))
        self.job.observe(seconds["total"])
        self.audio_in.inc(result.source_duration)
        self.audio_out.inc(result.duration)
        self.retries.inc(result.retries)
        self.runaways.inc(result.runaways)

    def watch(self, read: Callable[[], tuple[WorkerInfo, EngineStatus, int]]) -> None:
        """Export what `read` says of the worker, its engine and its job count at each scrape."""
        worker = read()[0]
        identity = worker.model_dump(include={"model", "precision", "device", "version"})
        Info("hibiki_model", "What this worker runs.", registry=self.registry).info(identity)
        self.registry.register(_Present(read))

    def serve(self, settings: WorkerSettings) -> str:
        """Start the HTTP server, and return the address at which Prometheus can find it."""
        host, port = settings.metrics_host, settings.metrics_port
        try:
            server, _ = start_http_server(port, host, self.registry)
        except OSError as error:
            raise OSError(f"Cannot serve metrics on {host}:{port}: {error.strerror}") from error
        if settings.metrics_address:
            return settings.metrics_address
        host = server.socket.getsockname()[0]
        if ip_address(host).is_unspecified:
            host = _own_address(settings)
        return f"[{host}]:{server.server_port}" if ":" in host else f"{host}:{server.server_port}"


class _Present(Collector):
    def __init__(self, read: Callable[[], tuple[WorkerInfo, EngineStatus, int]]) -> None:
        self._read = read

    def collect(self) -> Iterator[GaugeMetricFamily]:
        worker, engine, jobs = self._read()
        for name, text, value in (
            ("worker_healthy", "0 while a fault keeps it from taking jobs.", not worker.problem),
            ("worker_jobs", "The jobs that it holds.", jobs),
            ("worker_max_jobs", "The jobs that it may hold.", worker.max_jobs),
            ("worker_speed_ratio", "Audio seconds translated in a busy second.", worker.speed or 0),
            ("engine_rows", "The rows in the batch now.", engine.rows),
            ("engine_max_rows", "The rows that the batch may hold.", engine.max_rows),
            ("last_step_timestamp_seconds", "When the last step ended.", engine.last_step_at or 0),
        ):
            yield GaugeMetricFamily(f"hibiki_{name}", text, value)
        memory = GaugeMetricFamily("hibiki_mlx_memory_bytes", "MLX's memory.", labels=["kind"])
        memory.add_metric(["active"], engine.active_memory_bytes)
        memory.add_metric(["cached"], engine.cached_memory_bytes)
        memory.add_metric(["peak"], engine.peak_memory_bytes)
        yield memory


def _own_address(settings: WorkerSettings) -> str:
    """This machine's address on the network that leads to Redis, where Prometheus runs too."""
    redis = urlsplit(settings.redis_url.get_secret_value())
    family, kind, _, _, address = socket.getaddrinfo(
        redis.hostname or "127.0.0.1", redis.port or 6379, type=socket.SOCK_DGRAM
    )[0]
    with socket.socket(family, kind) as probe:
        probe.connect(address)  # Picks the route, and sends nothing.
        return str(probe.getsockname()[0])
