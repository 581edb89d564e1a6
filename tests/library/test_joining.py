"""Long recordings through the whole pipeline, on an engine that says each word back."""

import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain, repeat

import numpy as np
import pytest
import soundfile

from hibiki_infer.errors import Canceled, EngineError
from hibiki_infer.frames import FRAME_RATE, FRAME_SAMPLES, SAMPLE_RATE
from tests.library.stand_in import (
    LAG_FRAMES,
    WORD_FRAMES,
    hear,
    loud_frames,
    parrot,
    random_talk,
    say,
    silence,
)
from tests.servers import wait_for


def numbered(words):
    return [(int(word.text), round(word.start * FRAME_RATE)) for word in words]


def sentences(count):
    """That many pieces, each starting with its own number."""
    return np.concatenate([p for n in range(count) for p in (say([n % 40, 1, 2]), silence(60))])


@pytest.mark.parametrize("stretch", [1.0, 1.6])
@pytest.mark.parametrize("seed", range(10))
def test_no_word_is_lost_doubled_shortened_or_early(scripted, seed, stretch):
    rng = np.random.default_rng(seed)
    samples, spoken = random_talk(rng, rng.uniform(5, 150), (1, 1, 1, 2, 2, 2, 4, 12, 30, 120))
    translator, _ = scripted(partial(parrot, stretch=stretch), block_frames=rng.integers(1, 40))

    result = translator.translate(samples, SAMPLE_RATE)

    audio, words = result.audio, numbered(result.words)
    assert [number for number, _ in words] == [number for number, _ in spoken]
    assert list(hear(audio)) == words
    assert loud_frames(audio).sum() == len(words) * int(WORD_FRAMES * stretch)
    assert all(said >= at + LAG_FRAMES for (_, said), (_, at) in zip(words, spoken, strict=True))
    assert len(audio) == len(result.text_tokens) * FRAME_SAMPLES >= len(samples)
    assert len(result.codes) == len(result.text_tokens)
    steps_between_frames = np.diff(audio)[FRAME_SAMPLES - 1 :: FRAME_SAMPLES]
    quiet = ~loud_frames(audio)
    assert np.abs(steps_between_frames[quiet[:-1] & quiet[1:]]).max() < 1e-4
    assert (result.finish_reason, result.warnings) == ("eos", ())


def test_a_piece_after_a_long_silence_starts_at_its_source_time(scripted):
    translator, _ = scripted(partial(parrot, stretch=1.6))
    samples = np.concatenate([say(range(30)), silence(400), say([7])])

    result = translator.translate(samples, SAMPLE_RATE)

    margin = 6
    assert numbered(result.words)[-1] == (7, 580 - margin + LAG_FRAMES + int(1.6 * margin))


def test_pieces_longer_than_their_source_catch_up_in_the_pauses(scripted):
    samples, spoken = random_talk(np.random.default_rng(0), 600, pauses=(2, 2, 12, 25))
    translator, _ = scripted(partial(parrot, stretch=1.6))

    result = translator.translate(samples, SAMPLE_RATE)

    # Six minutes late without catching up. With it, no later than one piece's own excess.
    assert result.words[-1].start - spoken[-1][1] / FRAME_RATE < 0.6 * 20 + 2


@pytest.mark.parametrize("block_frames", [1, 7])
def test_chunks_join_up_to_the_same_result_however_frames_are_grouped(scripted, block_frames):
    samples, _ = random_talk(np.random.default_rng(3), 120, pauses=(1, 2, 2, 12, 12, 80))
    script = partial(parrot, stretch=1.6)
    result = scripted(script, block_frames=50)[0].translate(samples, SAMPLE_RATE)

    translator, _ = scripted(script, block_frames=block_frames)
    chunks = list(translator.translate_stream(samples, SAMPLE_RATE))

    for name in ("audio", "text_tokens", "codes"):
        joined = np.concatenate([getattr(chunk, name) for chunk in chunks])
        assert np.array_equal(joined, getattr(result, name))
    assert tuple(word for chunk in chunks for word in chunk.words) == result.words


