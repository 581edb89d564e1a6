"""An app's batch: filters, retries and usage."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.api.harness import FRENCH, assert_problem, bearer
from tests.origin import Answer, Origin


def retry(api, job, **options):
    return api.post(f"/v1/jobs/{job['id']}/retry", **options)


def test_a_list_is_filtered_by_time_metadata_and_key(api):
    first = api.submit(metadata='{"show": "daily", "episode": 1}')
    second = api.submit(metadata='{"show": "daily"}', headers={"Idempotency-Key": "é".encode()})
    third = api.submit(headers={"Idempotency-Key": "third"})

    assert api.jobs(metadata='{"show": "daily"}') == [second, first]
    assert api.jobs(metadata='{"episode": 1, "show": "daily"}') == [first]
    assert api.jobs(created_after=first["created_at"], created_before=third["created_at"]) == [
        second
    ]
    assert api.jobs(created_before="2020-01-01") == []
    assert len(api.jobs(created_after="2020-01-01T09:00+01:00")) == 3
    assert api.jobs(idempotency_key="third") == [third]
    assert api.jobs(idempotency_key="third", status="failed") == api.jobs(idempotency_key="") == []


def test_a_filter_that_would_match_everything_by_mistake_is_refused(api):
    for name, values in {
        "status": [""],
        "app": [""],
        "metadata": ["", "{}", "show", "[1]"],
        "created_after": ["", "2027", "yesterday"],
    }.items():
        for value in values:
            problem = assert_problem(
                api.get("/v1/jobs", params={name: value}), 422, "invalid_request"
            )
            assert problem["errors"][0]["field"] == name


@pytest.mark.parametrize("ending", ["failed", "canceled"])
def test_a_retry_is_a_new_job_with_the_same_recording_and_fields(api, worker, ending):
    job = api.submit(name="talk.flac", seed=7, priority=3, metadata=json.dumps({"call": 7}))
    assert_problem(retry(api, job), 409, "not_retryable")
    worker.claim()
    worker.fail("translation_failed") if ending == "failed" else api.post(job["urls"]["cancel"])
    assert_problem(retry(api, job, headers=bearer("bob")), 404, "not_found")

    response = retry(api, job, headers={"Idempotency-Key": "again"})
    new = response.json()
    assert (response.status_code, response.headers["location"]) == (202, f"/v1/jobs/{new['id']}")
    assert (new["status"], new["retry_of"], new["error"]) == ("queued", job["id"], None)
    assert all(new[field] == job[field] for field in ("input", "priority", "metadata"))
    repeat = retry(api, job, headers={"Idempotency-Key": "again"})
    assert (repeat.json()["id"], repeat.headers["idempotent-replayed"]) == (new["id"], "true")
    assert api.job(job)["status"] == ending

    api.delete(job["urls"]["self"])
    assert worker.storage.read_all(worker.claim().job.input.key) == FRENCH
    worker.finish()
    assert_problem(retry(api, new), 409, "not_retryable")


def test_a_retry_needs_the_recording_and_room_in_the_queue(start_api, start_worker):
    api = start_api(max_queued_jobs=1)
    worker, job = start_worker(api), api.submit()
    api.post(job["urls"]["cancel"])
    other = api.submit()
    assert_problem(retry(api, job), 429, "queue_full")

    api.post(other["urls"]["cancel"])
    worker.storage.delete([worker.store.get("alice", job["id"]).input.key])
    assert_problem(retry(api, job), 409, "input_missing")


def test_a_retry_fetches_a_url_again_only_if_it_was_never_downloaded(start_api, start_worker):
    api = start_api(download_allowed_hosts="127.0.0.1")
    worker = start_worker(api)
    with Origin() as origin:
        url = origin.serve("/talk.flac", Answer(404), Answer(body=FRENCH))
        job = api.post("/v1/jobs", json={"url": url}, headers={"Prefer": "wait=60"}).json()
        for _ in range(2):
            job = retry(api, job).raise_for_status().json()
            assert worker.storage.read_all(worker.claim().job.input.key) == FRENCH
            worker.fail("translation_failed")
        assert len(origin.requests) == 2


def test_usage_counts_jobs_and_live_audio_and_outlives_the_jobs(api, worker):
    def totals(who, **query):
        response = api.get("/v1/usage", params=query, headers=bearer(who)).raise_for_status()
        days, counters = response.json()["data"], ("jobs", "audio_seconds", "live_sessions")
        # A test that runs over midnight has two days.
        return {
            app: [sum(day[name] for day in days if day["app"] == app) for name in counters]
            for app in {day["app"] for day in days}
        }

    today = datetime.now(UTC).date()
    for _ in range(2):
        job = api.submit(headers={"Idempotency-Key": "once"})
    worker.translate()
    worker.finish()
    api.delete(job["urls"]["self"])
    api.submit()
    worker.claim()
    worker.fail("translation_failed")
    worker.store.usage.add_live("alice", 0, sessions=1)
    worker.store.usage.add_live("alice", 60.5)
    worker.store.usage.add_live("bob", 2, sessions=1)

    assert totals("alice") == totals("ops", app="alice") == {"alice": [2, 61.5, 1]}
    assert totals("ops", since=today) == {"alice": [2, 61.5, 1], "bob": [0, 2, 1]}
    assert totals("ops", until=today - timedelta(1)) == totals("bare") == {}
    assert_problem(api.get("/v1/usage?app=bob"), 403, "operator_only")
