"""What uploads, and viewers of a long translation, cost the API, beside the last release.

python -m benchmarks.against_release [uploads] [viewers]
"""

import asyncio
import os
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import psutil

from benchmarks.load import rate, wire
from benchmarks.service_rig import running_cluster, timed
from hibiki_api.settings import ApiSettings
from tests.api.harness import KEYS, HandWorker, bearer
from tests.cluster import Cluster
from tests.released import COMMIT, unpack_release
from tests.servers import CLIPS, HIBIKI, Process

# The first ones start threads and the helpers that look at files.
WARM_UP_ROUNDS = 2
UPLOAD_ROUNDS = 9
UPLOAD_SECONDS = 4
WORDS = 90_000


@dataclass
class Contender:
    """An API process with its own Redis and Garage."""

    name: str
    cluster: Cluster
    process: psutil.Process


@contextmanager
def contender(name: str) -> Iterator[Contender]:
    with running_cluster() as cluster:
        command, env = [HIBIKI], {}
        if name == COMMIT:
            release = unpack_release(cluster.folder / "release")
            command, env = release.command, release.env
        cluster.configure(**KEYS)
        command = [*command, "api", "--port", cluster.port]
        cluster.processes.append(
            api := Process(command, cluster.folder / "api.log", cluster.env | env)
        )
        cluster.http.headers.update(bearer("alice"))
        cluster.wait_until_up()
        yield Contender(name, cluster, psutil.Process(api.popen.pid))


def uploads(*contenders: Contender) -> None:
    """Counts small uploads a second, in alternating rounds so that both meet the same machine."""
    clip = (CLIPS / "es.flac").read_bytes()
    rates = {each.name: [] for each in contenders}
    for _ in range(WARM_UP_ROUNDS + UPLOAD_ROUNDS):
        for each in contenders:
            request = wire(
                each.cluster.http.build_request("POST", "/v1/jobs", files={"file": clip})
            )
            rates[each.name].append(
                asyncio.run(rate(each.cluster.port, request, b"202", UPLOAD_SECONDS))
            )
    for name, measured in rates.items():
        rounds = measured[WARM_UP_ROUNDS:]
        spread = f"{min(rounds):.0f} to {max(rounds):.0f}"
        print(f"{name}: {statistics.median(rounds):.0f} uploads a second ({spread})")


def viewers(*contenders: Contender) -> None:
    for each in contenders:
        cluster = each.cluster
        job = cluster.submit()
        with patch.dict(os.environ, cluster.env):
            HandWorker(ApiSettings()).translate(" ".join(["interpreter"] * WORDS))
        other = cluster.submit()
        for count, path in ((16, "transcript?format=vtt"), (10, "events")):
            url = f"/v1/jobs/{job}/{path}"
            memory, poll, seconds = _crowd(each, count, url, other)
            print(
                f"{each.name}: {count} at once on {path} took {seconds:.1f} s, with the API at "
                f"{memory / 1e6:.0f} MB; the slowest poll meanwhile took {poll:.2f} s"
            )


def _crowd(each: Contender, count: int, url: str, polled_job: str) -> tuple[int, float, float]:
    """The API's peak memory, the slowest poll, and the time for `count` downloads at once."""
    memory, slowest, started = 0, 0.0, time.monotonic()
    with ThreadPoolExecutor(count) as pool:
        downloads = [pool.submit(each.cluster.http.get, url) for _ in range(count)]
        while not all(download.done() for download in downloads):
            slowest = max(slowest, timed(lambda: each.cluster.job(polled_job)))
            memory = max(memory, each.process.memory_info().rss)
            time.sleep(0.02)
    assert all(download.result().text.count("interpreter") >= WORDS for download in downloads)
    return memory, slowest, time.monotonic() - started


if __name__ == "__main__":
    parts = {part.__name__: part for part in (uploads, viewers)}
    for name in sys.argv[1:] or parts:
        with ExitStack() as stack:
            parts[name](*(stack.enter_context(contender(each)) for each in (COMMIT, "now")))
