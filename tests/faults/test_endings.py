"""Jobs that are canceled, deleted, refused or past their time."""

from hibiki_api.auth.keys import LOCAL_APP
from tests.faults.launcher import HELD
from tests.servers import wait_for


def test_canceled_and_deleted_jobs_free_their_rows_and_never_get_a_result(cluster):
    worker = cluster.start_worker(max_jobs=2)
    cluster.start_api(lease_seconds=1)
    jobs = [cluster.submit(temperature=HELD) for _ in range(4)]
    wait_for(lambda: worker.metric("hibiki_engine_rows") == 2)
    running_canceled, running_deleted, queued_canceled, queued_deleted = jobs

    for canceled, deleted in (queued_canceled, queued_deleted), (running_canceled, running_deleted):
        assert cluster.http.post(f"/v1/jobs/{canceled}/cancel").json()["status"] == "canceled"
        assert cluster.http.delete(f"/v1/jobs/{deleted}").status_code == 204
    wait_for(lambda: worker.metric("hibiki_engine_rows") == 0)

    cluster.gate.touch()
    later = cluster.wait(cluster.submit(), "succeeded")["id"]
    assert cluster.objects("results/") == cluster.objects(later)
    assert len(cluster.objects("inputs/")) == 3
    for job in (queued_canceled, running_canceled):
        assert (cluster.job(job)["status"], cluster.job(job)["output"]) == ("canceled", None)
    for job in (queued_deleted, running_deleted):
        assert cluster.http.get(f"/v1/jobs/{job}").status_code == 404


def test_a_job_deleted_while_its_result_is_being_stored_leaves_no_file(cluster):
    worker = cluster.start_worker()
    cluster.start_api(lease_seconds=1)
    job = cluster.submit(temperature=HELD)
    wait_for(lambda: worker.metric("hibiki_engine_rows") == 1)
    with cluster.s3.frozen():
        cluster.gate.touch()
        wait_for(lambda: cluster.redis.client.zcard("hibiki:reserved") == 3)
        cluster.store.delete(LOCAL_APP, job)

    wait_for(lambda: worker.metric("hibiki_job_outcomes_total", outcome="dropped") == 1)
    wait_for(lambda: not cluster.objects())


def test_a_fault_in_the_recording_fails_the_job_without_a_retry(cluster):
    worker = cluster.start_worker(max_audio_seconds=1)
    cluster.start_api()
    failed = cluster.wait(cluster.submit("fr"), "failed")
    assert (failed["error"]["code"], failed["attempts"]) == ("too_long", 1)
    assert cluster.listing(worker).state == "ready"


def test_ended_jobs_expire_from_redis_and_storage_and_queued_ones_do_not(cluster):
    cluster.configure(lease_seconds=5, retention_seconds=0.5)
    worker = cluster.start_worker(languages="fr")
    cluster.start_api()
    queued, done = cluster.submit(source_lang="de"), cluster.submit(source_lang="fr")

    wait_for(lambda: worker.metric("hibiki_job_outcomes_total", outcome="succeeded") == 1)
    wait_for(lambda: cluster.objects() == {cluster.store.get(LOCAL_APP, queued).input.key})
    assert cluster.http.get(f"/v1/jobs/{done}").status_code == 404
    assert cluster.redis.client.keys(f"*{done}*") == []
    assert cluster.job(queued)["status"] == "queued"


def test_the_api_and_the_worker_warn_of_a_redis_that_forgets(cluster):
    cluster.redis.client.config_set("appendonly", "no")
    cluster.redis.client.config_set("maxmemory-policy", "allkeys-lru")
    worker, api = cluster.start_worker(), cluster.start_api()
    cluster.wait_for_state(worker)
    for process in (worker, api):
        assert "set `appendonly yes`" in process.output
        assert "set `maxmemory-policy noeviction`" in process.output
