import gc
import io
import pickle
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from hibiki_common.files import replacing
from hibiki_infer import Limits, Translator
from hibiki_infer.audio.store import AudioStore
from hibiki_infer.errors import Canceled, DamagedAudio, NoAudio, TooLong
from tests.library.recordings import CLIPS, THE_CLIP, clip, encode, read
from tests.library.stand_in import say, silence
from tests.servers import wait_for

TEXTS = {
    "fr": THE_CLIP,
    "es": "two seven one eight",
    "pt": "nine six zero",
    "de": "eight six seven five three zero nine",
    "long": "two seven one eight two eight one eight two eight "
    "four five nine zero four five two three five three",
}


@pytest.fixture(scope="module")
def results(digits):
    with ThreadPoolExecutor(len(TEXTS)) as pool:
        yield {n: pool.submit(digits.translate, CLIPS / f"{n}.flac", greedy=True) for n in TEXTS}


@pytest.mark.parametrize("name", TEXTS)
def test_the_reference_clips(results, engine, name):
    result = results[name].result()

    assert result.text == TEXTS[name]
    assert (result.finish_reason, result.warnings, result.model) == ("eos", (), "digits")
    assert result.words == tuple(engine.tokenizer.words(result.text_tokens))
    assert result.source_duration == len(clip(name)) / 24_000
    assert result.codes.shape == (len(result.text_tokens), 8)
    assert min(result.seconds.values()) > 0


def test_the_saved_wav_is_in_step_with_the_words(results, tmp_path):
    result = results["long"].result()

    result.save(tmp_path / "out.wav")

    audio, rate = soundfile.read(tmp_path / "out.wav")
    assert (rate, soundfile.info(tmp_path / "out.wav").subtype) == (24_000, "PCM_16")
    assert np.allclose(audio, result.audio, atol=1e-4)
    spoken = np.zeros(len(audio), bool)
    for word in result.words:
        span = slice(round(word.start * rate), round(word.end * rate))
        assert np.abs(audio[span]).max() > 0.1
        spoken[span] = True
    assert np.square(audio[spoken]).sum() > 0.95 * np.square(audio).sum()


def test_a_stream_speaks_while_the_model_is_still_at_work(digits, results):
    expected = results["long"].result()
    chunks, rows = [], []

    for chunk in digits.translate_stream(CLIPS / "long.flac", greedy=True):
        chunks.append(chunk)
        rows.append(digits.status().rows)

    assert rows[0] == 1
    assert len(chunks[0].audio) < len(expected.audio) / 5
    assert tuple(word for chunk in chunks for word in chunk.words) == expected.words
    assert np.allclose(np.concatenate([chunk.audio for chunk in chunks]), expected.audio, atol=1e-3)


def test_a_short_clip_overtakes_a_long_file_that_fills_the_batch():
    meeting = np.tile(np.concatenate([clip("pt"), silence(60)]), 30)
    busy, cancel = threading.Event(), threading.Event()
    with (
        Translator.from_pretrained("digits", max_rows=2) as translator,
        ThreadPoolExecutor() as pool,
    ):
        words = []

        def follow(progress):
            words.extend(progress.new_words)
            if words:
                busy.set()

        long = pool.submit(translator.translate, meeting, 24_000, on_progress=follow, cancel=cancel)
        assert busy.wait(120)
        short = translator.translate(clip("es"), 24_000, greedy=True)
        cancel.set()

    assert short.text == TEXTS["es"]
    assert len(words) <= 6 * 3
    assert isinstance(long.exception(), Canceled)


WORDS = say([3, 1, 4])


