"""Dubbed videos, checked with FFmpeg's own programs."""

import io
import pickle
from functools import partial

import numpy as np
import pytest
import soundfile

from hibiki_infer.errors import NoVideoTrack, UnsupportedVideo
from hibiki_infer.frames import FRAME_RATE, SAMPLE_RATE
from hibiki_infer.publishing.video import video_format
from tests.library.recordings import CLIPS
from tests.library.stand_in import hear, parrot, say, silence
from tests.media import ffmpeg, ffprobe, film, sound_of

# Words at frames 10 and 16, and at 70 and 76.
TALK = np.concatenate([silence(10), say([1, 2]), silence(48), say([3, 4])])
MUSIC_HZ = 3_000


@pytest.fixture
def dub(scripted, tmp_path):
    """Films some samples, translates the film with each word said back 20 higher, and dubs it."""

    def answer(request, stretch):
        reply = parrot(request, stretch)
        reply.words = [(number + 20, at) for number, at in reply.words]
        return reply

    def run(extension, samples=TALK, *, to=None, stretch=1, options=None, **how):
        soundfile.write(tmp_path / "talk.wav", samples, SAMPLE_RATE)
        original = film(tmp_path / "talk.wav", tmp_path / f"talk.{extension}", **how)
        translator, _ = scripted(partial(answer, stretch=stretch))
        dubbed = tmp_path / f"dubbed.{to or video_format(original)}"
        translator.translate(original, **options or {}).save(dubbed)
        return original, dubbed

    return run


def packets(path, stream="v"):
    shown = ("-select_streams", stream, "-show_packets", "-show_data_hash", "md5")
    return [(p["data_hash"], float(p["pts_time"])) for p in ffprobe(path, *shown)["packets"]]


def onsets(samples):
    """The second at which each word that stands out from the lowered original starts."""
    return {n: at / FRAME_RATE for n, at in hear(np.where(abs(samples) > 0.07, samples, 0))}


def level(samples, start, end, hertz):
    part = samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
    return 2 * abs(np.mean(part * np.exp(2j * np.pi * hertz * np.arange(len(part)) / SAMPLE_RATE)))


@pytest.mark.parametrize("extension", ["mp4", "mov", "mkv", "webm"])
@pytest.mark.parametrize(("sound_at", "picture_at"), [(1.6, 0), (0, 1.6)])
def test_the_picture_is_copied_and_the_english_starts_with_its_speaker(
    dub, extension, sound_at, picture_at
):
    original, dubbed = dub(extension, sound_at=sound_at, picture_at=picture_at)

    assert dubbed.suffix == original.suffix
    assert packets(dubbed) == packets(original)
    spoken = {20 + n: sound_at + at / FRAME_RATE for n, at in hear(TALK)}
    assert onsets(sound_of(dubbed, 0)) == pytest.approx(spoken, abs=0.17)
    assert packets(dubbed, "a:1") == packets(original, "a:0")
    cues = ffprobe(dubbed, "-select_streams", "s", "-show_packets")["packets"]
    starts = [float(cue["pts_time"]) for cue in cues if int(cue["size"]) > 2]
    assert starts == pytest.approx([spoken[21], spoken[23]], abs=0.17)


@pytest.mark.parametrize("extension", ["mp4", "webm"])
def test_the_tracks_say_what_they_are(dub, extension):
    _, dubbed = dub(extension)

    picture, voice_over, original, subtitles = ffprobe(dubbed)["streams"]
    assert (picture["codec_type"], subtitles["codec_type"]) == ("video", "subtitle")
    assert (voice_over["disposition"]["default"], original["disposition"]["default"]) == (1, 0)
    assert voice_over["tags"]["language"] == subtitles["tags"]["language"] == "eng"
    assert b"\n21 22" in ffmpeg("-i", dubbed, "-map", "0:s", "-f", "webvtt", "-")


