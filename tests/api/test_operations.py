import math

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.api.harness import assert_problem, bearer, silent_wav
from tests.servers import wait_for


def operate(api, path: str):
    return api.get(path, headers=bearer("ops")).raise_for_status()


def metric(api, name: str, **labels: str) -> float:
    families = text_string_to_metric_families(operate(api, "/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def test_request_counts_are_the_whole_services_from_any_process(start_api):
    first, second = start_api(), start_api()
    job = first.submit()
    for api in (first, second, second):
        api.job(job)
    assert_problem(second.get("/no/such/route"), 404, "not_found")
    polls = {"route": "/v1/jobs/{job_id}", "method": "GET"}

    wait_for(lambda: metric(first, "hibiki_api_requests_total", **polls, status="200") == 3)
    first.stop()
    assert metric(second, "hibiki_api_requests_total", **polls) == 3
    assert metric(second, "hibiki_api_request_seconds_bucket", **polls, le="+Inf") == 3
    assert metric(second, "hibiki_api_requests_total", route="other", status="404") == 1
    assert job["id"] not in operate(second, "/metrics").text


def test_the_backlog_follows_the_speed_of_the_workers_that_can_take_it(api, start_worker):
    assert metric(api, "hibiki_backlog_seconds") == 0
    api.submit(silent_wav(6))
    api.submit(silent_wav(4), source_lang="fr")
    assert metric(api, "hibiki_queue_depth") == 2
    assert metric(api, "hibiki_queued_audio_seconds") == 10
    assert metric(api, "hibiki_oldest_job_age_seconds") > 0
    assert metric(api, "hibiki_backlog_seconds") == math.inf
    assert operate(api, "/v1/workers").json()["queue"]["backlog_seconds"] is None

    start_worker(api, name="a", speed=2)
    start_worker(api, name="b", speed=3)
    start_worker(api, name="broken", speed=100, state="unhealthy")
    start_worker(api, name="v", model="viet", languages=("vi",), speed=1)
    assert metric(api, "hibiki_backlog_seconds") == pytest.approx(10 / 5)
    api.submit(silent_wav(7), source_lang="vi")
    assert metric(api, "hibiki_backlog_seconds") == pytest.approx(7 / 1)
    assert metric(api, "hibiki_live_workers") == 4
    assert metric(api, "hibiki_workers", model="digits", state="ready") == 2


def test_a_dead_worker_stays_a_target_and_one_that_left_does_not(api, start_worker):
    dead = start_worker(api, name="dead", metrics_address="mini-1:9100")
    left = start_worker(api, name="left", metrics_address="mini-2:9100")
    start_worker(api, name="quiet")
    dead.store.fleet.leave("dead", crashed=True)
    left.store.fleet.leave("left")

    assert operate(api, "/v1/prometheus/targets").json() == [
        {"targets": ["mini-1:9100"], "labels": {"host": "dead"}}
    ]
    workers = operate(api, "/v1/workers").json()["workers"]
    assert {worker["id"]: worker["state"] for worker in workers} == {
        "dead": "dead",
        "quiet": "ready",
    }
    assert metric(api, "hibiki_live_workers") == 1
