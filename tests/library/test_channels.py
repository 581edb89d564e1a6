"""Which channels and which track are translated, on an engine that says each word back."""

import io
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import soundfile

from hibiki_common.words import Word, transcript
from hibiki_infer.audio.limits import Limits
from hibiki_infer.audio.reader import look_through
from hibiki_infer.audio.source import open_source
from hibiki_infer.errors import NoAudioTrack
from hibiki_infer.frames import FRAME_SAMPLES, SAMPLE_RATE
from hibiki_infer.subtitles import cues, one_at_a_time, to_srt
from tests.library.recordings import INPUTS, clip
from tests.library.stand_in import hear, parrot, random_talk, recite, say, silence


def side_by_side(*channels):
    longest = max(map(len, channels))
    return np.stack([np.pad(c, (0, longest - len(c))) for c in channels], axis=1)


def after(seconds, samples):
    return np.pad(samples, (round(seconds * SAMPLE_RATE), 0))


def from_afar(samples, seed, wet=1.0):
    """As a microphone across a room hears it, at the same power."""
    rng, length = np.random.default_rng(seed), SAMPLE_RATE // 2
    response = rng.standard_normal(length) * np.geomspace(1, 1e-3, length)
    response *= wet / np.linalg.norm(response)
    response[100] += 1
    size = len(samples) + length
    spectrum = np.fft.rfft(samples, size) * np.fft.rfft(response / np.linalg.norm(response), size)
    return np.fft.irfft(spectrum, size)[: len(samples)].astype(np.float32)


def tune(seed, length):
    rng, time = np.random.default_rng(seed), np.arange(12_000) / SAMPLE_RATE
    samples = np.zeros(length + len(time), np.float32)
    for start in range(0, length, 7_000):
        pitch = 220 * 2 ** (rng.integers(12) / 12)
        note = sum(np.sin(2 * np.pi * pitch * k * time) / k for k in (1, 2, 3))
        samples[start : start + len(time)] += 0.1 * note * np.exp(-6 * time)
    return samples[:length]


def by_channel(words):
    return {
        channel: [int(word.text) for word in words if word.channel == channel]
        for channel in {word.channel for word in words}
    }


FIRST, SECOND = side_by_side(clip("fr"), after(2.6, clip("de"))).T
AT_ONCE = np.roll(SECOND, -60_000)
HISS = np.random.default_rng(0).standard_normal(len(FIRST), np.float32) / 300


@pytest.mark.parametrize(
    ("channels", "voices"),
    [
        pytest.param((FIRST, SECOND), (0, 1), id="in turn"),
        pytest.param((FIRST, AT_ONCE), (0, 1), id="at once"),
        pytest.param((FIRST + HISS, AT_ONCE / 10 + HISS[::-1] / 5), (0, 1), id="one is quiet"),
        pytest.param((FIRST + SECOND / 10, SECOND + FIRST / 10), (0, 1), id="overheard"),
        pytest.param((HISS, FIRST, FIRST / 2, SECOND), (1, 3), id="four microphones"),
        pytest.param((FIRST, after(0.04, FIRST) / 3), (None,), id="two microphones"),
        pytest.param((FIRST, from_afar(FIRST, 0, 3) / 4 + HISS), (None,), id="one is far"),
        pytest.param((FIRST + SECOND / 2, SECOND + FIRST / 2), (None,), id="panned"),
        pytest.param([FIRST + tune(n, len(FIRST)) for n in (1, 2)], (None,), id="stereo music"),
        pytest.param((HISS, FIRST), (None,), id="one is dead"),
    ],
)
def test_only_different_speakers_are_kept_apart(channels, voices):
    assert open_source(side_by_side(*channels), SAMPLE_RATE, Limits()).channels == voices


@pytest.mark.parametrize(
    ("channels", "voices"),
    [
        pytest.param((SECOND, 0 * HISS, FIRST, 0 * HISS, AT_ONCE, 0 * HISS), (None,), id="5.1"),
        pytest.param((0 * HISS, 0 * HISS, FIRST, AT_ONCE, 0 * HISS, 0 * HISS), (2, 3), id="not"),
    ],
)
def test_surround_stays_one_mix_unless_its_bass_channel_is_a_microphone(channels, voices):
    file = io.BytesIO()
    soundfile.write(file, side_by_side(*channels), SAMPLE_RATE, format="FLAC")

    assert look_through(file, Limits(), channels="auto").plan.channels == voices


