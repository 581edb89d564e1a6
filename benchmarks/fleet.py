"""What a fully busy fleet costs Redis and the API, with real workers whose engine is a clock.

python -m benchmarks.fleet [--workers 8] [--speed 30] [--job-seconds 300] [--seconds 40]
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial

import psutil

from benchmarks.clock_rig import PIECE_SECONDS, SPEED, start_clock_workers, write_talk
from benchmarks.service_rig import running_cluster
from tests.cluster import Cluster
from tests.servers import Process

# A worker's default, with a Mac's rows.
JOBS = 40
CALLS = 40


def cpu_seconds(process: Process) -> float:
    return sum(psutil.Process(process.popen.pid).cpu_times()[:2])


def counters(cluster: Cluster) -> tuple[float, float, float]:
    written = psutil.Process(cluster.redis.popen.pid).io_counters().write_bytes
    return cpu_seconds(cluster.redis), written, cluster.redis.client.info()["total_net_input_bytes"]


def watch_redis(cluster: Cluster, workers: int, seconds: float) -> None:
    before = counters(cluster)
    time.sleep(seconds)
    cpu, disk, network = (
        (b - a) / seconds / workers for a, b in zip(before, counters(cluster), strict=True)
    )
    print(
        f"Redis, for each worker: {cpu:.2%} of a core, {disk / 1e3:.0f} kB/s to disk, "
        f"{network / 1e3:.0f} kB/s received; load {os.getloadavg()[0]:.1f}"
    )


def cost(call: Callable[[], object], process: Process) -> str:
    call()
    before = cpu_seconds(process)
    for _ in range(CALLS):
        call()
    return f"{1000 * (cpu_seconds(process) - before) / CALLS:.1f} ms"


def watch_api(cluster: Cluster, api: Process) -> None:
    queue = cluster.http.get("/v1/workers").json()["queue"]
    print(
        f"The API sees {queue['processing']} jobs running at {queue['speed']:.0f}x real time, "
        f"and {queue['queued']} queued. Its CPU time a call:"
    )
    for path in ("/v1/workers", "/v1/prometheus/targets", "/metrics"):
        print(f"  GET {path}:", cost(partial(cluster.http.get, path), api))
    print("  POST /v1/jobs:", cost(cluster.submit, api))


def measure(cluster: Cluster, workers: int, speed: float, job_seconds: float, seconds: float):
    cluster.configure(storage_url=(cluster.folder / "storage").as_uri())
    api, recording = cluster.start_api(), write_talk(cluster.folder / "talk.flac", job_seconds)
    print(f"{workers} workers at {speed:g}x, on {job_seconds:g} s jobs")
    # Until the first pieces end, no piece is stored and no job is handed in.
    lead_seconds = min(job_seconds, PIECE_SECONDS / 2)
    finishing = workers * speed / job_seconds * 2 * (lead_seconds + seconds)
    for _ in range(round(workers * JOBS * 1.1 + finishing)):
        cluster.submit(recording)

    start_clock_workers(cluster, workers, speed)
    time.sleep(lead_seconds)
    watch_redis(cluster, workers, seconds)
    watch_api(cluster, api)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--speed", type=float, default=SPEED, help="a worker's, in times real time")
    parser.add_argument("--job-seconds", type=float, default=300)
    parser.add_argument("--seconds", type=float, default=40)
    options = parser.parse_args()
    with running_cluster() as cluster:
        measure(cluster, **vars(options))
