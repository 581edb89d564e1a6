import json
from functools import partial

import numpy as np
import pytest

from hibiki_infer.engine.row import tail_cap
from hibiki_infer.errors import DatasetError
from hibiki_infer.frames import EOS, PADDING, WORD_FOLLOWS
from hibiki_lab.evaluation.pairs import read_rows
from hibiki_lab.training.codes import CodeCache
from hibiki_lab.training.examples import Target, Variation, spoken, spread
from hibiki_lab.training.pairs import EncodedPair, encode_pair, parse_pair
from hibiki_lab.training.starting_point import starting_point
from tests.engine.references import DATA, EXPECTED

SILENCE = np.array([7, 7])
_, W = PADDING, WORD_FOLLOWS
DELAYED = Variation(max_delay=0.5, source_noise=0)


@pytest.fixture(scope="module")
def start():
    with starting_point("digits", None) as start:
        yield start


def parsed(start, path):
    return read_rows(path, lambda line: parse_pair(line, start.tokenizer, start.config))


def test_words_start_at_their_frames_or_as_soon_as_there_is_room():
    frames = spoken([[10, 11, 12], [20], [30, 31]], [0, 1, 6], np.ones((7, 2), int), SILENCE)
    assert frames[:, 0].tolist() == [_, W, 10, 11, 12, 20, _, W, 30, 31]
    assert frames[:, 1].tolist() == [7, 7, 1, 1, 1, 1, 1, 1, 1, 7]


def test_untimed_words_are_spread_over_the_speech_and_not_the_pauses():
    speech = np.array([0] * 5 + [1] * 4 + [0] * 10 + [1] * 8, bool)
    assert spread(["one", "two", "six"], speech) == [5, 19, 23]


@pytest.mark.parametrize(("silent", "delay", "shift"), [(0, 0, 0), (0, 9, 9), (6, 4, 0), (6, 9, 3)])
def test_a_target_that_starts_late_is_delayed_only_by_the_rest(silent, delay, shift):
    said = spoken([[10]], [silent], np.ones((10, 2), int), SILENCE)
    frames = Target(said, silent, source_frames=30).delayed(delay, SILENCE)
    assert frames[:, 0].tolist().index(10) == 2 + silent + shift
    assert len(frames) == 32  # EOS may not come before the end marker


def test_no_delay_teaches_the_model_to_pass_the_tail_cap():
    said = spoken([[10]], [0], np.ones((150, 2), int), SILENCE)
    assert len(Target(said, 0, 60).delayed(30, SILENCE)) == 2 + 60 + tail_cap(60) - 1


def test_an_example_holds_what_the_engine_would_feed(start, write_pairs, tmp_path):
    (pair,) = parsed(start, write_pairs({}))
    coder, cache = start.coder(), CodeCache(tmp_path / "codes")
    encode = partial(encode_pair, pair, coder=coder, cache=cache, config=start.config)
    draw = partial(
        EncodedPair.draw,
        random=np.random.default_rng(0),
        silence=coder.silence,
        config=start.config,
    )
    undelayed = encode(Variation(max_delay=0, source_noise=0))
    encoded = encode(DELAYED)
    drawn = [draw(encoded) for _ in range(200)]
    source = EXPECTED["pt.codes"][:, :8]
    for example in drawn:
        np.testing.assert_array_equal(example[2 : 2 + len(source), 9:], source)
        assert np.flatnonzero(example[:, 9] == 2048).tolist() == [2 + len(source)]
        assert np.flatnonzero(example[:, 0] == EOS).tolist() == [len(example) - 2, len(example) - 1]
        assert [word.text for word in start.tokenizer.words(example[:, 0])] == pair.words
    firsts = {int(np.argmax(example[:, 0] > PADDING)) - 2 for example in drawn}
    assert firsts == set(range(encoded.target.silent_frames_before, len(source) // 2 + 1))

    clean, noisy = (draw(encode(Variation(max_delay=0, source_noise=n))) for n in (0, 0.5))
    assert len(clean) == min(map(len, drawn))
    assert (noisy[:, :9] == clean[:, :9]).all() and (noisy[2 + len(source), 9:] == 2048).all()
    assert 0.4 < (noisy[:, 9:] != clean[:, 9:]).mean() < 0.6

    for recording in (pair.source, pair.target):
        recording.path.unlink()
    np.testing.assert_array_equal(encode(undelayed.variation).source, undelayed.source)
    again = encode(DELAYED)
    np.testing.assert_array_equal(again.source, encoded.source)
    np.testing.assert_array_equal(again.target.frames, encoded.target.frames)


def test_a_target_in_codes_is_taken_as_it_is(start, write_pairs, tmp_path):
    said = EXPECTED["es.frames"][:, 1:]
    codes = json.dumps({"frame_rate": 12.5, "codes": [[-1] * 8, *said.tolist()]})
    (tmp_path / "es.json").write_text(codes, encoding="utf-8-sig")
    (pair,) = parsed(start, write_pairs({"target": "es.json"}))
    cache = CodeCache(tmp_path / "codes")
    target = encode_pair(pair, DELAYED, start.coder(), cache, start.config).target
    # The model's own silence, which it starts with, fills the lead-in and the gap.
    np.testing.assert_array_equal(target.frames[:, 1:], np.vstack([said[:3], said]))
    assert target.silent_frames_before == 1 + np.argmax(EXPECTED["es.frames"][:, 0] > PADDING)


@pytest.mark.parametrize("codes", ["[]", "[[1, 2]]", "[[1], [1, 2]]", "7", "[", str([[2048] * 8])])
def test_a_bad_file_of_codes_is_named(start, write_pairs, tmp_path, codes):
    (tmp_path / "bad.json").write_text(f'{{"codes": {codes}}}')
    with pytest.raises(DatasetError, match=r"line 1: 'bad\.json'.*frames of 8 codes, up to 2047"):
        parsed(start, write_pairs({"target": "bad.json"}))


def test_word_times_are_taken_from_the_row(start, write_pairs):
    timed = {"text": "two one", "words": [{"text": "two", "start": 0.56}, {"start": 1}]}
    assert parsed(start, write_pairs(timed))[0].starts == [7, 12]


def test_every_bad_row_is_named(start, write_pairs):
    faults = [
        ({"target": None}, '"target" is missing'),
        ({"target": "gone.wav"}, "'gone.wav': No such file"),
        ({"source": str(DATA / "inputs/error-page.mp3")}, "error-page.mp3"),
        ({"text": "two Ω"}, "cannot spell 'Ω'"),
        ({"words": [{"start": 0}]}, "one entry for each of the 4 words"),
        ({"text": "two", "words": [{"start": "0:01"}]}, 'needs a "start"'),
        ({"text": "two", "words": [{"start": 1200}]}, "within the target's"),
        ({"text": "two", "words": [{"start": float("nan")}]}, "must be in order"),
    ]
    with pytest.raises(DatasetError, match="8 bad row") as raised:
        parsed(start, write_pairs({}, *(row for row, _ in faults)))
    problems = str(raised.value).split("line ")[1:]
    for number, (problem, (_, cause)) in enumerate(zip(problems, faults, strict=True), 2):
        assert problem.startswith(f"{number}: ") and cause in problem
