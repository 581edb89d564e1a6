"""Workers that are killed, frozen, hung or told to stop."""

import signal

import pytest

from hibiki_api.auth.keys import LOCAL_APP
from tests.cluster import ENDED, TRANSLATIONS
from tests.faults.launcher import HELD, KILLS_WORKER, RAISES, TEXT
from tests.servers import wait_for


def test_another_worker_takes_over_from_one_that_was_killed(cluster, tmp_path):
    cluster.configure(lease_seconds=2)
    doomed = cluster.start_worker()
    cluster.start_api()
    job = cluster.submit(temperature=HELD)
    cluster.wait(job, "processing")
    doomed.kill()

    cluster.gate.touch()
    cluster.start_worker(model_name="heir")
    done = cluster.wait(job, "succeeded")
    assert (done["attempts"], done["model"], done["output"]["text"]) == (2, "heir", TEXT)
    assert cluster.listing(doomed).state == "dead"


def test_a_frozen_worker_has_its_result_refused_and_its_files_removed(cluster):
    cluster.configure(lease_seconds=2)
    frozen = cluster.start_worker()
    cluster.start_api()
    job = cluster.submit(temperature=HELD)
    wait_for(lambda: frozen.metric("hibiki_engine_rows") == 1)

    # Freeze it in the middle of storing its result, so that a file of its own does land.
    with cluster.s3.frozen():
        cluster.gate.touch()
        wait_for(lambda: cluster.redis.client.zcard("hibiki:reserved") == 3)
        frozen.send(signal.SIGSTOP)
    cluster.start_worker(model_name="heir")
    done = cluster.wait(job, "succeeded", model="heir")
    kept = set(cluster.store.get(LOCAL_APP, job).output.keys)

    frozen.send(signal.SIGCONT)
    wait_for(lambda: frozen.metric("hibiki_job_outcomes_total", outcome="dropped") == 1)
    wait_for(lambda: cluster.objects("results/") == kept)
    assert cluster.job(job)["completed_at"] == done["completed_at"]
    cluster.wait_for_state(frozen, "ready")


@pytest.mark.parametrize("engine", ["hanging", "dying"])
def test_a_worker_whose_engine_stops_gives_up_its_jobs_and_exits(cluster, engine):
    # No lease runs out in this test: the worker itself must give the job up.
    cluster.configure(lease_seconds=1000)
    worker = cluster.start_worker(engine, stall_seconds=2 if engine == "hanging" else 100)
    cluster.start_api()
    job = cluster.submit()

    assert worker.wait() == 1
    assert cluster.wait(job, "queued")["attempts"] == 1
    assert cluster.listing(worker).state == "dead"
    cluster.start_worker()
    assert cluster.wait(job, "succeeded")["attempts"] == 2


def test_running_out_of_memory_fails_no_job(cluster):
    cluster.start_api()
    jobs = {clip: cluster.submit(clip, greedy=True) for clip in ("fr", "es", "pt")}
    worker = cluster.start_worker("short_of_memory", max_jobs=3)
    for clip, job in jobs.items():
        done = cluster.wait(job, "succeeded")
        assert (done["output"]["text"], done["attempts"]) == (TRANSLATIONS[clip], 1)
    assert worker.metric("hibiki_engine_max_rows") == 2


def test_jobs_that_kill_every_worker_fail_and_take_no_other_with_them(cluster):
    cluster.configure(lease_seconds=1.5)
    cluster.start_api()
    good, poison = [], []
    for _ in range(3):
        good += [cluster.submit() for _ in range(10)]
        poison.append(cluster.submit(temperature=KILLS_WORKER))
    workers = [cluster.start_worker() for _ in range(2)]

    def supervise():
        for worker in workers:
            if not worker.running:
                worker.start()
        return all(job.status in ENDED for job in cluster.store.page(LOCAL_APP).jobs)

    wait_for(supervise, seconds=240)
    assert [cluster.job(job)["output"]["text"] for job in good] == [TEXT] * 30
    assert [cluster.job(job)["error"]["code"] for job in poison] == ["worker_crashed"] * 3


def test_a_job_that_always_raises_fails_without_stopping_the_worker(cluster):
    worker = cluster.start_worker()
    cluster.start_api()
    failed = cluster.wait(cluster.submit(temperature=RAISES), "failed")
    assert (failed["error"]["code"], failed["attempts"]) == ("worker_crashed", 3)
    cluster.wait(cluster.submit(), "succeeded")
    assert worker.running


def test_sigterm_finishes_running_jobs_and_claims_no_more(cluster):
    worker = cluster.start_worker()
    cluster.start_api()
    running = cluster.submit(temperature=HELD)
    cluster.wait(running, "processing")
    worker.send(signal.SIGTERM)
    cluster.wait_for_state(worker, "draining")
    late = cluster.submit()

    cluster.gate.touch()
    assert worker.wait() == 0
    assert cluster.job(running)["status"] == "succeeded"
    assert (cluster.job(late)["status"], cluster.job(late)["attempts"]) == ("queued", 0)
    assert cluster.store.fleet.workers() == []


def test_sigterm_hands_jobs_back_uncounted_at_the_deadline(cluster):
    worker = cluster.start_worker(drain_seconds=0.2)
    cluster.start_api()
    job = cluster.submit(temperature=HELD)
    cluster.wait(job, "processing")
    worker.send(signal.SIGTERM)

    assert worker.wait() == 0
    record = cluster.store.get(LOCAL_APP, job)
    assert (record.status, record.attempts, record.deaths) == ("queued", 0, 0)
