import io
from contextlib import ExitStack
from threading import Event

import pytest

from hibiki_infer import Translator
from hibiki_infer.errors import Canceled
from hibiki_worker.rendering import render_outputs
from tests.library.recordings import INPUTS
from tests.library.stand_in import ScriptedEngine


@pytest.fixture
def render():
    source = io.BytesIO((INPUTS / "video.mp4").read_bytes())
    with Translator(ScriptedEngine()) as translator, ExitStack() as scratch:
        result = translator.translate(source)
        yield lambda outputs, cancel: render_outputs(result, source, outputs, cancel, scratch)


def test_a_video_that_cannot_be_made_costs_the_job_nothing_else(render):
    files, (warning,) = render(["webm", "flac"], Event())

    assert list(files) == ["flac"]
    assert warning.code == "no_video"
    assert "cannot be copied into webm" in warning.message


@pytest.mark.parametrize("output", ["mp3", "video"])
def test_rendering_stops_when_the_job_is_lost(render, output):
    lost = Event()
    lost.set()

    with pytest.raises(Canceled):
        render([output], lost)
