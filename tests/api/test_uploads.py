from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.api.harness import FRENCH, INPUTS, SPANISH, assert_problem, bearer
from tests.servers import S3Server

pytestmark = pytest.mark.parametrize("storage_kind", ["s3", "folder"])


def send(upload: dict, audio: bytes) -> httpx.Response:
    return httpx.post(upload["url"], data=upload["fields"], files={"file": ("a", audio)})


def uploaded(api, audio: bytes = FRENCH) -> dict:
    upload = api.post("/v1/uploads").json()
    send(upload, audio).raise_for_status()
    return upload


def use(api, upload: dict, headers=None, **fields) -> httpx.Response:
    return api.post("/v1/jobs", json={"upload_id": upload["id"], **fields}, headers=headers)


def test_an_upload_makes_one_job_whose_audio_cannot_be_swapped(api, worker, storage_kind):
    upload = api.post("/v1/uploads").json()
    assert upload["url"].startswith(f"{api.url}/") == (storage_kind == "folder")
    assert_problem(use(api, upload), 409, "upload_incomplete")
    # Its index is at the end, so checking it takes a seek.
    memo = (INPUTS / "voice-memo.m4a").read_bytes()
    send(upload, memo).raise_for_status()
    assert_problem(use(api, upload, bearer("bob")), 422, "upload_not_found")

    job = use(api, upload, filename="memo.m4a", metadata={"a": 1}).json()
    assert (job["input"]["filename"], job["input"]["size"]) == ("memo.m4a", len(memo))
    assert job["input"]["duration"] and job["metadata"] == {"a": 1}

    send(upload, SPANISH)
    assert worker.storage.read_all(worker.claim().job.input.key) == memo
    assert_problem(use(api, upload), 422, "upload_not_found")


def test_racing_for_an_upload(api):
    once, keyed = uploaded(api), uploaded(api)
    with ThreadPoolExecutor(6) as pool:
        rivals = list(pool.map(lambda _: use(api, once), range(6)))
        repeats = list(pool.map(lambda _: use(api, keyed, {"Idempotency-Key": "k"}), range(12)))

    assert sorted(response.status_code for response in rivals) == [202, *[422] * 5]
    assert len({response.json()["id"] for response in repeats}) == 1
    assert len(api.jobs()) == 2
    assert_problem(use(api, uploaded(api), {"Idempotency-Key": "k"}), 422, "idempotency_conflict")


def test_an_upload_is_checked_like_any_file(api):
    assert_problem(use(api, uploaded(api, b"<html>no audio here</html>")), 415, "not_audio")
    assert_problem(api.post("/v1/uploads", json={"size": 2**40}), 413, "too_large")
    assert_problem(api.post("/v1/uploads", json={"bytes": 1}), 422, "invalid_request")
    assert_problem(api.post("/v1/uploads", json={"size": True}), 422, "invalid_request")
    for number in ("priority", "seed", "temperature"):
        refusal = assert_problem(use(api, {"id": "x"}, **{number: True}), 422, "invalid_request")
        assert refusal["detail"] == f"{number}: It must be a number, not true or false"


def test_the_url_takes_no_more_than_was_asked_for(api, storage_kind):
    if storage_kind == "s3" and not S3Server.is_garage:
        pytest.skip("moto checks no signatures")
    size = len(FRENCH)
    upload = api.post("/v1/uploads", json={"size": size}).json()

    assert send(upload, FRENCH + b"\0").is_client_error
    if storage_kind == "folder":
        raised = upload | {"url": upload["url"].replace(f"={size}&", f"={size + 1}&")}
        assert_problem(send(raised, FRENCH + b"\0"), 403, "invalid_link")
    assert_problem(use(api, upload), 409, "upload_incomplete")
    assert send(upload, FRENCH).is_success
    assert api.post("/v1/jobs", data={"upload_id": upload["id"]}).status_code == 202


def test_a_put_takes_exactly_the_size_that_was_given(api, storage_kind):
    assert api.post("/v1/uploads").json()["put_url"] is None
    upload = api.post("/v1/uploads", json={"size": len(FRENCH)}).json()
    if storage_kind == "folder":
        assert upload["put_url"] is None
        return
    if S3Server.is_garage:
        assert httpx.put(upload["put_url"], content=FRENCH + b"\0").is_client_error
    httpx.put(upload["put_url"], content=FRENCH).raise_for_status()
    assert use(api, upload).json()["input"]["size"] == len(FRENCH)
