"""What the service's benchmarks share: a throwaway cluster on loopback, and a way to report."""

import os
import platform
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.cluster import Cluster
from tests.servers import RedisServer, S3Server


@contextmanager
def running_cluster() -> Iterator[Cluster]:
    load = os.getloadavg()[0]
    print(f"{platform.platform()}, {os.cpu_count()} cores, load {load:.1f}", flush=True)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback((redis := RedisServer(folder / "redis")).kill)
        stack.callback((s3 := S3Server(folder / "s3")).kill)
        stack.callback((cluster := Cluster(folder, redis, s3)).close)
        yield cluster


def timed(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def milliseconds(seconds: Sequence[float]) -> str:
    tail = statistics.quantiles(seconds, n=20, method="inclusive")[-1]
    return f"median {statistics.median(seconds) * 1e3:.2f} ms, 95th percentile {tail * 1e3:.2f} ms"
