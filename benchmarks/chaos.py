"""Kills workers, the API, Redis and storage at random while jobs run, then audits every job.

python -m benchmarks.chaos [--jobs 200] [--long 6] [--kills 20] [--seed 1] [--clock]
"""

import argparse
import hashlib
import io
import json
import random
import sys
import time
import wave
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from benchmarks.clock_rig import write_talk
from benchmarks.long_digits import LANGUAGES, ROWS, write_long_digits
from benchmarks.service_rig import running_cluster
from hibiki_api.auth.keys import LOCAL_APP
from hibiki_infer import Translator
from tests.cluster import TRANSLATIONS, Cluster, WorkerProcess
from tests.faults.clock import ClockEngine
from tests.servers import Process, S3Server, wait_for

SECONDS_BETWEEN_KILLS = 10
LONGEST_DOWN_SECONDS = 4
LONGEST_WAIT_SECONDS = 900
# Short enough to see the orphans of killed writers removed. Other times are at their defaults.
ORPHAN_SECONDS = 60
SEED = 7
CLOCK, TALK_SECONDS = {"max_rows": ROWS, "step_seconds": 0.04}, 400


def undisturbed(translator: Translator, recording: Path) -> tuple[str, str]:
    """The text, and a digest of the WAV, that the library gives by itself."""
    result = translator.translate(recording, seed=SEED)
    return result.text, hashlib.file_digest(result.open_wav(), "sha256").hexdigest()


def prepare(cluster: Cluster, clock: bool) -> tuple[list[WorkerProcess], list, Path, dict]:
    """Start three workers. Also gives the clips, the long recording, and each one's result."""
    long = cluster.folder / "long.flac"
    if clock:
        clips = [write_talk(cluster.folder / f"{seconds}.flac", seconds) for seconds in (3, 8, 30)]
        with Translator(ClockEngine()) as translator:
            recordings = [*clips, write_talk(long, TALK_SECONDS)]
            expected = {each: undisturbed(translator, each) for each in recordings}
    else:
        clips, expected = list(LANGUAGES), {clip: (TRANSLATIONS[clip],) for clip in LANGUAGES}
        with Translator.from_pretrained("digits", max_rows=ROWS) as translator:
            expected[long] = undisturbed(translator, write_long_digits(long))
    engine, env = "clock" if clock else "digits", {"CLOCK": json.dumps(CLOCK)}
    workers = [cluster.start_worker(engine, env=env, default_worker=True) for _ in range(3)]
    return workers, clips, long, expected


def submit_all(cluster: Cluster, clips: list, seconds: float) -> dict[str, str | Path]:
    """Submit as a careful app would: a key for each job, and retries until the answer is 202."""
    accepted, started = {}, time.monotonic()
    for number, clip in enumerate(clips):
        time.sleep(max(0, started + seconds * number / len(clips) - time.monotonic()))

        def post(clip=clip, number=number):
            fields = {"seed": SEED} if isinstance(clip, Path) else {"greedy": True}
            response = cluster.post(clip, {"Idempotency-Key": str(number)}, **fields)
            assert response.status_code in (202, 503), response.text
            return response.status_code == 202 and response.json()["id"]

        accepted[wait_for(post, ignoring=(httpx.TransportError,))] = clip
    return accepted


def kill_at_random(victims: dict[str, list[Process]], kills: int, rng: random.Random) -> Counter:
    kinds = [list(victims)[number % len(victims)] for number in range(kills)]
    rng.shuffle(kinds)
    for kind in kinds:
        down = rng.uniform(0, LONGEST_DOWN_SECONDS)
        time.sleep(rng.uniform(0, 2 * SECONDS_BETWEEN_KILLS - LONGEST_DOWN_SECONDS))
        print(f"killing {kind} for {down:.1f} s", flush=True)
        with rng.choice(victims[kind]).down():
            time.sleep(down)
    return Counter(kinds)


def is_whole(cluster: Cluster, job_id: str, text: str, digest: str | None = None) -> bool:
    tokens = cluster.http.get(f"/v1/jobs/{job_id}/tokens").json()
    file = cluster.http.get(f"/v1/jobs/{job_id}/audio").content
    if digest not in (None, hashlib.sha256(file).hexdigest()):
        print(job_id, "has another WAV")
        return False
    with wave.open(io.BytesIO(file)) as wav:
        audio = wav.readframes(wav.getnframes())
    words = " ".join(word["text"] for word in tokens["words"])
    return words == text and len(audio) == 2 * 1920 * len(tokens["text_tokens"])


def audit(
    cluster: Cluster, workers: list[WorkerProcess], accepted: dict, expected: dict
) -> dict[str, int]:
    jobs = {job.id: job for job in cluster.store.page(LOCAL_APP, limit=2 * len(accepted)).jobs}
    done = {job.id: job for job in jobs.values() if job.id in accepted and job.output}
    finishes = Counter(
        line["job_id"] for w in workers for line in w.logs if line["message"] == "succeeded: ok"
    )
    recorded = {key for job in done.values() for key in (job.input.key, *job.output.keys)}
    wait_for(
        lambda: not cluster.redis.client.exists("hibiki:reserved", "hibiki:garbage"),
        seconds=3 * ORPHAN_SECONDS,
    )
    print("jobs by attempts:", dict(sorted(Counter(j.attempts for j in jobs.values()).items())))
    resumed = sum(worker.output.count("resuming with") for worker in workers)
    shared = sum(worker.output.count("handed in a shared piece") for worker in workers)
    print(f"{resumed} attempts resumed from stored pieces, and {shared} pieces were shared")
    return {
        "lost": len(accepted.keys() - jobs.keys()),
        "failed": sum(job.output is None for job in jobs.values()),
        "doubled": len(jobs.keys() - accepted.keys()) + sum(n > 1 for n in finishes.values()),
        "wrong": sum(not is_whole(cluster, job, *expected[accepted[job]]) for job in done),
        "orphaned objects": len(cluster.objects() - recorded),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--long", type=int, default=6, help="how many of the jobs are long")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--clock", action="store_true", help="a clock in place of digits")
    args = parser.parse_args()
    if not S3Server.is_garage:
        sys.exit("This needs Garage on the PATH: moto forgets everything when it is killed.")
    rng = random.Random(args.seed)

    with running_cluster() as cluster, ThreadPoolExecutor() as pool:
        cluster.configure(orphan_seconds=ORPHAN_SECONDS, max_rows=ROWS, log_level="debug")
        workers, short, long, expected = prepare(cluster, args.clock)
        clips = [*rng.choices(short, k=args.jobs - args.long), *[long] * args.long]
        rng.shuffle(clips)
        victims = {
            "a worker": workers,
            "the API": [cluster.start_api()],
            "Redis": [cluster.redis],
            "storage": [cluster.s3],
        }
        started = time.monotonic()
        submitting = pool.submit(submit_all, cluster, clips, args.kills * SECONDS_BETWEEN_KILLS)
        kills = kill_at_random(victims, args.kills, rng)
        accepted = submitting.result()
        wait_for(lambda: cluster.store.stats() == (0, {}), seconds=LONGEST_WAIT_SECONDS)
        print(f"{len(accepted)} jobs in {time.monotonic() - started:.0f} s; kills: {dict(kills)}")
        cluster.wait_until_up()
        faults = audit(cluster, workers, accepted, expected)
    print(", ".join(f"{count} {name}" for name, count in faults.items()))
    sys.exit(any(faults.values()) or len(accepted) != args.jobs)


if __name__ == "__main__":
    main()
