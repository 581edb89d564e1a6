"""The real commands, on the digits model."""

import io
import json
import os
import shutil
import subprocess
import wave

import httpx
import psutil
import pytest

from tests.api.harness import FRENCH, INPUTS, bearer, silent_wav
from tests.servers import CLIPS, HIBIKI, wait_for


@pytest.fixture
def http(service):
    with httpx.Client(base_url=service.url, headers=bearer("bob"), timeout=120) as client:
        yield client


def test_a_recording_comes_back_as_english_and_the_log_gives_nothing_away(service, http):
    location = http.post("/v1/jobs", files={"file": FRENCH}).headers["location"]

    def ended() -> dict | None:
        job = http.get(location, headers={"Prefer": "wait=60"}).json()
        return job["completed_at"] and job

    job = wait_for(ended, 240)
    assert (job["status"], job["model"], job["attempts"]) == ("succeeded", "digits", 1)
    assert job["output"]["text"] == "three one four one five"
    assert job["progress"] == 1 and job["metrics"]["generation"] > 0
    tokens = httpx.get(job["urls"]["tokens"]).json()
    with wave.open(io.BytesIO(httpx.get(job["urls"]["audio"]).content)) as wav:
        assert wav.getparams()[:4] == (1, 2, 24_000, 1_920 * len(tokens["text_tokens"]))
    assert len(httpx.get(job["urls"]["codes"]).json()["codes"]) == len(tokens["text_tokens"])

    lines = [json.loads(line) for line in service.api.output.splitlines()]
    accepted = {"message": "POST /v1/jobs", "app": "bob", "job_id": job["id"], "status": 202}
    assert any(line.items() >= accepted.items() for line in lines)
    for private in ("bob-secret", job["urls"]["audio"].partition("=")[2], "three one"):
        assert private not in service.api.output


def test_submit_saves_each_result_and_goes_on_past_a_bad_file(service, tmp_path):
    for source in (CLIPS / "es.flac", INPUTS / "error-page.mp3", INPUTS / "silence.flac"):
        shutil.copy(source, tmp_path)
    command = [HIBIKI, "submit", ".", "missing.wav", "-o", "out", "--url", service.url]
    command += ["--transcript", "--tokens", "json", "--subtitles", "vtt"]
    env = os.environ | {"HIBIKI_API_KEY": "bob-secret"}

    run = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    assert (run.returncode, run.stdout) == (1, "two seven one eight\n\n"), run.stderr
    for line in ("error: error-page.mp3", "error: missing.wav", "warning: silence.flac"):
        assert line in run.stderr
    saved = {f"{name}.en.{kind}" for name in ("es", "silence") for kind in ("wav", "json", "vtt")}
    assert {path.name for path in (tmp_path / "out").iterdir()} == saved
    assert "two seven" in (tmp_path / "out" / "es.en.vtt").read_text()

    locally = [HIBIKI, "translate", "es.flac", "--model", "digits", "--greedy", "--tokens", "json"]
    subprocess.run(locally, cwd=tmp_path, check=True)
    assert (tmp_path / "es.en.json").read_bytes() == (tmp_path / "out/es.en.json").read_bytes()


def test_a_large_upload_is_not_held_in_memory(service, http, tmp_path):
    large = tmp_path / "large.wav"
    large.write_bytes(silent_wav(4_000))
    process = psutil.Process(service.api.popen.pid)
    before, seen = process.memory_info().rss, []

    class MemoryWatchingFile(io.FileIO):
        def read(self, size=-1):
            seen.append(process.memory_info().rss)
            return super().read(size)

    with MemoryWatchingFile(large) as file:
        job = http.post("/v1/jobs", files={"file": ("large.wav", file)}).json()
    http.delete(job["urls"]["self"]).raise_for_status()

    assert job["input"]["size"] == large.stat().st_size > 180 * 2**20
    assert max(seen) - before < 50 * 2**20
