import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.api.harness import FRENCH, INPUTS, SPANISH, assert_problem, bearer, silent_wav
from tests.servers import wait_for

BOUNDARY = {"Content-Type": "multipart/form-data; boundary=b"}
FILE_PART = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.wav"\r\n\r\n'


def begin_upload(api, length: int, path: str = "/v1/jobs", key: str = "alice") -> socket.socket:
    """Sends the headers and none of the body."""
    connection = socket.create_connection(("127.0.0.1", api.port), timeout=60)
    headers = BOUNDARY | bearer(key) | {"Host": "localhost", "Content-Length": length}
    lines = [f"POST {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    connection.sendall("\r\n".join([*lines, "", ""]).encode())
    return connection


def status_before_body(*args, **kwargs) -> int:
    with begin_upload(*args, **kwargs) as connection:
        return int(connection.recv(4096).split()[1])


def test_a_job_is_queued_with_its_audio_and_fields(api, worker):
    metadata = {"call": 7, "tags": [], "note": "<b>é</b>", "big": 2**70, "none": None}
    response = api.post_job(
        source_lang="pt-BR", seed=2**63, temperature=0.5, priority=3, metadata=json.dumps(metadata)
    )

    assert response.status_code == 202
    job = api.get(response.headers["location"]).json()
    assert job == response.json()
    assert (job["status"], job["queue_position"], job["attempts"]) == ("queued", 1, 0)
    assert (job["priority"], job["metadata"]) == (3, metadata)
    assert job["input"] == {
        "filename": "fr.flac",
        "size": len(FRENCH),
        "duration": pytest.approx(3, abs=2),
        "source_lang": "pt",
        "greedy": None,
        "seed": 2**63,
        "temperature": 0.5,
        "url": None,
        "track": None,
        "channels": "auto",
        "start": None,
        "end": None,
        "outputs": [],
    }
    assert worker.storage.read_all(worker.claim().job.input.key) == FRENCH


def test_a_bad_field_is_named(api, stored_keys):
    for field, value in [
        ("sorce_lang", "fr"),
        ("greedy", "maybe"),
        ("seed", "1.5"),
        ("temperature", "nan"),
        ("temperature", "-1"),
        ("priority", "101"),
        ("priority", ["1", "2"]),
        ("metadata", "[1]"),
        ("metadata", "{"),
        ("metadata", '{"a": NaN}'),
        ("metadata", '{"a": 1e999}'),
        ("metadata", '{"a": "\\ud800"}'),
        ("metadata", '{"a":' * 50 + "1" + "}" * 50),
        ("metadata", json.dumps({"a": "x" * 5000})),
    ]:
        problem = assert_problem(api.post_job(**{field: value}), 422, "invalid_request")
        assert [error["field"] for error in problem["errors"]] == [field]
        assert field in problem["detail"]
    assert not api.jobs() and not stored_keys()


def test_a_bad_body_is_refused(api):
    assert_problem(api.post("/v1/jobs"), 422, "invalid_request")
    no_at_sign = api.post("/v1/jobs", data={"file": "fr.flac"})
    assert "file=@" in assert_problem(no_at_sign, 422, "invalid_request")["detail"]
    assert_problem(api.post_job(upload_id="both"), 422, "invalid_request")
    for media_type, body, status, code in [
        ("audio/flac", FRENCH, 415, "unsupported_media_type"),
        ("application/json", b"{", 400, "malformed_request"),
        ("application/json", b"[]", 422, "invalid_request"),
        ("multipart/form-data", b"no boundary", 400, "malformed_request"),
        ("multipart/form-data; boundary=b", FILE_PART + FRENCH, 422, "invalid_request"),
    ]:
        response = api.post("/v1/jobs", content=body, headers={"Content-Type": media_type})
        assert_problem(response, status, code)
    assert not api.jobs()


def test_a_wrong_route_or_method_is_a_problem_too(api):
    assert_problem(api.get("/v2/jobs"), 404, "not_found")
    for path, allowed in (("/v1/jobs", "POST, GET"), ("/static/page.js", "GET")):
        assert_problem(api.put(path), 405, "method_not_allowed")
        assert api.put(path).headers["allow"] == allowed


def test_what_is_plainly_not_a_recording_is_refused_at_upload(api, stored_keys):
    for name, status, code in [
        ("empty.wav", 422, "no_audio"),
        ("header-only.wav", 422, "no_audio"),
        ("error-page.mp3", 415, "not_audio"),
        ("playlist.wav", 415, "not_audio"),
        ("unfinished.m4a", 422, "damaged_audio"),
        ("video-without-sound.mp4", 422, "no_audio_track"),
        ("eleven-hours-no-length.flac", 422, "too_long"),
    ]:
        assert_problem(api.post_job((INPUTS / name).read_bytes(), name), status, code)
    assert not stored_keys()


def test_a_recording_whose_header_has_no_length_is_measured(api):
    job = api.submit((INPUTS / "browser.webm").read_bytes())
    assert job["input"]["duration"] == pytest.approx(api.submit()["input"]["duration"], abs=0.2)


def test_limits_on_size_and_length(start_api, stored_keys):
    second = silent_wav(1)
    api = start_api(max_upload_bytes=len(second), max_audio_seconds=2)

    assert_problem(api.post_job(second + b"\0"), 413, "too_large")
    assert status_before_body(api, 10**12) == 413
    unannounced = iter([FILE_PART, *[bytes(50_000)] * 10])
    assert_problem(api.post("/v1/jobs", content=unannounced, headers=BOUNDARY), 413, "too_large")
    assert not stored_keys()
    assert api.post_job(second).status_code == 202
    assert_problem(start_api(max_audio_seconds=0.5).post_job(second), 422, "too_long")


def test_a_full_queue_refuses_before_the_body_and_only_that_app(start_api):
    api = start_api(max_queued_jobs=1)
    first = api.submit(headers={"Idempotency-Key": "a"})

    refusal = api.post_job()
    assert_problem(refusal, 429, "queue_full")
    assert int(refusal.headers["retry-after"]) > 0
    assert status_before_body(api, 10**9) == 429
    assert status_before_body(api, 10**9, "/v1/audio/translations") == 429
    assert status_before_body(api, 10**9, key="nobody") == 401
    assert api.submit(headers={"Idempotency-Key": "a"})["id"] == first["id"]
    assert api.post_job(headers=bearer("bob")).status_code == 202


def test_a_client_that_leaves_mid_upload_leaves_nothing(api, stored_keys):
    with begin_upload(api, 10**7) as connection:
        connection.sendall(FILE_PART + silent_wav(60))

    counted = 'route="/v1/jobs",status="400"} 1.0'
    wait_for(lambda: counted in api.get("/metrics", headers=bearer("ops")).text)
    assert not api.jobs() and not stored_keys()


def test_languages_and_models_follow_the_workers(api, start_worker):
    assert api.submit(source_lang="FR")["input"]["source_lang"] == "fr"
    problem = assert_problem(api.post_job(source_lang="vi"), 422, "unsupported_language")
    assert "'vi'" in problem["detail"]
    assert "'viet'" in assert_problem(api.post_job(model="viet"), 422, "unknown_model")["detail"]

    worker = start_worker(api, model="viet", languages=("vi",))
    job = api.submit(source_lang="vi")
    assert worker.claim().job.id == job["id"]
    assert_problem(api.post_job(model="viet", source_lang="fr"), 422, "unsupported_language")
    listed = {
        "id": "viet",
        "object": "model",
        "created": 0,
        "owned_by": "hibiki",
        "languages": ["vi"],
    }
    assert api.get("/v1/models").json()["data"] == [listed | {"workers": 1}]

    worker.store.fleet.leave(worker.info.id)
    assert api.get("/v1/models").json()["data"] == [listed | {"workers": 0}]
    assert api.submit(model="viet")["model"] == "viet"


def test_priority_orders_an_apps_own_jobs_and_apps_take_turns(api, worker):
    low, high, higher = (api.submit(priority=priority) for priority in (-1, 5, 9))
    assert [api.job(job)["queue_position"] for job in (higher, high, low)] == [1, 2, 3]

    bobs = api.submit(headers=bearer("bob"), priority=-100)
    claimed = [worker.claim().job.id for _ in range(4)]
    assert set(claimed[:2]) == {higher["id"], bobs["id"]}
    assert claimed[2:] == [high["id"], low["id"]]


def test_an_idempotency_key_gives_one_job_even_in_a_race(start_api, stored_keys):
    apis = [start_api(lease_seconds=1), start_api(lease_seconds=1)]

    def post(number: int):
        return apis[number % 2].post_job(headers={"Idempotency-Key": "k"}, seed=1)

    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(post, range(8)))

    assert [job["id"] for job in apis[0].jobs()] == list({r.json()["id"] for r in responses})
    assert sum("idempotent-replayed" in response.headers for response in responses) == 7
    wait_for(lambda: len(stored_keys()) == 1)


