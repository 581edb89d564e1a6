"""Pieces that were translated earlier, or on another machine, give the same translation."""

from concurrent.futures import Future
from functools import partial

import numpy as np
import pytest

from hibiki_infer.errors import Canceled
from hibiki_infer.frames import SAMPLE_RATE
from hibiki_worker.pieces import files
from tests.library.stand_in import parrot, random_talk, recite


class Shelf:
    """A keeper whose storage is a dict. With a `helper`, it gives that every other piece."""

    def __init__(self, helper=None, gives_way_at=None):
        self.stored, self._helper, self.gives_way_at = {}, helper, gives_way_at

    @property
    def giving_way(self):
        return len(self.stored) >= (self.gives_way_at or np.inf)

    def tend(self):
        pass

    def wants_piece(self):
        return False

    def takes(self, order, *, must):
        if self._helper and order.number % 2:
            sent = files.read_order(files.write_order(order))
            self.keep(order.name, self._helper.translate_piece(sent))
        return self.is_finished(order.name)

    def is_finished(self, name):
        return name in self.stored

    def fetch(self, name):
        (future := Future()).set_result(files.read_result(self.stored[name]))
        return future

    def keep(self, name, piece):
        self.stored[name] = files.write_result(piece)


def moody(request):
    """Runs away for some seeds, and otherwise runs late, so that the seams matter."""
    if request.sampling.seed % 3 == 0:
        return recite([7] * 60, "tail_cap")
    return parrot(request, stretch=1.2)


def assert_same(result, expected):
    for name in ("words", "warnings", "finish_reason", "retries", "runaways"):
        assert getattr(result, name) == getattr(expected, name)
    for name in ("audio", "text_tokens", "codes"):
        assert np.array_equal(getattr(result, name), getattr(expected, name))


@pytest.fixture(scope="module")
def talk():
    return random_talk(np.random.default_rng(3), 150)[0]


@pytest.mark.parametrize("seed", [1, 2**70])
def test_a_shared_translation_is_the_one_that_one_engine_gives(scripted, talk, seed):
    (translator, own), (helper, other) = scripted(moody), scripted(moody, block_frames=7)
    expected = translator.translate(talk, SAMPLE_RATE, seed=seed)
    alone = len(own.samplings)

    assert_same(translator.translate(talk, SAMPLE_RATE, seed=seed, keeper=Shelf(helper)), expected)
    assert expected.retries
    assert 0 < len(other.samplings) == 2 * alone - len(own.samplings)


def test_separate_channels_are_shared_too(scripted, talk):
    (translator, _), (helper, other) = scripted(moody), scripted(moody, block_frames=7)
    translate = partial(translator.translate, np.stack([talk, talk[::-1]], 1), SAMPLE_RATE, seed=1)
    expected = translate(channels="separate")
    assert_same(translate(channels="separate", keeper=Shelf(helper)), expected)
    assert other.samplings
    assert {word.channel for word in expected.words} == {0, 1}


def test_a_translation_that_gave_way_resumes_with_nothing_done_twice(scripted, talk):
    (reference, all_at_once), (translator, engine) = scripted(moody), scripted(moody, max_rows=1)
    expected, shelf = reference.translate(talk, SAMPLE_RATE, seed=1), Shelf(gives_way_at=2)
    with pytest.raises(Canceled):
        translator.translate(talk, SAMPLE_RATE, seed=1, keeper=shelf)
    shelf.gives_way_at = None

    assert_same(translator.translate(talk, SAMPLE_RATE, seed=1, keeper=shelf), expected)
    assert len(engine.samplings) == len(all_at_once.samplings)


def test_pieces_that_were_sampled_in_another_way_are_not_used(scripted, talk):
    (translator, engine), shelf = scripted(), Shelf()
    translator.translate(talk, SAMPLE_RATE, greedy=True, keeper=shelf)
    pieces = len(engine.samplings)
    translator.translate(talk, SAMPLE_RATE, seed=0, keeper=shelf)
    assert len(engine.samplings) == 2 * pieces
