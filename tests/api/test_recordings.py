"""Recordings as people send them, through the real API and worker."""

import io
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from hibiki_cli.client import ApiError, Client
from tests.api.harness import INPUTS, bearer
from tests.library import hostile
from tests.library.expected import REFUSED, TRANSLATED
from tests.library.recordings import THE_CLIP, clip, encode

CALL = "call-both-talk-at-once.flac"
TWO_TRACKS = "call-one-speaker-per-track.mkv"


@pytest.fixture
def client(service):
    with Client(service.url, "bob-secret") as client:
        yield client


def test_a_call_a_chosen_track_and_huge_covers_reach_the_worker(client):
    covered = hostile.mp3_with_covers(encode(clip(), "mp3", "libmp3lame"), 4)
    submitted = [
        client.submit(INPUTS / CALL),
        client.submit(INPUTS / CALL, channels="mix"),
        client.submit(INPUTS / TWO_TRACKS, track=1),
        client.submit(covered),
    ]

    call, mixed, second, with_covers = (client.wait(job.id) for job in submitted)

    assert call.output.text == TRANSLATED[CALL][0]
    assert {word.channel for word in client.tokens(call.id).words} == {0, 1}
    assert "Channel 1: seven eight nine" in httpx.get(call.urls.srt).text
    assert mixed.input.channels == "mix" and "Channel" not in mixed.output.text
    assert (second.input.track, second.output.text, second.warnings) == (1, "two seven eight", [])
    assert with_covers.output.text == THE_CLIP


def test_the_upload_check_passes_every_good_file_and_names_what_is_wrong_with_the_others(api):
    with Client(api.url, "alice-secret") as client:
        assert {client.submit(INPUTS / name).status for name in TRANSLATED} == {"queued"}
        for name, track, code in [
            *((name, None, code) for name, code in REFUSED.items()),
            (TWO_TRACKS, 2, "no_audio_track"),
        ]:
            with pytest.raises(ApiError) as refusal:
                client.submit(INPUTS / name, track=track)
            assert refusal.value.code == code


def test_files_that_swell_the_decoder_fail_alone_and_cost_the_api_nothing(service, client):
    process = psutil.Process(service.api.popen.pid)
    before = process.memory_info().rss
    table = (INPUTS / "sample-table-of-60-million.m4a").read_bytes()

    def send(_):
        files = {"file": ("a.m4a", io.BytesIO(table))}
        answer = httpx.post(
            f"{service.url}/v1/jobs", files=files, headers=bearer("alice"), timeout=120
        )
        return answer.json()["code"]

    with ThreadPoolExecutor(3) as pool:
        codes = pool.map(send, range(3))
        job = client.submit(INPUTS / "silence.flac")

    assert list(codes) == ["damaged_audio"] * 3
    assert client.wait(job.id).status == "succeeded"
    assert process.memory_info().rss - before < 50 << 20
