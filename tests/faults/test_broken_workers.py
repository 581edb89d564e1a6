"""A worker that cannot do its work must not turn the queue into failures."""

import signal

import pytest

from hibiki_api.auth.keys import LOCAL_APP
from tests.servers import HIBIKI, S3Server, wait_for


def assert_untouched(cluster, jobs):
    def handed_back():
        records = [cluster.store.get(LOCAL_APP, job) for job in jobs]
        assert not any(record.ended or record.deaths for record in records)
        return all((record.status, record.attempts) == ("queued", 0) for record in records)

    wait_for(handed_back)


def test_a_full_disk_hands_jobs_back_until_there_is_room_again(cluster):
    worker = cluster.start_worker()
    cluster.start_api()
    cluster.wait_for_state(worker, "ready")
    worker.send(signal.SIGUSR1)
    jobs = [cluster.submit() for _ in range(3)]

    assert "disk" in cluster.wait_for_state(worker, "unhealthy").problem
    assert_untouched(cluster, jobs)
    assert worker.metric("hibiki_worker_healthy") == 0

    worker.send(signal.SIGUSR2)
    assert [cluster.wait(job, "succeeded")["attempts"] for job in jobs] == [1, 1, 1]


@pytest.mark.skipif(not S3Server.is_garage, reason="moto checks no credentials")
def test_wrong_credentials_claim_nothing(cluster):
    cluster.start_api()
    job = cluster.submit()
    broken = cluster.start_worker(env={"AWS_SECRET_ACCESS_KEY": "0" * 64})
    assert "Storage" in cluster.wait_for_state(broken, "unhealthy").problem

    cluster.start_worker(model_name="sound")
    cluster.wait(job, "succeeded", model="sound", attempts=1)
    assert not any("job_id" in line for line in broken.logs)


def test_the_wrong_bucket_fails_no_job_but_audio_that_is_gone_does(cluster):
    cluster.configure(lease_seconds=5)
    cluster.start_api()
    intact, gone = cluster.submit(), cluster.submit()
    bucket = cluster.storage_url.split("/")[2]
    key = cluster.store.get(LOCAL_APP, gone).input.key
    cluster.s3.client.delete_object(Bucket=bucket, Key=f"hibiki/{key}")

    astray = cluster.start_worker(env=cluster.s3.new_bucket())
    assert "storage" in cluster.wait_for_state(astray, "unhealthy").problem
    assert cluster.wait(gone, "failed")["error"]["code"] == "input_missing"
    assert_untouched(cluster, [intact])

    cluster.start_worker()
    assert cluster.wait(intact, "succeeded")["attempts"] == 1


def test_nan_weights_hand_jobs_back_and_stay_unhealthy(cluster):
    worker = cluster.start_worker("nan_weights")
    cluster.start_api()
    jobs = [cluster.submit() for _ in range(3)]

    assert "NaN" in cluster.wait_for_state(worker, "unhealthy").problem
    assert_untouched(cluster, jobs)
    assert worker.running


def test_a_model_that_cannot_load_is_listed_with_the_reason(cluster, spawn, tmp_path):
    worker = spawn(HIBIKI, "worker", "--model", tmp_path / "nowhere", env=cluster.env)
    assert worker.wait() == 1
    (listed,) = cluster.store.fleet.workers()
    assert listed.state == "unhealthy"
    assert "nowhere" in listed.problem
    assert cluster.store.fleet.models() == []
