import time
from concurrent.futures import ThreadPoolExecutor

from tests.api.harness import assert_problem, bearer, read_events
from tests.servers import wait_for


def texts(event: tuple[str, dict]) -> str:
    name, data = event
    assert name == "words"
    return " ".join(word["text"] for word in data["words"])


def test_prefer_wait_returns_at_the_end_or_when_time_is_up(api, worker):
    with ThreadPoolExecutor() as pool:
        posting = pool.submit(api.post_job, headers={"Prefer": "respond-async, wait=600"})
        url = f"/v1/jobs/{worker.claim().job.id}"

        asked = time.monotonic()
        assert api.get(url, headers={"Prefer": "wait=1"}).json()["status"] == "processing"
        assert time.monotonic() - asked >= 0.99
        assert api.get(url, headers={"Prefer": "wait=soon"}).json()["status"] == "processing"
        assert not posting.done()
        worker.finish("one")

    assert posting.result().status_code == 202
    assert posting.result().headers["preference-applied"] == "wait=60"
    assert posting.result().json()["output"]["text"] == "one"


def test_a_waiting_post_keeps_its_202_while_redis_is_down(api, redis_server):
    with ThreadPoolExecutor() as pool:
        posting = pool.submit(api.post_job, headers={"Prefer": "wait=2"})
        (job,) = wait_for(api.jobs)
        redis_server.kill()
    assert (posting.result().status_code, posting.result().json()) == (202, job)


def test_events_tell_the_whole_story(start_api, start_worker):
    api = start_api(lease_seconds=1)
    worker = start_worker(api)
    ahead, job = api.submit(), api.submit()

    with api.stream("GET", job["urls"]["events"]) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        events = read_events(response)
        assert next(events) == ("status", job)
        api.post(ahead["urls"]["cancel"])
        assert next(events) == ("progress", {"progress": 0, "queue_position": 1})
        worker.claim()
        assert next(events)[1]["status"] == "processing"

        worker.say("three one")
        assert texts(next(events)) == "three one"
        worker.say("three one nine nine", kept=2)
        assert texts(next(events)) == "nine nine"
        worker.say("three one four", kept=2)
        assert next(events) == ("reset", {})
        assert texts(next(events)) == "three one four"
        worker.say("three one four", kept=3, progress=0.5)
        assert next(events) == ("progress", {"progress": 0.5, "queue_position": None})

        worker.finish("three one four one five")
        assert texts(next(events)) == "one five"
        assert list(events) == [("status", api.job(job))]


def test_a_takeover_withdraws_the_words_only_if_it_hears_others(api, worker):
    job = api.submit()
    claim = worker.claim()
    worker.say("nine nine")

    with api.stream("GET", job["urls"]["events"]) as response:
        events = read_events(response)
        assert next(events)[1]["status"] == "processing"
        assert texts(next(events)) == "nine nine"
        worker.store.fleet.release(claim, "crashed")
        assert next(events)[1]["status"] == "queued"
        worker.translate("three")
        *earlier, words, (_, ended) = events

    assert "reset" in dict(earlier)
    assert texts(words) == "three"
    assert (ended["status"], ended["attempts"]) == ("succeeded", 2)


def test_a_late_follower_gets_every_word(api, worker):
    job = api.submit()
    worker.translate("three one")
    words, ended = read_events(api.get(job["urls"]["events"]))
    assert (texts(words), ended) == ("three one", ("status", api.job(job)))


def test_streams_end_when_the_job_is_deleted_or_the_server_stops(api):
    deleted, kept = api.submit(), api.submit()
    for job, end in ((deleted, lambda: api.delete(deleted["urls"]["self"])), (kept, api.stop)):
        with api.stream("GET", job["urls"]["events"]) as response:
            events = read_events(response)
            next(events)
            end()
            assert list(events) == []


def test_cancel_is_final_and_leaves_an_ended_job_alone(api, worker):
    done = api.submit()
    worker.translate()
    running = api.submit()
    worker.claim()

    for job in (running, api.submit()):
        canceled = api.post(job["urls"]["cancel"]).json()
        assert canceled["status"] == "canceled" and canceled["expires_at"]
        assert api.post(job["urls"]["cancel"]).json() == canceled
    assert api.post(done["urls"]["cancel"]).json()["status"] == "succeeded"


def test_an_id_that_is_not_one_is_not_found(api):
    for job_id in ("job_0", "%00", "%ff", "a:b", "*", "x" * 5000):
        assert_problem(api.get(f"/v1/jobs/{job_id}"), 404, "not_found")


def test_a_failed_job_says_why(api, worker):
    job = api.submit()
    worker.claim()
    worker.fail("damaged_audio", "The recording is damaged.")
    assert api.job(job)["error"] == {
        "code": "damaged_audio",
        "message": "The recording is damaged.",
    }


def test_listing_pages_through_every_job_once_while_more_arrive(api):
    ids = [api.submit()["id"] for _ in range(5)]
    api.submit(headers=bearer("bob"))
    api.post(f"/v1/jobs/{ids[1]}/cancel")

    listed, query = [], {"limit": 2}
    while query.get("cursor", "") is not None:
        page = api.get("/v1/jobs", params=query).json()
        listed += [job["id"] for job in page["data"]]
        query["cursor"] = page["next_cursor"]
        api.submit()

    assert listed == ids[::-1]
    assert [job["id"] for job in api.jobs(status="canceled")] == [ids[1]]
    for field, value in (("status", "done"), ("cursor", "x"), ("limit", 0)):
        problem = assert_problem(api.get("/v1/jobs", params={field: value}), 422, "invalid_request")
        assert problem["errors"][0]["field"] == field