def test_what_a_microphone_overhears_is_muted_and_its_own_speaker_is_not():
    heard = side_by_side(FIRST + from_afar(SECOND, 1) / 10, SECOND + from_afar(FIRST, 2) / 10)

    voices = np.concatenate(list(open_source(heard, SAMPLE_RATE, Limits()).blocks), axis=1)

    before, kept = (np.add.reduceat(np.square(x), [0, 60_000], axis=1) for x in (heard.T, voices))
    assert np.diag(kept / before).min() > 0.99
    assert np.diag((kept / before)[::-1]).max() < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_each_channel_is_translated_whole_and_the_stream_is_the_same(scripted, seed):
    rng = np.random.default_rng(seed)
    (left, said_left), (right, said_right) = (random_talk(rng, s) for s in (70, 20 + 40 * seed))
    samples = side_by_side(left, right)
    script = partial(parrot, stretch=1.3)

    result = scripted(script, max_rows=1 + seed)[0].translate(samples, SAMPLE_RATE)
    chunks = list(scripted(script, block_frames=7)[0].translate_stream(samples, SAMPLE_RATE))

    assert by_channel(result.words) == {0: [n for n, _ in said_left], 1: [n for n, _ in said_right]}
    assert [word.start for word in result.words] == sorted(word.start for word in result.words)
    assert len(result.audio) == len(result.codes) * FRAME_SAMPLES >= len(samples)
    assert tuple(word for chunk in chunks for word in chunk.words) == result.words
    assert np.array_equal(np.concatenate([chunk.audio for chunk in chunks]), result.audio)


def test_the_mix_holds_both_voices_at_their_times(scripted):
    samples = side_by_side(np.r_[say([1, 2]), silence(200), say([5])], np.r_[silence(99), say([9])])

    result = scripted()[0].translate(samples, SAMPLE_RATE)

    assert list(hear(result.audio)) == [(int(w.text), round(w.start * 12.5)) for w in result.words]
    assert result.text == "Channel 0: 1 2\nChannel 1: 9\nChannel 0: 5"
    assert [round(word.source_start) for word in result.words] == [0, 0, 8, 17]


def test_a_runaway_on_one_channel_is_tried_again_and_named(scripted):
    def script(request):
        reply = parrot(request)
        return replace(reply, ending="tail_cap") if reply.words[0][0] == 7 else reply

    samples = side_by_side(say([1, 2, 3]), say([7, 30, 20]))
    result = scripted(script)[0].translate(samples, SAMPLE_RATE)

    assert (by_channel(result.words), result.retries) == ({0: [1, 2, 3], 1: [7, 30, 20]}, 2)
    assert "on channel 1" in result.warnings[0].message


@pytest.mark.parametrize(
    ("name", "channels", "expected"),
    [
        ("call-both-talk-at-once.flac", "mix", {None: [1]}),
        ("one-speaker-two-microphones.flac", "separate", {0: [1], 1: [1]}),
        ("quiet.flac", "separate", {None: [1]}),
    ],
)
def test_a_caller_can_overrule_the_choice(scripted, name, channels, expected):
    result = scripted(lambda _: recite([1]))[0].translate(INPUTS / name, channels=channels)

    assert by_channel(result.words) == expected


def test_another_track_with_speech_is_named_and_can_be_asked_for(scripted):
    translator, _ = scripted(lambda _: recite([1]))
    call = INPUTS / "call-one-speaker-per-track.mkv"

    first, second = translator.translate(call), translator.translate(call, track=1)

    assert "track 1 also holds speech" in first.warnings[0].message
    assert (first.track, second.track, second.warnings) == (0, 1, ())
    assert second.source_duration > first.source_duration + 2
    with pytest.raises(NoAudioTrack, match="it has 2"):
        translator.translate(call, track=2)


def test_speakers_who_overlap_keep_their_own_lines_and_cues():
    words = [Word(text, n / 2, n / 2 + 0.5, n % 2) for n, text in enumerate(["a", "x", "b", "y"])]

    assert transcript(words) == "Channel 0: a b\nChannel 1: x y"
    assert to_srt(words) == (
        "1\n00:00:00,000 --> 00:00:01,800\nChannel 0: a b\n\n"
        "2\n00:00:00,500 --> 00:00:02,300\nChannel 1: x y\n\n"
    )
    assert [(cue.start, cue.text.count("Channel")) for cue in one_at_a_time(cues(words))] == [
        (0, 1),
        (0.5, 2),
        (1.8, 1),
    ]
