"""How long one long recording takes on a fleet of real workers whose engine is a clock.

python -m benchmarks.spread [--workers 8] [--hours 10] [--kill-at 0.9] [--no-pieces] [--s3]

With --digits, the workers run that model on three minutes of digits. Runs that differ only in
their workers and their deaths must print the same digest.
"""

import argparse
import hashlib
import os
import re
import time
from pathlib import Path

from benchmarks.clock_rig import SPEED, start_clock_workers, write_talk
from benchmarks.long_digits import ROWS, write_long_digits
from benchmarks.service_rig import running_cluster
from tests.cluster import Cluster
from tests.servers import wait_for

LONGEST_WAIT_SECONDS = 7_200


def wait_until(cluster: Cluster, job_id: str, reached) -> dict:
    def look():
        time.sleep(0.2)
        job = cluster.job(job_id)
        assert job["status"] != "failed", job
        return reached(job) and job

    return wait_for(look, LONGEST_WAIT_SECONDS)


def kill_all(cluster: Cluster, workers: list, job_id: str, progress: float) -> float:
    """Kill every worker and start it again. Returns how long the job waited for the lease."""
    job = wait_until(cluster, job_id, lambda job: job["progress"] >= progress)
    killed = time.monotonic()
    for worker in workers:
        worker.kill()
    for worker in workers:
        worker.start()
    wait_until(cluster, job_id, lambda job: job["attempts"] == 2)
    waited = time.monotonic() - killed
    print(f"killed every worker at {job['progress']:.1%}; claimed again {waited:.1f} s later")
    return waited


def measure(cluster: Cluster, args: argparse.Namespace) -> None:
    if not args.s3:
        cluster.configure(storage_url=(cluster.folder / "storage").as_uri())
    if args.no_pieces:
        cluster.configure(piece_delay_seconds=LONGEST_WAIT_SECONDS)
    recording = args.recording or cluster.folder / "talk.flac"
    cluster.start_api()
    if args.digits:
        write_long_digits(recording)
        workers = [cluster.start_worker("digits", max_rows=ROWS) for _ in range(args.workers)]
        for worker in workers:
            cluster.wait_for_state(worker)
    else:
        if not recording.exists():
            write_talk(recording, 3600 * args.hours)
        workers = start_clock_workers(cluster, args.workers, args.speed)

    job_id, started = cluster.submit(recording, seed=1), time.monotonic()
    lease = kill_all(cluster, workers, job_id, args.kill_at) if args.kill_at else 0
    job = wait_until(cluster, job_id, lambda job: job["status"] == "succeeded")
    seconds = time.monotonic() - started - lease

    print(f"{job['input']['duration'] / 3600:.1f} h on {args.workers} workers: {seconds:.1f} s")
    print("  seconds by stage:", job["metrics"], f"; load {os.getloadavg()[0]:.1f}")
    shared = [round(worker.metric("hibiki_shared_pieces_total")) for worker in workers]
    print("  shared pieces, by worker, since its last start:", shared)
    if args.kill_at:
        print(
            " ", *re.findall(r"resuming with \d+ stored pieces", "".join(w.output for w in workers))
        )
    digest = hashlib.sha256(job["output"]["text"].encode())
    with cluster.http.stream("GET", f"/v1/jobs/{job_id}/audio") as wav:
        for chunk in wav.iter_bytes():
            digest.update(chunk)
    print("  digest of the text and the WAV:", digest.hexdigest()[:16])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--hours", type=float, default=10)
    parser.add_argument("--speed", type=float, default=SPEED, help="a worker's, in times real time")
    parser.add_argument("--kill-at", type=float, help="the progress at which every worker dies")
    parser.add_argument("--no-pieces", action="store_true", help="one worker stores no pieces")
    parser.add_argument("--s3", action="store_true", help="use Garage, and not a folder")
    parser.add_argument("--digits", action="store_true")
    parser.add_argument("--recording", type=Path, help="keep the recording here between runs")
    options = parser.parse_args()
    with running_cluster() as cluster:
        measure(cluster, options)
