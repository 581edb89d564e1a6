"""Recordings as people send them, through the digits model."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from hibiki_infer import Translator
from hibiki_infer.errors import InputError
from tests.library.expected import REFUSED, TRANSLATED
from tests.library.recordings import INPUTS, THE_CLIP, clip


@pytest.fixture(scope="module")
def results(digits: Translator):
    with ThreadPoolExecutor(len(TRANSLATED)) as pool:
        yield {
            name: pool.submit(digits.translate, INPUTS / name, greedy=True) for name in TRANSLATED
        }


@pytest.mark.parametrize("name", TRANSLATED)
def test_translated(results, name):
    result = results[name].result()

    assert (result.text, [warning.code for warning in result.warnings]) == TRANSLATED[name]


@pytest.mark.parametrize(
    ("name", "word", "earliest"),
    [
        ("long-pause.flac", 5, 27),
        ("mic-muted-11-minutes.webm", 3, 662),
        ("audio-starts-5s-after-video.mkv", 0, 5),
        ("stream-rip-clock-at-11h.webm", 0, 0),
    ],
)
def test_speech_keeps_its_time(results, name, word, earliest):
    assert earliest < results[name].result().words[word].start < earliest + 2


def test_an_offset_does_not_change_the_words(digits):
    assert digits.translate(clip() + 0.1, 24_000, greedy=True).text == THE_CLIP


@pytest.mark.parametrize("name", REFUSED)
def test_refused_before_any_model_step(scripted, name):
    translator, engine = scripted()

    with pytest.raises(InputError) as refusal:
        translator.translate(INPUTS / name)

    assert refusal.value.code == REFUSED[name]
    assert not engine.samplings
