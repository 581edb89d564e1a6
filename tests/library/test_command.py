"""`hibiki translate`."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile

from tests.library.recordings import CLIPS, INPUTS, THE_CLIP
from tests.media import ffmpeg
from tests.origin import Answer, Origin


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(CLIPS / "fr.flac", "fr.flac")


@pytest.fixture
def origin():
    with Origin() as server:
        yield server


def hibiki_translate(*arguments, **how):
    settings = {"HIBIKI_MODEL_ID": "digits", "HIBIKI_GREEDY": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [Path(sys.executable).with_name("hibiki"), "translate", *arguments]
    return subprocess.run(
        command, env=os.environ | settings, capture_output=True, **how or {"text": True}
    )


def files(folder="."):
    return sorted(str(path) for path in Path(folder).rglob("*") if path.is_file())


def test_one_file_with_every_output():
    Path("out.wav").write_text("an earlier result")

    run = hibiki_translate(
        *("fr.flac", "-o", "out.wav", "--transcript", "--verbose", "--source-lang", "FR-ca"),
        *("--tokens", "tokens.json", "--subtitles", "subtitles/fr.vtt"),
    )

    assert (run.returncode, run.stdout) == (0, THE_CLIP + "\n")
    assert "digits" in run.stderr
    assert "generation" in run.stderr
    tokens = json.loads(Path("tokens.json").read_text())
    assert soundfile.info("out.wav").duration == len(tokens["text_tokens"]) / tokens["frame_rate"]
    assert [word["text"] for word in tokens["words"]] == THE_CLIP.split()
    assert Path("subtitles/fr.vtt").read_text().startswith("WEBVTT")
    assert files() == ["fr.flac", "out.wav", "subtitles/fr.vtt", "tokens.json"]


def test_a_folder_goes_on_past_bad_files():
    Path("in/more").mkdir(parents=True)
    for name in ("error-page.mp3", "eleven-hours-no-length.flac", "silence.flac"):
        shutil.copy(INPUTS / name, "in")
    shutil.copy(CLIPS / "pt.flac", "in/more/[red]no extension")
    Path("in/notes.txt").write_text("Not a recording.")

    run = hibiki_translate("in", "fr.flac", "-o", "out", "--transcript", "--subtitles", "srt")

    assert (run.returncode, run.stdout) == (1, f"nine six zero\n\n{THE_CLIP}\n")
    assert "error: in/error-page.mp3: The file is not audio" in run.stderr
    assert "error: in/eleven-hours-no-length.flac: The recording is too long" in run.stderr
    assert "warning: in/silence.flac: No speech" in run.stderr
    assert "[red]no extension" in run.stderr
    assert "as not audio or video: notes.txt" in run.stderr
    names = ("fr", "more/[red]no extension", "silence")
    assert files("out") == [f"out/{name}.en.{kind}" for name in names for kind in ("srt", "wav")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.wav"], "missing.wav: No such file"),
        (["fr.flac", "--max-seconds", "2"], "too long"),
        (["fr.flac", "--source-lang", "ja"], "not from ja"),
    ],
)
def test_a_mistake_gets_one_line(arguments, message):
    run = hibiki_translate(*arguments)

    (line,) = run.stderr.splitlines()
    assert message in line
    assert (run.returncode, run.stdout, files()) == (1, "", ["fr.flac"])


def test_a_second_run_skips_what_is_finished_and_needs_no_model():
    Path("out").mkdir()
    for name in ("fr.en.wav", "fr.en.srt"):
        Path("out", name).write_text("corrected")

    run = hibiki_translate(".", "-o", "out", "--subtitles", "srt", "--model", "./no-such-model")

    assert run.returncode == 0
    assert "skipped: fr.flac: already translated to out/fr.en.wav, out/fr.en.srt" in run.stderr
    assert "--overwrite" in run.stderr
    assert Path("out/fr.en.srt").read_text() == "corrected"


def test_a_range_is_piped_in_and_out():
    Path("out.srt").write_text("an earlier result")

    run = hibiki_translate(
        *("-", "-o", "-", "--format", "mp3", "--start", "0:20"),
        *("--subtitles", "out.srt", "--timeline", "source"),
        input=(INPUTS / "long-pause.flac").read_bytes(),
    )

    assert (run.returncode, files()) == (0, ["fr.flac", "out.srt"])
    assert soundfile.info(io.BytesIO(run.stdout)).format == "MP3"
    assert re.fullmatch(
        r"1\n00:00:27,\d+ --> .*\ntwo seven one eight\n\n", Path("out.srt").read_text()
    )


def test_a_video_is_dubbed_from_its_url(origin):
    video = (INPUTS / "video.mp4").read_bytes()
    url = origin.serve("/talks/a%20talk.mp4", Answer(503), Answer(body=video))
    Path("a talk.en.txt").write_text("corrected")

    run = hibiki_translate(
        *(f"{url}?signature=secret", "fr.flac", f"{origin.url}/gone.mp4?signature=secret"),
        *("--format", "video,opus", "--paragraphs"),
    )

    assert run.returncode == 1
    assert "error: fr.flac: The recording has no picture" in run.stderr
    assert "gone.mp4: The recording's server answered 404" in run.stderr
    assert "kept a talk.en.txt" in run.stderr
    assert "secret" not in run.stderr
    assert files() == ["a talk.en.mp4", "a talk.en.opus", "a talk.en.txt", "fr.flac"]
    assert Path("a talk.en.txt").read_text() == "corrected"
    assert THE_CLIP.encode() in ffmpeg("-i", "a talk.en.mp4", "-f", "srt", "-")
