import io
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hibiki_infer.frames import SAMPLE_RATE
from tests.library.recordings import likeness, read
from tests.library.stand_in import say, silence
from tests.media import ffprobe

CODECS = {"mp3": "mp3", "opus": "opus", "ogg": "opus", "M4A": "aac", "flac": "flac"}


@pytest.fixture
def result(scripted):
    translator, _ = scripted()
    return translator.translate(np.concatenate([say([1, 2]), silence(130), say([3])]), SAMPLE_RATE)


@pytest.mark.parametrize("extension", CODECS)
def test_the_extension_picks_the_format(result, tmp_path, extension):
    path = tmp_path / f"talk.{extension}"

    result.save(path)

    found = ffprobe(path)
    assert [(s["codec_name"], s["channels"]) for s in found["streams"]] == [(CODECS[extension], 1)]
    assert float(found["format"]["duration"]) == pytest.approx(result.duration, abs=0.1)
    samples, warnings = read(path.read_bytes())
    assert likeness(samples, result.audio) > 0.97
    assert not warnings
    assert path.stat().st_size < len(result.open_wav().read()) / 4


@pytest.mark.parametrize("format", ["mp3", "m4a", "flac"])
def test_a_pipe_gets_the_same_file(result, format):
    whole = io.BytesIO()
    result.write(whole, format)
    reading, writing = os.pipe()

    with os.fdopen(reading, "rb") as piped, ThreadPoolExecutor() as pool:
        received = pool.submit(piped.read)
        with os.fdopen(writing, "wb") as pipe:
            result.write(pipe, format)

        assert received.result() == whole.getvalue()


def test_an_m4a_plays_before_all_of_it_has_loaded(result):
    result.write(file := io.BytesIO(), "m4a")

    assert 0 < file.getvalue().index(b"moov") < file.getvalue().index(b"mdat")