def test_the_original_is_lowered_only_under_the_english(dub):
    music = 0.02 * np.sin(2 * np.pi * MUSIC_HZ * np.arange(len(TALK)) / SAMPLE_RATE)

    _, dubbed = dub("mp4", TALK + music)

    mix = sound_of(dubbed, 0)
    assert level(mix, 0.1, 0.4, MUSIC_HZ) == pytest.approx(0.02, rel=0.1)
    assert level(mix, 0.9, 1.5, MUSIC_HZ) < 0.005
    assert level(mix, 2.5, 5, MUSIC_HZ) == pytest.approx(0.02, rel=0.1)


def test_english_that_outlasts_the_picture_is_not_cut_off(dub):
    _, dubbed = dub("mp4", say(range(10)), stretch=1.5)

    heard = onsets(sound_of(dubbed, 0))
    assert len(heard) == 10
    assert max(heard.values()) > 6


def test_a_range_is_dubbed_in_its_place(dub):
    original, dubbed = dub("mp4", options={"start": 4})

    assert packets(dubbed) == packets(original)
    assert onsets(sound_of(dubbed, 0)) == pytest.approx(
        {1: 0.8, 2: 1.28, 23: 5.6, 24: 6.08}, abs=0.17
    )


def test_a_broadcast_with_a_late_clock_becomes_an_mp4(dub):
    broadcast = ("-output_ts_offset", 40_000, "-c:a", "mp2", "-ar", 48_000, "-ac", 2)

    _, dubbed = dub("ts", arguments=broadcast)

    found = ffprobe(dubbed)
    assert [s["codec_name"] for s in found["streams"]] == ["h264", "aac", "aac", "mov_text"]
    assert float(found["format"]["duration"]) < 8
    assert onsets(sound_of(dubbed, 0))[23] == pytest.approx(5.6, abs=0.17)


def test_a_video_without_speech_keeps_its_sound(dub):
    hum = 0.1 * np.sin(2 * np.pi * MUSIC_HZ * np.arange(48_000) / SAMPLE_RATE)

    _, dubbed = dub("mp4", hum)

    assert level(sound_of(dubbed, 0), 0.2, 1.8, MUSIC_HZ) == pytest.approx(0.1, rel=0.1)


def test_a_container_that_cannot_take_the_picture_names_those_that_can(dub, tmp_path):
    with pytest.raises(UnsupportedVideo, match=r"\(h264\) cannot be copied into webm. Ask for mp4"):
        dub("mp4", to="webm")
    assert not list(tmp_path.glob("*dubbed*")) + list(tmp_path.glob(".*"))


def test_a_cover_is_no_picture(tmp_path):
    cover = ("-f", "lavfi", "-i", "color=s=16x16:d=0.04", "-disposition:v", "attached_pic")
    ffmpeg("-i", CLIPS / "fr.flac", *cover, "-map", "0", "-map", "1", tmp_path / "song.mp3")

    with pytest.raises(NoVideoTrack):
        video_format(tmp_path / "song.mp3")


def test_an_open_file_has_to_be_given_again(scripted, tmp_path):
    translator, _ = scripted()
    original = io.BytesIO(film(CLIPS / "fr.flac", tmp_path / "talk.mp4").read_bytes())
    result = pickle.loads(pickle.dumps(translator.translate(original)))

    with pytest.raises(ValueError, match="original="):
        result.save(tmp_path / "dubbed.mp4")
    result.save(tmp_path / "dubbed.mp4", original=original)

    assert len(ffprobe(tmp_path / "dubbed.mp4")["streams"]) == 4


def test_a_recording_is_not_replaced_by_its_own_dub(scripted, tmp_path):
    translator, _ = scripted()
    original = film(CLIPS / "fr.flac", tmp_path / "talk.mp4")

    with pytest.raises(ValueError, match="would replace"):
        translator.translate(original).save(original)


def test_a_picture_that_would_come_out_wrong_is_refused(scripted, tmp_path):
    translator, _ = scripted()
    joined = io.BytesIO(film(CLIPS / "fr.flac", tmp_path / "talk.mp4").read_bytes() * 2)

    with pytest.raises(UnsupportedVideo, match="Convert the video first"):
        video_format(film(CLIPS / "fr.flac", tmp_path / "out-of-order.avi"))
    with pytest.raises(UnsupportedVideo, match="end to end"):
        translator.translate(joined).write(io.BytesIO(), "mp4", original=joined)
