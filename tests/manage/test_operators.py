"""What an operator's key may do with other apps' jobs, and with workers."""

import io
import json

from tests.api.harness import FRENCH, assert_problem, bearer, read_events
from tests.jobs.helpers import register
from tests.jobs.old_release import OldRelease

OPS = bearer("ops")


def listed(api, **query) -> list[dict]:
    return api.get("/v1/jobs", params=query, headers=OPS).raise_for_status().json()["data"]


def test_an_operator_lists_cancels_and_retries_any_job(api, worker):
    running, queued = api.submit(), api.submit(headers=bearer("bob"))
    worker.claim()

    shown = [(job["id"], job["app"], job["worker"]) for job in listed(api)]
    assert shown == [(queued["id"], "bob", None), (running["id"], "alice", "w")]
    assert [job["id"] for job in listed(api, app="bob", status="queued")] == [queued["id"]]
    assert [job["worker"] for job in api.jobs(app="alice")] == [None]
    assert_problem(api.get("/v1/jobs?app=bob"), 403, "operator_only")
    apps = api.get("/v1/workers", headers=OPS).json()["queue"]["apps"]
    assert [(a["app"], a["queued"], a["processing"]) for a in apps] == [
        ("alice", 0, 1),
        ("bob", 1, 0),
    ]

    assert api.post(running["urls"]["cancel"], headers=OPS).json()["status"] == "canceled"
    again = api.post(f"{running['urls']['self']}/retry", headers=OPS).json()
    assert (api.job(again)["app"], api.job(again)["retry_of"]) == ("alice", running["id"])


def test_an_operator_gets_no_audio_words_or_links_of_another_app(start_api, start_worker, receiver):
    api = start_api(webhook_allowed_hosts="127.0.0.1")
    worker, job = start_worker(api), api.submit(webhook_url=f"{receiver.url}?hush")
    url = job["urls"]["self"]
    worker.claim()
    worker.say("hush")
    with api.stream("GET", job["urls"]["events"], headers=OPS) as response:
        events = read_events(response)
        seen = [next(events)]
        worker.finish("hush hush")
        seen += events

    assert seen[-1][1]["status"] == "succeeded" and seen[-1][1]["redacted"]
    seen += [listed(api), api.get(url, headers=OPS).json()]
    seen += [api.post(job["urls"]["cancel"], headers=OPS).json()]
    assert "hush" not in json.dumps(seen) and "token=" not in json.dumps(seen)
    for result in ("audio", "transcript", "tokens", "codes"):
        assert_problem(api.get(f"{url}/{result}", headers=OPS), 404, "not_found")
    assert_problem(api.delete(url, headers=OPS), 404, "not_found")
    assert api.job(job)["output"]["text"] == "hush hush"


def test_a_job_of_the_last_release_is_listed_filtered_and_retried(api, worker, redis_server):
    key = worker.store.ledger.reserve_input()
    worker.storage.put(key, io.BytesIO(FRENCH))
    stored = {"version": 1, "id": "job_old", "app": "carol", "metadata": {"call": 7}}
    stored |= {"input": {"key": key, "bytes": len(FRENCH)}, "options": {"priority": 0}}
    state = {"id": "job_old", "app": "carol", "route": "default", "length": "short"}
    state |= {"audio_ms": 2000, "priority": 0, "retention": 600, "objects": [key]}
    old = OldRelease(redis_server.client)
    old.run("submit", state=state, submission=json.dumps(stored, separators=",:"), limit=10)
    old.run("cancel", app="carol", id="job_old")

    wanted = {"status": "canceled", "created_after": "2020-01-01", "metadata": '{"call": 7}'}
    assert [job["id"] for job in listed(api, **wanted)] == ["job_old"]
    assert api.post("/v1/jobs/job_old/retry", headers=OPS).status_code == 202
    assert worker.storage.read_all(worker.claim().job.input.key) == FRENCH


def test_a_drained_worker_finishes_its_job_and_takes_no_more(api, worker):
    held, _ = api.submit(), api.submit()
    worker.claim()
    assert_problem(api.post("/v1/workers/w/drain"), 403, "operator_only")
    assert_problem(api.post("/v1/workers/nobody/drain", headers=OPS), 404, "not_found")

    shown = api.post("/v1/workers/w/drain", headers=OPS).json()
    assert (shown["state"], shown["drained"], shown["jobs"]) == ("draining", True, 1)
    worker.say("three")
    worker.finish()
    assert api.job(held)["status"] == "succeeded" and worker.store.fleet.claim("w") is None

    assert not api.post("/v1/workers/w/resume", headers=OPS).json()["drained"]
    worker.store.fleet.renew(worker.info)
    assert worker.store.fleet.claim("w")


def test_a_dead_worker_has_no_rows_and_no_speed(api, worker):
    register(worker.store, "w", rows=5, max_rows=32, speed=30)
    worker.store.fleet.leave("w", crashed=True)
    (dead,) = api.get("/v1/workers", headers=OPS).json()["workers"]
    assert (dead["state"], dead["rows"], dead["speed"]) == ("dead", 0, None)
