import io
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

from hibiki_common.words import on_source_clock
from hibiki_infer import Word
from hibiki_infer.errors import NoAudio
from hibiki_infer.frames import FRAME_RATE, SAMPLE_RATE
from hibiki_infer.pipeline.alignment import Phrase, align
from tests.library.recordings import INPUTS, clip, encode
from tests.library.stand_in import WORD_FRAMES, parrot, random_talk, say, silence


@pytest.mark.parametrize("seed", range(3))
def test_words_lie_in_order_where_they_were_said(scripted, seed):
    translator, _ = scripted()
    samples, said = random_talk(np.random.default_rng(seed), 120)

    words = translator.translate(samples, SAMPLE_RATE).words

    for word, (_, frame) in zip(words, said, strict=True):
        assert frame / FRAME_RATE - 0.5 < word.source_start < word.source_end
        assert word.source_end < (frame + WORD_FRAMES) / FRAME_RATE + 0.5
    assert all(word.source_end <= following.source_start for word, following in pairwise(words))


def test_english_that_runs_long_is_placed_within_the_speech(scripted):
    translator, _ = scripted(partial(parrot, stretch=1.5))
    samples = np.concatenate([say(range(10)), silence(25), say(range(10, 20))])

    words = translator.translate(samples, SAMPLE_RATE).words

    assert words[-1].start > 16
    assert words[9].source_end <= 4.8
    assert 6.8 <= words[10].source_start < words[-1].source_end <= 11.6


def test_words_are_not_spread_over_the_music_before_the_speech():
    music = [Phrase(start, start + 25, 6) for start in range(0, 150, 25)]
    words = [Word("word", 14 + 0.4 * index, 14.4 + 0.4 * index) for index in range(10)]

    places = align(words, [*music, Phrase(150, 175, 6), Phrase(175, 200, 6)])

    # The speech starts at 12 s, and nothing tells the last phrase of the music from it.
    assert places[0][0] >= 10
    assert places[-1][1] == 16


def test_any_number_of_words_fit_one_short_phrase():
    places = align([Word("la", at, at + 1) for at in range(200)], [Phrase(25, 27, 1)])

    assert (len(places), places[0][0], places[-1][1]) == (200, 2, 2.16)


def test_the_model_s_words_skip_a_long_pause(digits):
    words = digits.translate(INPUTS / "long-pause.flac", greedy=True).words

    first_ends = len(clip()) / SAMPLE_RATE
    assert [word.source_end <= first_ends for word in words] == [True] * 5 + [False] * 4
    assert words[5].source_start >= first_ends + 24.9


def test_the_source_clock_takes_the_place_of_the_english_one():
    words = [Word("late", 3, 4, 0, 2, 2.5), Word("early", 3.5, 5, 1, 1, 1.5)]

    assert on_source_clock(words) == [Word("early", 1, 1.5, 1), Word("late", 2, 2.5, 0)]
    with pytest.raises(ValueError, match="no source times"):
        on_source_clock([Word("streamed", 0, 1)])


def test_a_range_keeps_the_recording_s_clock(scripted):
    translator, _ = scripted()
    samples = np.concatenate([say([1, 2]), silence(238), say([3, 4]), silence(38), say([5])])

    result = translator.translate(samples, SAMPLE_RATE, start=19.5, end=23)

    assert result.text == "3 4"
    assert result.source_duration == 3.5
    assert result.words[0].source_start == pytest.approx(20, abs=0.1)
    assert result.words[0].start < 2
    (silent,) = translator.translate(samples, SAMPLE_RATE, start=5, end=10).warnings
    assert (silent.code, silent.start, silent.end) == ("no_speech", 5, 10)


def test_a_range_has_only_the_warnings_that_touch_it(scripted):
    translator, _ = scripted()

    def codes(**part):
        return [w.code for w in translator.translate(INPUTS / "cut-short.wav", **part).warnings]

    assert "cut_short" in codes(start=0.2)
    assert "cut_short" not in codes(end=0.8)


def test_a_range_must_hold_some_of_the_recording(scripted):
    translator, _ = scripted()

    with pytest.raises(NoAudio, match="from 1:00: the recording ends at 0:01"):
        translator.translate(say([1, 2]), SAMPLE_RATE, start=60)
    for start, end in [(-1, None), (2, 2), (None, 0), (float("nan"), None)]:
        with pytest.raises(ValueError, match="before end"):
            translator.translate(say([1, 2]), SAMPLE_RATE, start=start, end=end)


@pytest.mark.parametrize(
    "format", [("mp3", "libmp3lame"), ("ogg", "libopus"), ("ipod", "aac"), ("flac", "flac")]
)
def test_a_range_of_a_file_is_timed_as_in_the_whole(scripted, format):
    translator, _ = scripted()
    talk = np.concatenate([say([1, 2]), silence(88), say([3, 4]), silence(60), say([5])])
    file = io.BytesIO(encode(talk, *format, rate=SAMPLE_RATE))

    result = translator.translate(file, start=7.2, end=10)

    assert (result.text, result.warnings) == ("3 4", ())
    assert result.words[0].source_start == pytest.approx(8, abs=0.09)
