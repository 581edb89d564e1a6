"""Workers whose disk is small."""

import os
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from hibiki_api.auth.keys import LOCAL_APP
from hibiki_jobs.record import InputRecord, Submission
from hibiki_worker.disk import ScratchDisk
from hibiki_worker.settings import WorkerSettings
from tests.servers import CLIPS, wait_for

# Gives a process a disk of its own, which really fills.
OWN_DISK = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=$0 none "$TMPDIR" && exec "$@"']


@pytest.fixture
def start_worker(cluster, tmp_path):
    def start(megabytes):
        (disk := tmp_path / "disk").mkdir(exist_ok=True)
        prefix, env = [*OWN_DISK, f"{megabytes}m"], {"TMPDIR": str(disk)}
        trial = [*prefix, "true"]
        if not shutil.which("unshare") or subprocess.run(trial, env=os.environ | env).returncode:
            pytest.skip("this system gives a process no file system of its own")
        return cluster.start_worker(prefix=prefix, env=env)

    return start


def bulky(path, megabytes):
    """A WAV that is large for its length."""
    speech, _ = soundfile.read(CLIPS / "es.flac")
    samples = np.resize(np.repeat(speech, 8), megabytes * 2**20 // 8)
    soundfile.write(path, samples, 192_000, "DOUBLE")
    return path


def test_a_worker_claims_only_what_it_has_room_for(cluster, start_worker, tmp_path):
    cluster.start_api()
    too_large = cluster.submit(bulky(tmp_path / "too-large.wav", 12))
    fitting = bulky(tmp_path / "fitting.wav", 4)
    jobs = [cluster.submit(fitting) for _ in range(8)]
    worker = start_worker(megabytes=10)

    for job in jobs:
        cluster.wait(job, "succeeded")
    assert worker.metric("hibiki_job_outcomes_total", outcome="handed_back") == 0
    assert cluster.job(too_large)["status"] == "queued"
    assert not any(line.get("job_id") == too_large for line in worker.logs)


def test_a_job_that_is_larger_than_it_seemed_goes_back_once(cluster, start_worker):
    cluster.start_api()
    key = cluster.store.ledger.reserve_input()
    cluster.s3.client.put_object(
        Bucket=cluster.storage_url.split("/")[2], Key=f"hibiki/{key}", Body=bytes(5 << 20)
    )
    job = cluster.store.submit(Submission(app=LOCAL_APP, input=InputRecord(key=key, bytes=1)))
    worker = start_worker(megabytes=4)

    wait_for(lambda: worker.metric("hibiki_job_outcomes_total", outcome="handed_back"))
    cluster.wait(cluster.submit(), "succeeded")
    assert cluster.job(job.id)["status"] == "queued"
    assert worker.metric("hibiki_job_outcomes_total", outcome="handed_back") == 1


def test_a_disk_that_storage_shares_keeps_room_for_results_and_for_redis(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(total=10_000, free=3_500))

    def capacity(**settings):
        return ScratchDisk(WorkerSettings(**settings)).room(0).capacity

    assert capacity(storage_url=tmp_path.as_uri()) == 2_000
    assert capacity(storage_url="s3://bucket") == 3_500
    assert capacity(storage_url="s3://bucket", max_scratch_bytes=900) == 900
