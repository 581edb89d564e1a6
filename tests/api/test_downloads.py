"""Jobs that name their recording by URL. Nothing here may dial anything but its own servers."""

import itertools
import logging
from threading import Event

import pytest

from tests.api.harness import FRENCH, INPUTS, assert_problem, bearer
from tests.origin import Answer, Origin
from tests.servers import wait_for

SECRET = "signature=a-secret"
# A host that only the resolver knows for 127.0.0.1.
NAME = "2130706433"


@pytest.fixture
def origin():
    with Origin() as server:
        yield server


@pytest.fixture
def start_fetching_api(start_api):
    defaults = {"download_allowed_hosts": "127.0.0.1", "download_retry_seconds": 0.002}
    return lambda **settings: start_api(**defaults | settings)


@pytest.fixture
def api(start_fetching_api):
    return start_fetching_api()


@pytest.fixture
def stalled():
    """A body that stops after its first bytes, until the test ends."""
    ended = Event()

    def body():
        yield FRENCH[:100]
        ended.wait()

    yield lambda: Answer(body=body())
    ended.set()


def submit(api, url, headers=None, **fields):
    response = api.post("/v1/jobs", json={"url": url, **fields}, headers=headers)
    assert response.status_code == 202, response.text
    return response.json()


def error_of(api, url, **fields):
    job = submit(api, url, {"Prefer": "wait=60"}, **fields)
    assert job["status"] == "failed"
    assert "secret" not in str(job)
    return job["error"]["code"], job["error"]["message"]


def test_a_url_is_retried_followed_and_stored_like_an_upload(api, worker, origin, caplog):
    caplog.set_level(logging.DEBUG, "hibiki_api")
    moved = Answer(302, headers={"Location": f"/cdn?{SECRET}"})
    url = origin.serve("/shows/c%C5%93ur.flac", Answer(503), moved)
    cut_off = Answer(body=FRENCH[:999], headers={"Content-Length": len(FRENCH)})
    origin.serve("/cdn", cut_off, Answer(body=FRENCH))

    job = submit(api, f"{url.replace('://', '://me:secret@')}?{SECRET}#secret")
    claimed = worker.claim().job

    assert (job["status"], job["input"]["size"], job["queue_position"]) == ("queued", 0, None)
    assert worker.storage.read_all(claimed.input.key) == FRENCH
    shown = api.job(job)
    assert shown["input"]["url"] == url
    assert (shown["input"]["filename"], shown["input"]["size"]) == ("cœur.flac", len(FRENCH))
    assert shown["input"]["duration"] > 2
    assert shown["attempts"] == 1
    assert api.get(job["urls"]["self"], headers=bearer("ops")).json()["input"]["url"] is None
    assert origin.requests[0][0].endswith(SECRET)
    assert origin.requests[0][1]["Authorization"].startswith("Basic ")
    logged = [vars(record) for record in caplog.records if record.name.startswith("hibiki")]
    assert "secret" not in f"{job} {shown} {claimed.model_dump()} {logged}"


def test_a_failed_download_names_its_cause(start_fetching_api, origin, stored_keys):
    api = start_fetching_api(max_upload_bytes=100_000)
    endless = Answer(body=itertools.repeat(bytes(10_000)))

    def outcome(answer, **fields):
        origin.requests.clear()
        code, message = error_of(api, f"{origin.serve('/a', answer)}?{SECRET}", **fields)
        return code, message, len(origin.requests)

    assert outcome(Answer(403)) == ("download_failed", "The recording's server answered 403.", 1)
    assert outcome(Answer(500)) == ("download_failed", "The recording's server answered 500.", 5)
    assert outcome(Answer(302, headers={"Location": "/a"}))[::2] == ("download_failed", 11)
    assert outcome(Answer(headers={"Content-Length": 10**12}))[::2] == ("too_large", 1)
    assert outcome(endless)[::2] == ("too_large", 1)
    assert outcome(Answer(body=(INPUTS / "playlist.wav").read_bytes()))[0] == "not_audio"
    assert outcome(Answer(body=FRENCH), outputs=["video"])[0] == "no_video_track"
    assert not stored_keys()


def test_a_download_is_limited_in_time(start_fetching_api, origin, stalled):
    api = start_fetching_api(download_seconds=0.2)

    assert "more than 0.2 s" in error_of(api, origin.serve("/a", stalled()))[1]


def test_only_allowed_addresses_are_dialled(start_fetching_api, origin):
    """The one server here is allowed by name alone, so its address stands for a private one."""
    api = start_fetching_api(download_allowed_hosts=NAME)
    private = origin.serve("/private", Answer(body=FRENCH))

    for url in (private, "file:///recording.wav", "no-scheme/a"):
        problem = assert_problem(api.post("/v1/jobs", data={"url": url}), 422, "url_refused")
        assert problem["errors"][0]["field"] == "url"
    for target in (f"{private}?{SECRET}", "file:///recording.wav"):
        url = origin.serve("/moved", Answer(307, headers={"Location": target}))
        assert error_of(api, url.replace("127.0.0.1", NAME))[0] == "url_refused"

    assert [path for path, _ in origin.requests] == ["/moved", "/moved"]
    assert origin.requests[0][1]["Host"] == f"{NAME}:{origin.server_port}"


def test_another_process_takes_over_a_download(start_fetching_api, start_worker, origin, stalled):
    first = start_fetching_api(lease_seconds=0.5)
    job = submit(first, origin.serve("/a", stalled(), Answer(body=FRENCH)))
    wait_for(lambda: origin.requests)

    first.stop()

    assert start_worker(start_fetching_api()).claim().job.id == job["id"]


def test_one_app_s_slow_server_holds_up_no_other_app(api, worker, origin, stalled):
    slow = [submit(api, origin.serve(f"/slow{number}", stalled())) for number in range(10)]
    wait_for(lambda: len(origin.requests) == 8)
    submit(api, origin.serve("/urgent", stalled()), priority=1)

    other = submit(api, origin.serve("/quick", Answer(body=FRENCH)), bearer("bob"))

    assert worker.claim().job.id == other["id"]
    assert len(origin.requests) == 9
    assert api.get("/v1/workers", headers=bearer("ops")).json()["queue"]["backlog_seconds"] == 0
    assert api.post(slow[0]["urls"]["cancel"]).json()["status"] == "canceled"
    wait_for(lambda: len(origin.requests) == 10)


def test_a_job_deleted_during_its_download_leaves_nothing(api, origin, stored_keys, caplog):
    caplog.set_level(logging.INFO, "hibiki_api")
    deleted = Event()
    job = submit(api, origin.serve("/a", Answer(body=(FRENCH for _ in [0] if deleted.wait()))))
    wait_for(lambda: origin.requests)

    api.delete(job["urls"]["self"])
    deleted.set()

    wait_for(lambda: "download" in caplog.text and not stored_keys())


def test_a_repeat_gets_the_same_job(api, origin):
    url, headers = origin.serve("/a", Answer(body=FRENCH)), {"Idempotency-Key": "once"}

    assert submit(api, url, headers)["id"] == submit(api, url, headers)["id"]
    assert_problem(api.post_job(url=url), 422, "invalid_request")
