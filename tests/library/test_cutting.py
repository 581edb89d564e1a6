import numpy as np
import pytest

from hibiki_infer.frames import FRAME_SAMPLES, SAMPLE_RATE
from hibiki_infer.pipeline import cutting
from hibiki_infer.pipeline.cutting import LONG_SILENCE_FRAMES
from tests.library.recordings import clip
from tests.library.stand_in import hear, hum, loud_frames, random_talk, say, silence


def cut(samples, longest=75, block=100_000):
    blocks = (samples[start : start + block] for start in range(0, len(samples), block))
    return list(cutting.cut(blocks, longest))


def noise(length, decibels, slope=0, seed=0):
    """White at slope 0, pink at 0.5 and brown at 1."""
    spectrum = np.fft.rfft(np.random.default_rng(seed).standard_normal(length))
    hertz = np.maximum(np.fft.rfftfreq(length, 1 / SAMPLE_RATE), 20)
    samples = np.fft.irfft(spectrum / hertz**slope, length)
    return (samples / samples.std() * 10 ** (decibels / 20)).astype(np.float32)


def peak_db(samples):
    return 20 * np.log10(np.abs(samples).max())


@pytest.mark.parametrize("name", ["fr", "es", "pt", "de", "long"])
def test_a_clip_that_needs_nothing_is_one_untouched_piece(name):
    (piece,) = cut(clip(name))

    assert piece.span.start == 0
    assert np.array_equal(piece.samples, clip(name))


@pytest.mark.parametrize("seed", range(25))
def test_every_word_is_whole_in_exactly_one_piece(seed):
    rng = np.random.default_rng(seed)
    longest = rng.choice([8, 20, 75])
    pauses = [(1, 2), (1, 1, 2, 4, 12), (1, 2, 4, 12, 30, 49, 50, 120, 1200)][seed % 3]
    samples, words = random_talk(rng, rng.uniform(1, 240), pauses)
    samples += rng.standard_normal(len(samples), np.float32) * rng.choice([0, 1e-4, 5e-3])

    pieces = cut(samples, longest, block=int(rng.integers(5_000, 500_000)))

    assert [(n, p.span.start + at) for p in pieces for n, at in hear(p.samples)] == words
    stop = 0
    for piece in pieces:
        assert piece.span.start >= stop
        stop = piece.span.stop
        assert len(piece.samples) <= longest * SAMPLE_RATE
        original = samples[piece.span.start * FRAME_SAMPLES : stop * FRAME_SAMPLES]
        assert np.array_equal(piece.samples, original)
        loud = np.flatnonzero(np.r_[True, loud_frames(piece.samples), True])
        assert np.diff(loud).max() <= LONG_SILENCE_FRAMES


def test_a_pause_between_sentences_is_preferred_to_one_between_words():
    first = say(range(40), pause=3)
    samples = np.concatenate([first, first, silence(8), first, first])

    assert [len(list(hear(piece.samples))) for piece in cut(samples)] == [80, 80]


def test_speech_with_no_pause_is_cut_where_it_is_quietest():
    syllable = np.concatenate([hum(3, 3), hum(9, 2, peak=0.12)])
    samples = np.tile(syllable, 250)
    samples[603 * FRAME_SAMPLES : 605 * FRAME_SAMPLES] /= 4

    assert [(piece.span.start, piece.span.stop) for piece in cut(samples)] == [
        (0, 604),
        (604, 1250),
    ]


@pytest.mark.parametrize("slope", [0, 0.5, 1])
@pytest.mark.parametrize("decibels", [-70, -45, -20])
def test_steady_noise_is_not_speech(decibels, slope):
    assert cut(noise(60 * SAMPLE_RATE + 7, decibels, slope)) == []


def test_hum_and_an_offset_are_not_speech():
    time = np.arange(20 * SAMPLE_RATE + 7, dtype=np.float32) / SAMPLE_RATE

    assert cut(0.2 + 0.05 * np.sin(2 * np.pi * 50 * time)) == []


def test_a_long_pause_is_skipped_in_a_noisy_room_too():
    samples = np.concatenate([clip("fr"), silence(300), clip("es")])

    first, second = cut(samples + noise(len(samples), -32, slope=0.5))

    assert first.span.start == 0
    assert 25 <= first.span.stop <= 34
    assert 318 <= second.span.start <= 328


@pytest.mark.parametrize("peak", [-22, -45, -60])
def test_quiet_speech_is_raised(peak):
    (piece,) = cut(clip() * np.float32(10 ** ((peak - peak_db(clip())) / 20)))

    assert -15 < peak_db(piece.samples) < -9


def test_a_quiet_speaker_is_raised_and_the_loud_one_before_is_not():
    loud = clip("es")

    (piece,) = cut(np.concatenate([loud, silence(6), clip("fr") / 100]))

    assert np.allclose(piece.samples[: len(loud)], loud, atol=1e-3)
    assert -15 < peak_db(piece.samples[len(loud) :]) < -9


def test_gain_stops_before_the_noise_gets_loud():
    samples = np.concatenate([clip() / 50, silence(30)])

    (piece,) = cut(samples + noise(len(samples), -60))

    assert -25 < peak_db(piece.samples) < -18
    assert 20 * np.log10(piece.samples[-SAMPLE_RATE:].std()) < -39


@pytest.mark.parametrize("slope", [0, 0.5, 1])
def test_breaths_and_rustles_are_not_raised(slope):
    bursts = [noise(8 * FRAME_SAMPLES, -50, slope, seed) for seed in range(20)]
    samples = np.concatenate([part for burst in bursts for part in (burst, silence(12))])

    (piece,) = cut(samples)

    assert np.array_equal(piece.samples, samples)


def test_floats_on_an_integer_scale_are_brought_down():
    (piece,) = cut(clip() * 32768)

    assert np.abs(piece.samples).max() == 1
