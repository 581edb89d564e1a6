"""`translator.live()`, on an engine whose every word can be checked."""

import gc
import subprocess
import sys
import threading
import tracemalloc
from queue import SimpleQueue

import numpy as np
import pytest

from hibiki_infer.errors import DamagedAudio, EngineError
from hibiki_infer.frames import FRAME_RATE, FRAME_SAMPLES, SAMPLE_RATE
from hibiki_infer.pipeline.cutting import LONG_SILENCE_FRAMES, MARGIN_FRAMES
from tests.library.recordings import clip
from tests.library.stand_in import LAG_FRAMES, hum, loud_frames, random_talk, say, silence
from tests.library.test_cutting import noise, peak_db
from tests.live.stand_in import CURSE
from tests.servers import ROOT


def speak(session, samples, portion=FRAME_SAMPLES):
    """Sends the samples, and gives the chunks that came out meanwhile."""
    chunks = []
    for start in range(0, len(samples), portion):
        session.send(samples[start : start + portion])
        chunks += session.poll()
    return chunks


def interpret(session, samples, portion=FRAME_SAMPLES):
    chunks = speak(session, samples, portion)
    session.finish()
    return [*chunks, *session]


def numbers(chunks):
    return [int(word.text) for chunk in chunks for word in chunk.words]


def audio_of(chunks):
    return np.concatenate([chunk.audio for chunk in chunks])


def heard_by(engine):
    return [np.concatenate(echo.feed.frames) for echo in engine.echoes]


def talk(seed, seconds, pauses):
    samples, words = random_talk(np.random.default_rng(seed), seconds, pauses)
    for _, start in (each for each in words if each[0] == CURSE):
        samples[start * FRAME_SAMPLES :][: len(hum(0))] = hum(0)
    return samples, [(number % CURSE, start) for number, start in words]