def test_a_slow_first_piece_neither_drains_the_batch_nor_lets_the_rest_pile_up(scripted):
    gate = threading.Event()

    def script(request):
        reply = parrot(request)
        return replace(reply, gate=gate) if reply.words[0][0] == 0 else reply

    translator, engine = scripted(script, max_rows=4)
    with ThreadPoolExecutor() as pool:
        result = pool.submit(translator.translate, sentences(30), SAMPLE_RATE)
        wait_for(lambda: len(engine.samplings) >= 12 and engine.status().rows == 1)
        time.sleep(0.6)
        submitted = len(engine.samplings)
        gate.set()

    assert submitted == 12
    assert len(result.result().words) == 90


def test_many_long_recordings_hold_little_more_source_than_one_batch(scripted):
    gate = threading.Event()
    translator, engine = scripted(lambda r: replace(parrot(r), gate=gate), max_rows=8)
    with ThreadPoolExecutor(4) as pool:
        results = [pool.submit(translator.translate, sentences(20), SAMPLE_RATE) for _ in range(4)]
        wait_for(lambda: engine.status().rows == 8)
        time.sleep(0.6)
        waiting = engine.status().waiting
        gate.set()

    assert 2 <= waiting <= 2 * 4 + 4
    assert [len(result.result().words) for result in results] == [60] * 4


def test_memory_does_not_grow_with_length(scripted, tmp_path):
    translator, _ = scripted()
    minute = say(np.random.default_rng(0).integers(40, size=75), pause=6)

    def peak_megabytes(minutes):
        with soundfile.SoundFile(tmp_path / "in.wav", "w", SAMPLE_RATE, 1) as file:
            for _ in range(minutes):
                file.write(minute)
        tracemalloc.start()
        translator.translate(tmp_path / "in.wav").save(tmp_path / "out.wav")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert soundfile.info(tmp_path / "out.wav").duration >= 60 * minutes
        return peak / 1e6

    # The 15 minutes more are 86 MB of samples, in and again out.
    assert peak_megabytes(18) - peak_megabytes(3) < 25


def test_progress_rises_to_one_and_its_words_add_up(scripted):
    reports, words = [], []

    result = scripted()[0].translate(sentences(30), SAMPLE_RATE, on_progress=reports.append)

    for report in reports:
        words[report.kept_words :] = report.new_words
    fractions = [report.fraction for report in reports]
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    assert any(0.2 < fraction < 0.8 for fraction in fractions)
    assert tuple(words) == result.words


def test_canceling_frees_the_rows(scripted):
    translator, engine = scripted(lambda r: replace(parrot(r), gate=threading.Event()))
    cancel = threading.Event()
    with ThreadPoolExecutor() as pool:
        result = pool.submit(translator.translate, sentences(9), SAMPLE_RATE, cancel=cancel)
        wait_for(lambda: engine.status().rows == 4)
        cancel.set()

    assert isinstance(result.exception(), Canceled)
    wait_for(lambda: engine.status().rows == engine.status().waiting == 0)


def test_dropping_a_stream_frees_its_rows(scripted):
    gates = chain([None], repeat(threading.Event()))
    translator, engine = scripted(lambda request: replace(parrot(request), gate=next(gates)))

    for chunk in translator.translate_stream(sentences(9), SAMPLE_RATE):
        if chunk.words and chunk.words[-1].text == "2":
            break

    wait_for(lambda: engine.status().rows == engine.status().waiting == 0)


def test_an_engine_failure_reaches_the_caller(scripted):
    translator, _ = scripted(lambda _: EngineError("The logits are not finite."))

    with pytest.raises(EngineError, match="not finite"):
        translator.translate(sentences(3), SAMPLE_RATE)
