"""Where the command's results go. No slip on the command line may cost anyone a file."""

import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from hibiki_cli.batch.plan import STDOUT, Wanted, plan
from hibiki_cli.errors import UsageError
from hibiki_cli.main import app
from tests.library.recordings import CLIPS, INPUTS


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(CLIPS / "fr.flac", "fr.flac")


def outputs(*inputs, **wanted):
    return [str(path) for item in plan(inputs, Wanted(**wanted)) for path in item.outputs.values()]


def test_tokens_mistaken_for_a_switch_replaces_no_recording():
    with pytest.raises(UsageError, match=r"would replace fr\.flac"):
        outputs("b.flac", tokens="fr.flac")


def test_an_empty_input_is_not_the_current_folder():
    result = CliRunner().invoke(app, ["translate", "", "--model", "digits"])
    assert str(result.exception) == "One of the inputs is an empty string."


def test_an_input_is_never_an_output_under_any_name():
    shutil.copy("fr.flac", "talk.wav")
    Path("symbolic.wav").symlink_to("talk.wav")
    Path("hard.wav").hardlink_to("talk.wav")

    for output in ("talk.wav", "./talk.wav", "symbolic.wav", "hard.wav"):
        with pytest.raises(UsageError, match="is an input"):
            outputs("talk.wav", output=output)
    with pytest.raises(UsageError, match="is an input"):
        outputs("talk.wav", tokens="talk.wav")
    assert outputs("fr.flac", "fr.en.wav", overwrite=True) == ["fr-2.en.wav", "fr.en.en.wav"]


@pytest.mark.parametrize("output", [None, "."])
def test_only_what_is_missing_is_made(output):
    Path("fr.en.srt").touch()
    assert outputs(".", output=output, subtitles="srt") == ["fr.en.wav"]

    Path("fr.en.wav").touch()
    (item,) = plan(["."], Wanted(output, subtitles="srt"))
    assert item.finished
    assert outputs(".", output=output, formats="wav,mp3") == ["fr.en.mp3"]
    assert outputs(".", output=output, subtitles="srt", overwrite=True) == [
        "fr.en.wav",
        "fr.en.srt",
    ]


def test_a_dubbed_video_of_any_kind_is_finished_and_no_new_input():
    Path("fr.en.webm").touch()

    (item,) = plan(["."], Wanted(formats="video"))

    assert (item.finished, item.kept) == (True, [Path("fr.en.webm")])


def test_a_transcript_is_printed_also_for_what_is_finished():
    Path("fr.en.wav").touch()

    (item,) = plan(["fr.flac"], Wanted(transcript=True))

    assert (item.finished, item.outputs) == (False, {})


def test_a_file_that_is_named_is_replaced():
    for name in ("out.mp3", "out.srt", "words.json"):
        Path(name).touch()

    made = outputs("fr.flac", output="out.mp3", tokens="words.json", subtitles="srt")

    assert made == ["out.mp3", "words.json"]


def test_recordings_of_one_name_get_outputs_of_their_own():
    assert outputs("a.mp3", "a.ogg") == ["a.mp3.en.wav", "a.ogg.en.wav"]
    assert outputs("x/a.mp3", "y/a.mp3", output="o") == ["o/a.mp3.en.wav", "o/a.mp3-2.en.wav"]
    assert outputs("x/a.mp3", "y/A.ogg", output="o") == ["o/a.en.wav", "o/A-2.en.wav"]


def test_a_url_names_a_file_in_the_output_folder_only():
    urls = ("https://host.test/a/..%2F..%2F.talk.mp3?key=1/x", "https://host.test/..")

    assert outputs(*urls, output="o") == ["o/talk.en.wav", "o/recording.en.wav"]


def test_only_a_bare_dash_is_standard_output():
    piped, named = (plan(["fr.flac"], Wanted(output))[0].outputs["wav"] for output in ("-", "./-"))

    assert piped is STDOUT
    assert named is not STDOUT


@pytest.mark.parametrize(
    ("inputs", "wanted", "message"),
    [
        (["a.mp3", "b.mp3"], Wanted("out.mp3"), "must be a folder"),
        (["a.mp3", "b.mp3"], Wanted("-"), "must be a folder"),
        (["a.mp3"], Wanted("out.wma"), "names no format"),
        (["a.mp3"], Wanted("out.mp3", "flac"), "does not go with"),
        (["a.mp3"], Wanted("out.mp3", "video"), "does not go with"),
        (["a.mp3"], Wanted("out.mp3", "mp3,flac"), "several formats"),
        (["a.mp3"], Wanted(formats="wma"), "takes wav, mp3"),
        (["a.mp3"], Wanted(formats="video,mp4"), "one kind of video"),
        (["a.mp3"], Wanted(subtitles="a.txt"), ".srt or .vtt"),
        (["a.mp3", "b.mp3"], Wanted(subtitles="all.srt"), "written twice"),
        (["a.mp3"], Wanted("-", transcript=True), "Only one thing"),
        (["-"], Wanted(), "add -o FILE"),
        (["http://[nowhere?secret"], Wanted(), "not a valid URL"),
    ],
)
def test_outputs_that_cannot_work_are_refused(inputs, wanted, message):
    with pytest.raises(UsageError, match=message):
        plan(inputs, wanted)


def test_a_folder_gives_its_media_and_names_what_it_passes_over(capsys):
    shutil.copy(INPUTS / "format-broadcast.mxf", ".")
    Path("all.m3u").write_text("fr.flac\n")
    Path("notes.txt").write_text("Tuesday")
    Path("fr.en.srt").touch()

    assert outputs(".") == ["format-broadcast.en.wav", "fr.en.wav"]
    assert capsys.readouterr().err.endswith("not audio or video: all.m3u, notes.txt\n")