@pytest.mark.parametrize("seed", range(12))
def test_every_word_is_said_once_and_on_time(echo, seed):
    pauses = [(1,), (1, 2), (1, 1, 2, 4, 12), (1, 2, 4, 12, 30, 49, 50, 120)][seed % 4]
    samples, words = talk(seed, 100, pauses)
    samples += np.random.default_rng(seed).normal(0, [0, 1e-4, 5e-3][seed % 3], len(samples))
    translator, engine = echo(max_piece_seconds=[8, 20, 75][seed // 4])

    with translator.live() as session:
        chunks = interpret(session, samples)

    assert numbers(chunks) == [number for number, _ in words]
    assert session.warnings == ()
    assert len(engine.echoes) > 2
    said = [word.start * FRAME_RATE for chunk in chunks for word in chunk.words]
    lateness = np.array(said) - [start + LAG_FRAMES for _, start in words]
    assert lateness.min() > -0.01
    if max(pauses) > 4:
        assert np.median(lateness) < 0.01
    for piece in heard_by(engine):
        loud = np.flatnonzero(np.r_[True, loud_frames(piece), True])
        assert np.diff(loud).max() <= LONG_SILENCE_FRAMES + 1


def test_the_english_is_the_same_however_speech_and_blocks_are_grouped(echo):
    samples, _ = talk(1, 60, (1, 2, 4, 12, 60))
    results = []
    for portion, block in [(FRAME_SAMPLES, 1), (701, 3), (4800, 2), (len(samples), 25)]:
        chunks = interpret(echo(live_block_frames=block)[0].live(), samples, portion)
        results.append((audio_of(chunks).tobytes(), [w for chunk in chunks for w in chunk.words]))

    assert all(result == results[0] for result in results)


def test_a_word_comes_out_without_waiting_for_the_next_or_for_the_end(echo):
    with echo()[0].live() as session:
        chunks = speak(session, np.concatenate([silence(40), say([7]), silence(LAG_FRAMES + 4)]))

        assert numbers(chunks) == [7]
        assert session.piece_start == (40 - MARGIN_FRAMES) / FRAME_RATE


def test_the_english_keeps_pace_with_the_speaker_through_silence_and_speech(echo):
    samples = np.concatenate([silence(100), say([1, 2]), silence(200), say([3]), silence(30)])
    with echo()[0].live() as session:
        frames_out = 0
        for frames_in, frame in enumerate(samples.reshape(-1, FRAME_SAMPLES), 1):
            frames_out += sum(len(chunk.text_tokens) for chunk in speak(session, frame))
            assert frames_out >= frames_in
        assert frames_out == frames_in == round(session.position * FRAME_RATE)


@pytest.mark.parametrize("decibels", [-200, -45, -20])
def test_silence_and_steady_noise_cost_no_steps(echo, decibels):
    translator, engine = echo()

    chunks = interpret(translator.live(), noise(375 * FRAME_SAMPLES, decibels, slope=0.5))

    assert engine.echoes == []
    assert np.array_equal(audio_of(chunks), silence(375))


def test_speech_with_no_pause_is_cut_where_it_is_quiet(echo):
    translator, engine = echo(max_piece_seconds=75)
    samples = np.tile(np.concatenate([hum(3, 3), hum(9, 2, peak=0.12)]), 200)
    samples *= np.linspace(0.8, 1, len(samples), dtype=np.float32)
    samples[333 * FRAME_SAMPLES : 335 * FRAME_SAMPLES] /= 4

    interpret(translator.live(), samples)

    pieces = heard_by(engine)
    assert len(pieces[0]) == 334 * FRAME_SAMPLES
    assert np.array_equal(np.concatenate(pieces), samples)


@pytest.mark.parametrize("name", ["fr", "es", "pt", "de"])
def test_speech_at_a_normal_level_reaches_the_model_untouched(echo, name):
    translator, engine = echo()

    interpret(translator.live(), clip(name))

    (piece,) = heard_by(engine)
    assert np.array_equal(piece[: len(clip(name))], clip(name))


@pytest.mark.parametrize("peak", [-22, -45, -60])
def test_a_quiet_speaker_is_raised_even_right_after_a_loud_one(echo, peak):
    translator, engine = echo()
    loud, quiet = clip("es"), clip() * np.float32(10 ** ((peak - peak_db(clip())) / 20))

    interpret(translator.live(), np.concatenate([loud, silence(6), quiet, silence(6), loud]))

    (piece,) = heard_by(engine)
    assert np.array_equal(piece[: len(loud)], loud)
    assert -15 < peak_db(piece[len(loud) :][: len(quiet)]) < -8
    assert peak_db(piece) == pytest.approx(peak_db(loud), abs=0.1)


@pytest.mark.parametrize("gain", [1, 0.01])
def test_a_dc_offset_is_removed(echo, gain):
    translator, engine = echo()

    interpret(translator.live(), np.concatenate([silence(9), gain * clip(), silence(9)]) + 0.1)

    (piece,) = heard_by(engine)
    assert abs(np.median(piece)) < 0.002 and -15 < peak_db(piece) < 0


def test_gain_stops_before_the_noise_gets_loud_and_rustles_get_none(echo):
    translator, engine = echo()
    samples = np.concatenate([silence(10), clip() / 50, silence(30)])
    rustles = np.concatenate([silence(12), noise(8 * FRAME_SAMPLES, -50, 0.5)] * 5)

    interpret(translator.live(), samples + noise(len(samples), -60))
    interpret(translator.live(), rustles)

    raised, untouched = heard_by(engine)
    assert -25 < peak_db(raised) < -12
    assert 20 * np.log10(raised[-SAMPLE_RATE:].std()) < -39
    assert np.array_equal(untouched, rustles[-len(untouched) :])


def test_a_piece_that_loops_is_ended_and_reported_and_the_session_goes_on(echo):
    translator, engine = echo(max_piece_seconds=75)
    later = list(range(3, 38)) * 2

    with translator.live() as session:
        said = numbers(interpret(session, say([5, CURSE, *later])))

    (warning,) = session.warnings
    assert (warning.code, warning.start) == ("loop", 0) and warning.end < 12
    stuck = engine.echoes[0]
    assert stuck.request.canceled.is_set()
    assert said[:3] == [5, 1, 2] and said[-45:] == later[-45:]
    # Far short of the tail cap, at a word every four frames.
    assert said.count(1) + said.count(2) < (len(stuck.feed.frames) + 90) / 4


def test_a_speaker_who_repeats_themselves_loses_nothing(echo):
    with echo(max_piece_seconds=75)[0].live() as session:
        assert numbers(interpret(session, say([4, 2] * 40))) == [4, 2] * 40

    assert {warning.code for warning in session.warnings} == {"repetition"}


@pytest.mark.parametrize("pauses", [(1,), (2, 4, 12, 70)])
@pytest.mark.parametrize("frames", [3, 101, 250])
def test_another_session_can_take_over_with_no_word_lost(echo, pauses, frames):
    translator, _ = echo()
    samples, words = talk(frames, 30, pauses)
    first = translator.live()

    chunks = speak(first, samples[: frames * FRAME_SAMPLES])
    first.hand_over()
    chunks += speak(first, samples[frames * FRAME_SAMPLES :])
    assert first.done and first.position <= frames / FRAME_RATE + 2
    chunks += interpret(translator.live(), samples[round(first.position * SAMPLE_RATE) :])

    assert numbers(chunks) == [number for number, _ in words]


@pytest.mark.parametrize(
    ("rate", "convert"),
    [
        (48_000, lambda samples: samples.repeat(2)),
        (12_000, lambda samples: samples[::2].astype(np.float64)),
        (24_000, lambda samples: (samples * 32767).astype(np.int16)),
        (24_000, lambda samples: np.stack([samples, -samples], 1)),
        (24_000, lambda samples: samples * 32768),
    ],
)
def test_samples_of_any_rate_type_and_channel_count(echo, rate, convert):
    translator, engine = echo()

    chunks = interpret(translator.live(rate), convert(say([3, 1, 4], pause=3)), portion=1001)

    assert numbers(chunks) == [3, 1, 4]
    assert np.abs(heard_by(engine)[0]).max() < 1.3


def test_a_caller_may_reuse_its_buffer(echo):
    translator, engine = echo()
    session, buffer, samples = translator.live(), silence(1), say([3, 1, 4])
    for frame in samples.reshape(-1, FRAME_SAMPLES):
        buffer[:] = frame
        session.send(buffer)

    assert np.array_equal(heard_by(engine)[0], samples)


def test_bad_input_is_refused_and_the_session_goes_on(echo):
    translator, _ = echo()
    with pytest.raises(ValueError, match="sample rate of 0 Hz"):
        translator.live(0)
    session = translator.live()
    for samples, error, message in [
        (b"\0\0", TypeError, "NumPy array, not a bytes"),
        (np.zeros(9, np.int32), ValueError, "not int32"),
        (np.zeros((2, 1920), np.float32), ValueError, r"not \[samples, channels\]"),
        (np.full(9, np.nan), DamagedAudio, "NaN"),
    ]:
        with pytest.raises(error, match=message):
            session.send(samples)
    session.send(silence(0))

    assert numbers(interpret(session, say([8]))) == [8]
    with pytest.raises(ValueError, match="finished"):
        session.send(silence(1))


def test_speech_sent_all_at_once_takes_two_rows_at_most(echo):
    translator, engine = echo()
    session = translator.live()

    session.send(np.concatenate([say([n], pause=60) for n in range(8)]))
    session.finish()

    assert len(engine.echoes) == 2
    assert numbers(session) == list(range(8))
    assert len({each.request.sampling.seed for each in engine.echoes}) == 8


def test_one_thread_sends_while_another_iterates(echo):
    samples, words = talk(5, 60, (1, 2, 12, 60))
    session = echo()[0].live()

    def send():
        for portion in np.array_split(samples, 900):
            session.send(portion)
        session.finish()

    threading.Thread(target=send).start()
    assert numbers(session) == [number for number, _ in words]


def test_one_thread_serves_many_sessions(echo):
    translator, _ = echo()
    ready = SimpleQueue()
    chunks = {translator.live(on_ready=ready.put): [] for _ in range(20)}

    for frame in range(30):
        for number, session in enumerate(chunks):
            session.send(say([number], pause=26)[frame * FRAME_SAMPLES :][:FRAME_SAMPLES])
        assert ready.qsize() <= len(chunks)
        while not ready.empty():
            session = ready.get()
            chunks[session] += session.poll()

    assert [numbers(each) for each in chunks.values()] == [[n] for n in range(20)]


def test_closing_or_dropping_a_session_frees_its_row(echo):
    translator, engine = echo()
    closed, dropped = translator.live(), translator.live()
    for session in (closed, dropped):
        session.send(say([1]))

    closed.close()
    del dropped, session

    assert [each.request.canceled.is_set() for each in engine.echoes] == [True, True]
    assert list(closed) == []


def test_an_engine_that_fails_fails_the_session(echo):
    translator, engine = echo()
    session = translator.live()
    session.send(say([1]))

    engine.echoes[0].request.deliver(EngineError("The GPU fell off the bus"))

    with pytest.raises(EngineError, match="off the bus"):
        list(session)


def test_memory_does_not_grow_with_the_length_of_a_session(echo):
    session = echo(remembers=False)[0].live()
    minute, sizes = np.concatenate([talk(2, 55, (1, 2, 12))[0], silence(80)]), []
    tracemalloc.start()
    for _ in range(4):
        speak(session, minute, portion=4800)
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()

    assert sizes[-1] - sizes[1] < 20_000


def test_samples_at_24_khz_need_no_media_library():
    program = """
import sys
from hibiki_infer import Translator
from tests.library.stand_in import say
from tests.live.stand_in import EchoEngine
session = Translator(EchoEngine()).live()
session.send(say([6]))
session.finish()
print([word.text for chunk in session for word in chunk.words])
print({"av", "soundfile"} & {*sys.modules})
"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)

    assert output == "['6']\nset()\n"
