"""The API behind the manual's configuration for nginx."""

import re

import httpx

from tests.api.harness import assert_problem, bearer, read_events, silent_wav
from tests.api.nginx import Nginx
from tests.servers import free_port, wait_for


def test_an_upload_a_long_wait_events_and_links_pass_through(start_api, start_worker, tmp_path):
    port = free_port()
    api = start_api(public_url=f"https://localhost:{port}")
    worker = start_worker(api)
    with (
        Nginx(tmp_path, port, api.url) as nginx,
        httpx.Client(
            base_url=nginx.url, headers=bearer("alice"), verify=nginx.trust, timeout=60
        ) as http,
    ):
        audio = silent_wav(100)
        job = http.post("/v1/jobs", files={"file": audio}, headers={"Prefer": "wait=2"}).json()
        assert job["input"]["size"] == len(audio)
        refused = http.post("/v1/jobs", files={"file": audio * 8}, headers=bearer("nobody"))
        assert_problem(refused, 401, "unauthorized")

        with http.stream("GET", job["urls"]["events"]) as response:
            events = read_events(response)
            assert next(events)[1]["status"] == "queued"
            worker.claim()
            worker.say("three")
            assert "words" in (name for name, _ in events)
            worker.finish("three one")
            *_, (_, ended) = events

        assert http.get(ended["urls"]["transcript"]).text == "three one\n"
        logged = wait_for(
            lambda: re.search(".*/transcript.*", (tmp_path / "hibiki.log").read_text())
        )
        assert "token" not in logged[0]
