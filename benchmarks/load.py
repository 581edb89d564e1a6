"""What one API process and Redis carry, and how soon the service reacts.

python -m benchmarks.load [rates] [depth] [big_upload] [reactions]
"""

import asyncio
import struct
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil

from benchmarks.service_rig import milliseconds, running_cluster, timed
from hibiki_api.auth.keys import LOCAL_APP
from hibiki_jobs.store.jobs import JobStore
from tests.cluster import Cluster
from tests.faults.launcher import HELD
from tests.jobs.helpers import register, submit
from tests.servers import CLIPS, wait_for

CONNECTIONS = 32
SECONDS = 10
SAMPLES = 500


def wire(request: httpx.Request) -> bytes:
    head = [f"{request.method} {request.url.path} HTTP/1.1"]
    head += [f"{name}: {value}" for name, value in request.headers.items()]
    return "\r\n".join([*head, "", ""]).encode() + request.read()


async def rate(port: int, request: bytes, status: bytes, seconds: float = SECONDS) -> float:
    """Count answers a second, over raw sockets: an HTTP library would cost more than the API."""
    deadline = time.monotonic() + seconds

    async def repeat() -> int:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        count = 0
        while time.monotonic() < deadline:
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            assert head.split()[1] == status, body
            count += 1
        writer.close()
        return count

    counts = await asyncio.gather(*(repeat() for _ in range(CONNECTIONS)))
    return sum(counts) / (time.monotonic() - deadline + seconds)


def rates(cluster: Cluster) -> None:
    api = psutil.Process(cluster.start_api().popen.pid)
    worker = cluster.start_worker()
    done = cluster.wait(cluster.submit(), "succeeded")["id"]
    worker.kill()
    build, clip = cluster.http.build_request, (CLIPS / "es.flac").read_bytes()
    for name, request, status in (
        ("polls of a queued job", build("GET", f"/v1/jobs/{cluster.submit()}"), b"200"),
        ("polls of a finished job", build("GET", f"/v1/jobs/{done}"), b"200"),
        (f"uploads of {len(clip)} bytes", build("POST", "/v1/jobs", files={"file": clip}), b"202"),
    ):
        api.cpu_percent()
        per_second = asyncio.run(rate(cluster.port, wire(request), status))
        print(f"{name}: {per_second:.0f} a second, on {api.cpu_percent():.0f}% of a core")


def fill(store: JobStore, count: int) -> None:
    for number in range(store.stats().queued.jobs, count):
        submit(store, LOCAL_APP, source_lang=("fr", "es", None)[number % 3], priority=number % 5)


def depth(cluster: Cluster) -> None:
    cluster.start_api()
    store, redis = cluster.store, cluster.redis.client
    empty = redis.info("memory")["used_memory"]
    for count in (100, 100_000):
        redis.config_set("appendfsync", "no")
        fill(store, count)
        redis.config_set("appendfsync", "always")
        wait_for(lambda: not redis.info("persistence")["aof_rewrite_in_progress"])
        last, worker = store.page(LOCAL_APP, limit=1).jobs[0], register(store)

        def claim(worker=worker) -> float:
            seconds = timed(lambda: store.fleet.claim(worker.id))
            assert store.stats().processing == 1
            store.fleet.renew(worker)  # Hands it back.
            return seconds

        def get(path: str) -> list[float]:
            return [
                timed(lambda: cluster.http.get(path).raise_for_status()) for _ in range(SAMPLES)
            ]

        print(
            f"{count} queued jobs, in {(redis.info('memory')['used_memory'] - empty) / 1e6:.0f} MB"
        )
        print("  poll:", milliseconds(get(f"/v1/jobs/{last.id}")))
        print(
            "  list 20:", milliseconds(get(f"/v1/jobs?status=queued&limit=20&cursor={count // 2}"))
        )
        print("  claim:", milliseconds([claim() for _ in range(SAMPLES)]))
        store.fleet.leave(worker.id)


def big_upload(cluster: Cluster) -> None:
    api = psutil.Process(cluster.start_api().popen.pid)
    job, size = cluster.submit(), 1 << 30
    with (path := cluster.folder / "big.wav").open("wb") as file:
        pcm_format = struct.pack("<IHHIIHH", 16, 1, 2, 48_000, 192_000, 4, 16)
        file.write(b"RIFF" + struct.pack("<I", size + 36) + b"WAVEfmt " + pcm_format)
        file.write(b"data" + struct.pack("<I", size))
        file.truncate(44 + size)

    before, peak, polls, started = api.memory_info().rss, 0, [], time.monotonic()
    with ThreadPoolExecutor() as pool:
        upload = pool.submit(cluster.submit, path)
        while not upload.done():
            polls.append(timed(lambda: cluster.job(job)))
            peak = max(peak, api.memory_info().rss)
            time.sleep(0.02)
        upload.result()
    seconds = time.monotonic() - started
    print(
        f"a 1 GiB upload took {seconds:.0f} s and added {(peak - before) / 1e6:.0f} MB to the API"
    )
    print("  polls meanwhile:", milliseconds(polls))


def reactions(cluster: Cluster) -> None:
    cluster.start_api()
    worker = cluster.start_worker("digits")
    waits = []
    for _ in range(10):
        job = cluster.submit("long")
        wait_for(lambda: worker.metric("hibiki_engine_rows") == 1)
        cluster.http.post(f"/v1/jobs/{job}/cancel")
        waits.append(timed(lambda: wait_for(lambda: worker.metric("hibiki_engine_rows") == 0)))
    print(f"a canceled job's row was free within {max(waits):.2f} s (slowest of {len(waits)})")
    worker.popen.terminate()
    worker.wait()

    doomed = cluster.start_worker()
    cluster.wait(job := cluster.submit(temperature=HELD), "processing")
    cluster.wait_for_state(cluster.start_worker())
    doomed.kill()
    seconds = timed(lambda: cluster.wait(job, "processing", attempts=2))
    print(f"a killed worker's job was with another after {seconds:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rates, depth, big_upload, reactions)}
    for name in sys.argv[1:] or parts:
        with running_cluster() as cluster:
            parts[name](cluster)
