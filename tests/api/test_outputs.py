"""A job's `outputs`, range and source times. The real commands run on the digits model."""

import io
import os
import subprocess

import pytest
import soundfile

from hibiki_cli.client import ApiError, Client
from tests.api.harness import INPUTS, assert_problem
from tests.media import ffprobe
from tests.origin import Answer, Origin
from tests.servers import HIBIKI

VIDEO = (INPUTS / "video.mp4").read_bytes()


def test_outputs_that_cannot_be_made_are_refused_at_once(api):
    assert_problem(api.post_job(outputs="mp3,video"), 422, "no_video_track")
    assert_problem(api.post_job(VIDEO, outputs="webm"), 415, "unsupported_video")
    for fields in ({"outputs": "wma"}, {"outputs": "video,mkv"}, {"start": 2, "end": 1}):
        problem = assert_problem(api.post_job(VIDEO, **fields), 422, "invalid_request")
        assert list(fields)[-1] in problem["detail"]

    shown = api.submit(VIDEO, outputs="WAV, opus,mp3,opus", start=0.5, end=2)["input"]
    assert (shown["outputs"], shown["duration"]) == (["mp3", "opus"], 1.5)


def test_what_a_job_lacks_is_an_error_and_not_something_else(api, worker):
    job = api.submit()
    # Like the last release, this worker gives words no source times.
    worker.translate()
    urls = api.job(job)["urls"]

    assert (urls["mp3"], urls["video"]) == (None, None)
    for result in ("audio?format=mp3", "video"):
        problem = assert_problem(api.get(f"{urls['self']}/{result}"), 404, "format_not_made")
        assert "outputs" in problem["detail"]
    assert "three one four" in api.get(urls["srt"]).text
    assert_problem(api.get(urls["source_srt"]), 409, "no_source_times")


def test_submit_dubs_a_video_from_its_url(service, tmp_path):
    env = os.environ | {"HIBIKI_API_KEY": "alice-secret", "HIBIKI_URL": service.url}
    with Origin() as origin:
        url = origin.serve("/talk.mp4", Answer(body=VIDEO)) + "?signature=unspoken"
        command = [HIBIKI, "submit", url, "--format", "video,mp3", "--paragraphs"]
        command += ["--subtitles", "srt", "--timeline", "source"]
        run = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    assert run.returncode == 0, run.stderr
    assert "unspoken" not in run.stderr + service.api.output
    assert {path.name for path in tmp_path.iterdir()} == {
        f"talk.en.{extension}" for extension in ("mp4", "mp3", "srt", "txt")
    }
    kinds = [stream["codec_type"] for stream in ffprobe(tmp_path / "talk.en.mp4")["streams"]]
    assert kinds == ["video", "audio", "audio", "subtitle"]
    assert soundfile.info(tmp_path / "talk.en.mp3").format == "MP3"
    assert (tmp_path / "talk.en.srt").read_text().startswith("1\n00:00:00,")
    assert (tmp_path / "talk.en.txt").read_text() == "[0:00] three one four one five\n"


def test_a_range_s_words_point_into_the_whole_recording(service, tmp_path):
    with Client(service.url, "alice-secret") as client:
        job = client.wait(client.submit(INPUTS / "long-pause.flac", start=26, outputs=["flac"]).id)
        words = client.request("GET", f"{job.urls.transcript}&format=json&timeline=source").json()
        flac = client.request("GET", job.urls.flac)
        with pytest.raises(ApiError, match="has wav, flac, and no mp3"):
            client.download(job.id, tmp_path / "talk.mp3")

    assert job.output.text == "two seven one eight"
    assert 27 < words["words"][0]["start"] < words["words"][-1]["end"] < 31
    assert flac.headers["content-type"] == "audio/flac"
    assert "long-pause.en.flac" in flac.headers["content-disposition"]
    assert [(file.format, file.size) for file in job.output.files] == [("flac", len(flac.content))]
    assert soundfile.info(io.BytesIO(flac.content)).duration == job.output.duration
