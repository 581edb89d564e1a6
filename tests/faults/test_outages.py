"""Redis, storage, the API or the client goes away."""

import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from hibiki_api.auth.keys import LOCAL_APP
from tests.faults.launcher import HELD, TEXT
from tests.servers import S3Server, wait_for

needs_garage = pytest.mark.skipif(not S3Server.is_garage, reason="moto keeps nothing on disk")


def assert_try_later(response, status):
    assert response.status_code == status, response.text
    assert int(response.headers["Retry-After"]) > 0


def start_upload(port: int, length: int) -> socket.socket:
    client = socket.create_connection(("127.0.0.1", port), timeout=90)
    client.sendall(
        b"POST /v1/jobs HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n"
        b"Content-Type: multipart/form-data; boundary=b\r\n\r\n" % length
    )
    return client


def test_redis_killed_and_restarted_loses_nothing(cluster):
    cluster.configure(lease_seconds=3)
    worker = cluster.start_worker(max_jobs=1)
    cluster.start_api()
    running, queued = cluster.submit(temperature=HELD), cluster.submit()
    wait_for(lambda: worker.metric("hibiki_engine_rows") == 1)
    seconds, _ = cluster.redis.client.time()

    cluster.redis.kill()
    assert_try_later(cluster.post(), 503)
    assert_try_later(cluster.http.get(f"/v1/jobs/{running}"), 503)
    cluster.gate.touch()
    wait_for(lambda: worker.metric("hibiki_engine_rows") == 0)
    # The outage outlasts the lease.
    wait_for(lambda: time.time() > seconds + 4)
    cluster.redis.start()

    for job in (running, queued, cluster.submit()):
        done = cluster.wait(job, "succeeded")
        assert (done["attempts"], done["output"]["text"]) == (1, TEXT)


def test_celery_wakes_an_idle_worker_after_redis_restarts(cluster):
    cluster.configure(lease_seconds=1000)
    worker = cluster.start_worker()
    cluster.start_api()
    cluster.wait(cluster.submit(), "succeeded")
    cluster.redis.kill()
    cluster.redis.start()
    cluster.wait(cluster.submit(), "succeeded")
    assert worker.running


@pytest.mark.parametrize(
    "outage",
    [pytest.param("down", marks=needs_garage), "frozen", pytest.param("full", marks=needs_garage)],
)
def test_a_storage_outage_accepts_no_audio_and_discards_no_translation(cluster, outage):
    cluster.configure(lease_seconds=5, storage_timeout_seconds=1 if outage == "frozen" else 30)
    worker = cluster.start_worker()
    cluster.start_api()
    job = wait_for(lambda: cluster.post(temperature=HELD).json().get("id"))
    wait_for(lambda: worker.metric("hibiki_engine_rows") == 1)

    with (
        cluster.s3.full(cluster.storage_url) if outage == "full" else getattr(cluster.s3, outage)()
    ):
        cluster.gate.touch()
        assert_try_later(cluster.post(), 503)
        cluster.wait_for_state(worker, "unhealthy")
        assert cluster.job(job)["status"] == "processing"

    assert cluster.wait(job, "succeeded")["attempts"] == 1
    assert worker.metric("hibiki_job_seconds_count") == 1
    assert [record.id for record in cluster.store.page(LOCAL_APP).jobs] == [job]
    assert cluster.http.get(f"/v1/jobs/{job}/audio").content.startswith(b"RIFF")


def test_an_api_killed_after_storing_the_audio_leaves_no_job_and_no_orphan(cluster):
    cluster.configure(lease_seconds=1, orphan_seconds=3)
    api = cluster.start_api()
    with ThreadPoolExecutor() as pool:
        with cluster.s3.frozen():
            request = pool.submit(cluster.post)
            wait_for(lambda: cluster.redis.client.zcard("hibiki:reserved"))
            cluster.redis.send(signal.SIGSTOP)
        wait_for(cluster.objects)
        api.kill()
        cluster.redis.kill()
        with pytest.raises(httpx.TransportError):
            request.result()

    cluster.redis.start()
    api.start()
    wait_for(lambda: not cluster.objects())
    assert cluster.store.page(LOCAL_APP).jobs == []


def test_a_client_gone_mid_upload_leaves_nothing(cluster):
    api = cluster.start_api()
    with start_upload(cluster.port, 10_000_000) as client:
        client.sendall(b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n')
        client.sendall(bytes(3_000_000))
    job = cluster.submit()

    assert [record.id for record in cluster.store.page(LOCAL_APP).jobs] == [job]
    assert cluster.objects() == {cluster.store.get(LOCAL_APP, job).input.key}
    assert "Traceback" not in api.output


@pytest.mark.parametrize("limit", ["queue", "memory"])
def test_a_full_queue_is_refused_before_the_body_is_read(cluster, limit):
    cluster.start_api(max_queued_jobs=2 if limit == "queue" else 100)
    accepted = [cluster.submit(), cluster.submit()]
    if limit == "memory":
        # Redis makes these bytes itself: sent ones count twice until it frees the client's buffer.
        cluster.redis.client.setrange("ballast", 20_000_000, "x")
        used = cluster.redis.client.info("memory")["used_memory"]
        cluster.redis.client.config_set("maxmemory", int(used * 1.05))

    with start_upload(cluster.port, 1 << 30) as client:
        assert client.recv(4096).startswith(b"HTTP/1.1 429")
    assert_try_later(cluster.post(), 429)
    cluster.start_worker()
    for job in accepted:
        cluster.wait(job, "succeeded")


@pytest.mark.parametrize("redis", ["empty", "restored"])
def test_a_redis_that_knows_less_than_the_bucket_deletes_only_its_own(cluster, tmp_path, redis):
    cluster.configure(lease_seconds=1)
    worker, api = cluster.start_worker(), cluster.start_api()
    backed_up = cluster.wait(cluster.submit(), "succeeded")["id"]
    its_objects = cluster.objects()
    log, backup = cluster.redis.log.with_name("appendonlydir"), tmp_path / "backup"
    shutil.copytree(log, backup)
    cluster.wait(cluster.submit(), "succeeded")
    unrecorded = cluster.objects() - (its_objects if redis == "restored" else set())

    for process in (worker, cluster.redis):
        process.kill()
    shutil.rmtree(log)
    if redis == "restored":
        backup.rename(log)
    cluster.redis.start()

    # Clean-up has run once it has removed what this Redis did record.
    for job in (backed_up, cluster.submit()):
        cluster.store.delete(LOCAL_APP, job)
    wait_for(lambda: not cluster.redis.client.exists("hibiki:garbage"))
    assert cluster.objects() == unrecorded
    assert api.running
