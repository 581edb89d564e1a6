"""What the service adds to the library: the wait for an idle worker, and lost throughput.

python -m benchmarks.service_overhead [--rounds 3] [--clips 40]
"""

import argparse
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice

# The same for the library here as for the worker, and set before NumPy loads.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import soundfile

from benchmarks.service_rig import milliseconds, running_cluster, timed
from hibiki_infer import Translator
from tests.cluster import TRANSLATIONS, Cluster
from tests.servers import CLIPS

IDLE_STARTS = 20


def finish(cluster: Cluster, job_id: str) -> dict:
    while True:
        job = cluster.http.get(f"/v1/jobs/{job_id}", headers={"Prefer": "wait=60"}).json()
        if job["completed_at"]:
            return job


def idle_start(cluster: Cluster) -> tuple[float, float]:
    """Time a job from its record's creation to the claim, and on to the end of the download."""
    time.sleep(0.2)
    seconds = finish(cluster, cluster.submit("es"))["metrics"]
    return seconds["queue_wait"], seconds["queue_wait"] + seconds["download"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--clips", type=int, default=40)
    args = parser.parse_args()
    clips = list(islice(cycle(TRANSLATIONS), args.clips))
    audio_seconds = sum(soundfile.info(CLIPS / f"{clip}.flac").duration for clip in clips)

    with (
        running_cluster() as cluster,
        Translator.from_pretrained("digits") as translator,
        ThreadPoolExecutor(args.clips) as pool,
    ):
        cluster.start_api()
        cluster.wait_for_state(cluster.start_worker("digits"))
        claimed, downloaded = zip(*(idle_start(cluster) for _ in range(IDLE_STARTS)), strict=True)
        print("accepted to claimed:", milliseconds(claimed))
        print("accepted to downloaded:", milliseconds(downloaded))

        def through_library(clip: str) -> None:
            result = translator.translate(CLIPS / f"{clip}.flac", greedy=True)
            assert result.text == TRANSLATIONS[clip]

        def through_service(clip: str) -> None:
            job = finish(cluster, cluster.submit(clip, greedy=True))
            assert job["output"]["text"] == TRANSLATIONS[clip]
            cluster.http.get(f"/v1/jobs/{job['id']}/audio").raise_for_status()

        def speed(translate) -> float:
            return audio_seconds / timed(lambda: list(pool.map(translate, clips)))

        shares = []
        for _ in range(args.rounds):
            library, service = speed(through_library), speed(through_service)
            shares.append(service / library)
            print(f"library {library:.2f}x real time, service {service:.2f}x", flush=True)
        print(f"the service has {statistics.median(shares):.0%} of the library's throughput")


if __name__ == "__main__":
    main()
