"""The storage and Redis memory that an hour of audio takes until its jobs expire.

python -m benchmarks.fleet_bytes
"""

from collections import Counter
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.service_rig import running_cluster
from tests.cluster import Cluster
from tests.servers import CLIPS, wait_for

# Repeats of the clip in a recording, and how many such recordings to send.
SHAPES = ((2, 4), (12, 1))


def redis_bytes(cluster: Cluster) -> int:
    """Measure Redis's memory, less the live words, which go a minute after their job ends."""
    redis = cluster.redis.client
    lasting = (key for key in redis.scan_iter("hibiki:*") if redis.ttl(key) < 0)
    return sum(redis.memory_usage(key, samples=0) or 0 for key in lasting)


def measure(cluster: Cluster, recording: Path, count: int) -> None:
    bucket = cluster.storage_url.split("/")[2]
    earlier, before = cluster.objects(), redis_bytes(cluster)
    jobs = [cluster.wait(cluster.submit(recording), "succeeded") for _ in range(count)]
    wait_for(lambda: not cluster.objects("pieces/"))

    stored: Counter[str] = Counter()
    for key in cluster.objects() - earlier:
        size = cluster.s3.client.head_object(Bucket=bucket, Key=f"hibiki/{key}")["ContentLength"]
        stored[key.partition(".")[2] or "input"] += size
    seconds = jobs[0]["input"]["duration"]
    hours, in_redis = count * seconds / 3600, redis_bytes(cluster) - before
    longer = sum(job["output"]["duration"] for job in jobs) / (count * seconds)
    print(f"{count} recordings of {seconds:.0f} s, whose English is {longer:.2f} times as long")
    print("  storage, MB an hour:", {kind: round(n / hours / 1e6, 1) for kind, n in stored.items()})
    print(f"  Redis: {in_redis / count:.0f} bytes a job, {in_redis / hours / 1e6:.2f} MB an hour")


if __name__ == "__main__":
    samples, rate = soundfile.read(CLIPS / "long.flac")
    with running_cluster() as cluster:
        cluster.start_api()
        cluster.start_worker("digits")
        cluster.wait(cluster.submit(), "succeeded")  # Makes the keys that all jobs share.
        for repeats, count in SHAPES:
            recording = cluster.folder / "recording.flac"
            soundfile.write(recording, np.tile(np.pad(samples, (0, rate)), repeats), rate)
            measure(cluster, recording, count)