@pytest.mark.parametrize(
    ("samples", "rate"),
    [
        (WORDS.astype(np.float64), 24_000),
        ((WORDS * 32767).astype(np.int16), 24_000),
        ((WORDS * 32767).astype(np.int32), 24_000),
        ((WORDS * 2**31).astype(np.int32), 24_000),
        (np.stack([WORDS + 0.3, 0.3 - WORDS]), 24_000),
        (np.stack([WORDS, WORDS]), 24_000),
        (np.stack([WORDS, -WORDS], axis=1), 24_000),
        (WORDS[::3], 8_000),
        (np.repeat(WORDS, 2), 48_000),
    ],
)
def test_samples_of_any_type_layout_and_rate(scripted, samples, rate):
    assert scripted()[0].translate(samples, rate).text == "3 1 4"


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((WORDS,), {}, ValueError, "sample_rate"),
        ((io.StringIO("RIFF"),), {}, TypeError, "opened as text"),
        ((WORDS, 24_000), {"channels": 2}, ValueError, "'separate'"),
        ((b"RIFF",), {}, TypeError, "not a bytes"),
        ((CLIPS / "fr.flac", 24_000), {}, ValueError, "own sample rate"),
        ((np.zeros((100, 100)), 24_000), {}, ValueError, "shape"),
        ((WORDS, 24_000), {"temperature": float("nan")}, ValueError, "temperature"),
        ((WORDS, 24_000), {"limits": Limits(max_seconds=1)}, TooLong, "too long"),
        ((WORDS[:0], 24_000), {}, NoAudio, "no audio"),
        ((WORDS * np.nan, 24_000), {}, DamagedAudio, "NaN"),
    ],
)
def test_bad_arguments_are_named(scripted, arguments, options, error, message):
    with pytest.raises(error, match=message):
        scripted()[0].translate(*arguments, **options)


@pytest.mark.parametrize("rate", [24_000, 96_000])
@pytest.mark.parametrize("length", [1, 2, 1921])
def test_a_moment_of_audio_has_no_speech(scripted, length, rate):
    result = scripted()[0].translate(np.full(length, 0.1), rate)

    assert (result.text, result.finish_reason) == ("", "no_speech")


def test_open_files_in_and_out(scripted):
    recording, translation = io.BytesIO(encode(WORDS, "ogg", "libopus")), io.BytesIO()

    result = scripted()[0].translate(recording)
    result.write_wav(translation)

    assert result.text == "3 1 4"
    assert len(read(translation.getvalue())[0]) == len(result.audio)


def test_a_translation_pickles(scripted):
    result = scripted()[0].translate(np.concatenate([WORDS, silence(2_000), WORDS]), 24_000)

    pickled = pickle.dumps(result)

    copy = pickle.loads(pickled)
    assert copy.tokens_document() == result.tokens_document()
    assert np.array_equal(copy.audio, result.audio)
    assert len(pickled) < result.audio.nbytes / 4


def test_a_wav_can_be_read_from_any_byte(scripted):
    result = scripted()[0].translate(np.concatenate([WORDS, silence(300), WORDS]), 24_000)
    expected = io.BytesIO()
    soundfile.write(expected, np.rint(result.audio * 32767).astype(np.int16), 24_000, format="WAV")

    with result.open_wav() as wav:
        for start in (0, 43, 60_001, 2**21 + 1):
            wav.seek(start)
            assert wav.read() == expected.getvalue()[start:]


def test_a_wav_may_be_larger_than_4_gb(scripted):
    store, hour = AudioStore(), silence(45_000)
    for _ in range(25):
        store.append(hour)
    store.append(WORDS)
    result = replace(scripted()[0].translate(WORDS, 24_000), _store=store)

    with result.open_wav() as file, soundfile.SoundFile(file) as wav:
        assert wav.frames == len(store) > 2**31
        wav.seek(25 * len(hour))
        assert np.allclose(wav.read(), WORDS, atol=1e-4)


def test_a_dropped_translator_is_freed_once_its_stream_has_ended():
    translator = Translator.from_pretrained("digits", max_rows=1)
    engine = weakref.ref(translator._engine)
    stream = translator.translate_stream(clip("pt"), 24_000, greedy=True)

    del translator
    gc.collect()

    assert " ".join(word.text for chunk in stream for word in chunk.words) == TEXTS["pt"]
    wait_for(lambda: gc.collect() >= 0 and engine() is None)


def test_seeds_are_the_callers_or_else_new_each_time(scripted):
    translator, engine = scripted()

    for seed in (7, None, None):
        translator.translate(WORDS, 24_000, seed=seed, temperature=0.5)

    assert engine.samplings[0].seed == 7
    assert engine.samplings[1].seed != engine.samplings[2].seed
    assert {sampling.temperature for sampling in engine.samplings} == {0.5}


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "out.wav").write_bytes(b"old")

    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt

    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_importing_the_library_loads_no_mlx_pyav_or_soundfile():
    code = "import sys; from hibiki_infer import *; "
    code += "print({'mlx', 'av', 'soundfile'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
