import time
from urllib.parse import unquote

import httpx
import pytest

from hibiki_api.results.downloads import content_disposition
from tests.api.harness import FRENCH, assert_problem
from tests.servers import wait_for

AUDIO = bytes(range(256)) * 3000
RESULTS = ["audio", "tokens", "codes", "transcript"]


@pytest.fixture
def job(api, worker) -> dict:
    job = api.submit(FRENCH, "cœur (copie).WAV")
    worker.translate("three <one> four", AUDIO)
    return api.job(job)


def test_results_are_409_until_they_exist(api):
    url = api.submit()["urls"]["self"]
    for result in RESULTS:
        assert_problem(api.get(f"{url}/{result}"), 409, "not_ready")
    assert api.post(f"{url}/cancel").json()["urls"]["audio"] is None
    for result in RESULTS:
        assert_problem(api.get(f"{url}/{result}"), 409, "no_result")


def test_each_result_has_its_type_name_and_content(api, job):
    for route, media_type, extension, content in [
        ("audio", "audio/wav", "wav", AUDIO),
        ("tokens", "application/json", "tokens.json", b'"text_tokens":[3,7]'),
        ("codes", "application/json", "codes.json", b'"codes":[[1,2],[3,4]]'),
        ("transcript", "text/plain", "txt", b"three <one> four\n"),
        ("transcript?format=srt", "application/x-subrip", "srt", b"1\n00:00:00,000 --> "),
        ("transcript?format=vtt", "text/vtt", "vtt", b"three &lt;one&gt; four"),
        ("transcript?format=json", "application/json", "json", b'"start":2.0,"end":2.5,'),
    ]:
        response = api.get(f"{job['urls']['self']}/{route}")
        assert content in response.content
        assert response.headers["content-type"].startswith(media_type)
        name = unquote(response.headers["content-disposition"].partition("UTF-8''")[2])
        assert name == f"cœur (copie).en.{extension}"
    assert_problem(api.get(job["urls"]["transcript"] + "&format=doc"), 422, "invalid_request")


@pytest.mark.parametrize("storage_kind", ["s3", "folder"])
def test_ranges(api, job):
    def get(span: str) -> httpx.Response:
        return api.get(job["urls"]["audio"], headers={"Range": span})

    size = len(AUDIO)
    for span, start, stop in [
        ("0-0", 0, 1),
        ("1000-599999", 1000, 600_000),
        ("700000-", 700_000, size),
        ("-10", size - 10, size),
        ("-99999999", 0, size),
        ("5-99999999", 5, size),
    ]:
        response = get(f"bytes={span}")
        assert (response.status_code, response.content) == (206, AUDIO[start:stop])
        assert response.headers["content-range"] == f"bytes {start}-{stop - 1}/{size}"
    for span in (f"bytes={size}-", "bytes=-0"):
        assert_problem(get(span), 416, "range_not_satisfiable")
        assert get(span).headers["content-range"] == f"bytes */{size}"
    for ignored in ("bytes=9-5", "bytes=-", "bytes=0-1,5-6", "seconds=0-1"):
        assert (get(ignored).status_code, get(ignored).content) == (200, AUDIO)
    assert api.head(job["urls"]["audio"]).headers["content-length"] == str(size)


@pytest.mark.parametrize(
    ("uploaded", "saved"),
    [
        (None, "translation.en.wav"),
        ("..", "translation.en.wav"),
        ("../../etc/passwd", "passwd.en.wav"),
        ("C:\\Users\\me\\réunion.final.m4a", "reunion.final.en.wav"),
        ('a"b\r\nSet-Cookie; x.wav', "a_b__Set-Cookie_ x.en.wav"),
        ("会議.wav", "__.en.wav"),
        ("x" * 200, "x" * 200 + ".en.wav"),
    ],
)
def test_download_names_are_safe(uploaded, saved):
    header = content_disposition(uploaded, "wav")
    assert f'filename="{saved}"' in header
    assert header.isascii() and header.isprintable()


@pytest.mark.parametrize("pattern", ["{long} {part}", "{part} {long}", "{long}{part}{long}"])
def test_long_names_fit_a_file_system_and_stay_different(pattern):
    names = {
        unquote(content_disposition(pattern.format(long="é" * 120, part=part), "wav").split("'")[2])
        for part in (1, 2)
    }
    assert len(names) == 2
    assert all(len(name.encode()) < 220 and name.endswith(".en.wav") for name in names)


def test_links_need_no_key_and_outlive_their_process(api, job, start_api):
    api.stop()
    another = start_api()
    for name in (*RESULTS, "srt", "vtt"):
        assert httpx.get(job["urls"][name].replace(api.url, another.url)).status_code == 200


def test_a_link_opens_one_result_of_one_job(api, job, worker):
    other = api.submit()
    worker.translate()
    link = job["urls"]["audio"]

    for changed in (
        link.replace("/audio", "/transcript"),
        link.replace(job["id"], other["id"]),
        link.replace("token=", "token=9"),
        link.replace(".alice", ".bob"),
        link.partition("=")[0] + "=é",
    ):
        assert_problem(httpx.get(changed), 403, "invalid_link")
    assert_problem(httpx.get(link.replace("/audio", "")), 422, "invalid_request")


def test_links_expire(job, start_api):
    api = start_api(link_seconds=1, public_url="https://speech.example/hibiki/")
    asked = time.monotonic()
    link = api.job(job)["urls"]["audio"]
    assert link.startswith("https://speech.example/hibiki/v1/jobs/")

    path = link.removeprefix("https://speech.example/hibiki")
    wait_for(lambda: api.head(path).status_code != 200)
    assert time.monotonic() - asked >= 1
    assert_problem(api.get(path), 403, "link_expired")


def test_a_long_text_is_whole_on_the_job_and_left_out_of_lists(api, worker):
    job, text = api.submit(), " ".join(["seven"] * 1000)
    worker.translate(text)
    assert api.job(job)["output"]["text"] == text
    assert api.jobs()[0]["output"]["text"] is None


def test_delete_erases_everything_at_once(api, job, stored_keys):
    assert len(stored_keys()) == 4
    assert api.delete(job["urls"]["self"]).status_code == 204

    assert not stored_keys() and not api.jobs()
    for name, url in job["urls"].items():
        if url:
            method = "POST" if name == "cancel" else "GET"
            assert_problem(api.request(method, url), 404, "not_found")
    assert_problem(api.delete(job["urls"]["self"]), 404, "not_found")
