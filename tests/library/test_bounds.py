"""No file costs its caller more than a bounded amount of memory, time or disk."""

import io
import os
import signal
import subprocess
import sys
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import psutil
import pytest

from hibiki_infer.audio import isolation
from hibiki_infer.audio.isolation import isolated
from hibiki_infer.errors import DamagedAudio
from tests.library import hostile
from tests.library.recordings import CLIPS, clip, encode, likeness, read
from tests.library.stand_in import say
from tests.servers import wait_for

FLAC = (CLIPS / "fr.flac").read_bytes()
MP3 = encode(clip(), "mp3", "libmp3lame")


@pytest.mark.parametrize(
    "make",
    [
        lambda: hostile.mp3_with_covers(MP3, 4),
        lambda: hostile.mp3_with_tags(MP3, 60_000),
        lambda: hostile.flac_with_a_cover(FLAC),
    ],
    ids=["covers", "tags", "flac cover"],
)
def test_huge_covers_and_countless_tags_are_passed_over(make):
    # To decode either would break the reader's bounds, and the file would be refused.
    samples, warnings = read(make())

    assert likeness(samples, clip()) > 0.95
    assert not warnings


@pytest.mark.parametrize(
    ("how", "error", "message"),
    [
        ("crashes", DamagedAudio, "crashes the decoder"),
        ("spins", DamagedAudio, "far too long"),
        ("hangs", DamagedAudio, "hangs"),
        ("swells", DamagedAudio, "more than 256 MB"),
        ("is killed", OSError, "was stopped"),
    ],
)
def test_a_decoder_that_goes_wrong_fails_only_its_own_file(monkeypatch, how, error, message):
    if how == "spins":
        monkeypatch.setattr(isolation, "STEP_CPU_SECONDS", 0.3)
    neighbour = isolated(hostile.misbehave, [io.BytesIO()], "behaves")
    steps = isolated(hostile.misbehave, [io.BytesIO()], how)
    next(neighbour)
    helper = next(steps)

    with monkeypatch.context() as patch, pytest.raises(error, match=message):
        if how == "hangs":
            patch.setattr(isolation, "SILENT_SECONDS", 0.1)
        next(steps)

    assert not psutil.pid_exists(helper)
    assert list(neighbour) == ["done"]


def test_a_helper_outlasts_an_error_a_stop_and_a_service_managers_signal():
    failing = isolated(hostile.misbehave, [io.BytesIO()], "raises")
    helper = next(failing)
    os.kill(helper, signal.SIGTERM)
    with pytest.raises(DamagedAudio, match="ZeroDivisionError"):
        next(failing)

    assert next(isolated(hostile.misbehave, [io.BytesIO()], "crashes")) == helper
    assert list(isolated(hostile.misbehave, [io.BytesIO()], "behaves")) == [helper, "done"]


def test_helpers_end_with_a_caller_that_is_killed():
    code = (
        "import os, psutil, sys; from hibiki_infer.audio.reader import probe; probe(sys.argv[1]); "
        "print(psutil.Process().children()[0].pid, flush=True); os.kill(os.getpid(), 9)"
    )
    killed = subprocess.run([sys.executable, "-c", code, CLIPS / "fr.flac"], stdout=subprocess.PIPE)

    def has_ended():
        try:
            return psutil.Process(int(killed.stdout)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(has_ended)


def open_bytes():
    """The size of all the nameless files that this process has open."""
    total = 0
    for descriptor in Path("/dev/fd").iterdir():
        with suppress(OSError):
            status = os.fstat(int(descriptor.name))
            total += 0 if status.st_nlink else status.st_size
    return total


def test_nine_hours_of_gaps_need_no_scratch_and_show_progress(scripted):
    file = io.BytesIO()
    with av.open(file, "w", "matroska") as output:
        stream = output.add_stream("pcm_f32le", 24_000, layout="mono")
        for hour in (0, 9):
            frame = av.AudioFrame.from_ndarray(say([hour, 1])[None], "flt", "mono")
            frame.sample_rate, frame.time_base = 24_000, Fraction(1, 24_000)
            frame.pts = hour * 3600 * 24_000
            output.mux(stream.encode(frame))
    fractions, before = [], open_bytes()

    result = scripted()[0].translate(file, on_progress=lambda news: fractions.append(news.fraction))

    assert (result.text, round(result.words[2].start / 3600)) == ("0 1 9 1", 9)
    assert np.diff([0, *fractions]).max() < 0.05
    with result.open_wav() as wav:
        assert wav.seek(0, os.SEEK_END) > 1.5e9
        assert open_bytes() - before < 1e6