def test_an_idempotency_key_fits_only_the_same_app_audio_and_fields(api):
    key = {"Idempotency-Key": "k"}
    job = api.submit(headers=key, source_lang="fr", metadata='{"a": 1, "b": 2}')
    same = {"source_lang": "FR", "metadata": '{"b":2,"a":1}', "priority": 0}

    assert api.submit(FRENCH, "renamed.flac", key, **same)["id"] == job["id"]
    assert_problem(api.post_job(SPANISH, headers=key, **same), 422, "idempotency_conflict")
    for change in ({"seed": 0}, {"metadata": "{}"}, {"priority": 1}):
        assert_problem(api.post_job(headers=key, **same | change), 422, "idempotency_conflict")
    assert api.submit(headers=key | bearer("bob"), **same)["id"] != job["id"]


@pytest.mark.parametrize("storage_kind", ["folder"])
def test_no_job_without_storage(api, tmp_path):
    (tmp_path / "storage").write_text("a file where the folder should be")

    for response in (api.post_job(), api.get("/readyz")):
        assert str(tmp_path) not in assert_problem(response, 503, "storage_unavailable")["detail"]
        assert int(response.headers["retry-after"]) > 0
    assert not api.jobs()


def test_without_redis_the_api_says_when_to_retry_and_then_recovers(api, redis_server):
    job = api.submit()
    redis_server.kill()

    for response in (api.post_job(), api.get(job["urls"]["self"]), api.get("/readyz")):
        assert_problem(response, 503, "store_unavailable")
        assert int(response.headers["retry-after"]) > 0
    assert api.get("/healthz").status_code == 200

    redis_server.start()
    assert api.get("/readyz").status_code == 200
    assert api.jobs() == [job]
