"""A browser plays each kind of file that a translation can be."""

import base64
import io

import pytest

from hibiki_common.formats import MEDIA_TYPES, VIDEO_FORMATS
from hibiki_infer import Translator
from tests.library.recordings import CLIPS
from tests.library.stand_in import ScriptedEngine
from tests.media import film

PLAY_TO_THE_END = """async url => {
  const player = Object.assign(document.createElement("video"), { muted: true });
  player.src = URL.createObjectURL(await (await fetch(url)).blob());
  player.playbackRate = 16;
  await new Promise((resolve, reject) => {
    player.onended = resolve;
    player.onerror = () => reject(new Error(player.error.message));
    player.play();
  });
  return [player.duration, player.videoWidth, player.webkitAudioDecodedByteCount > 0];
}"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """A translation of an MP4, and one of a WebM."""
    folder = tmp_path_factory.mktemp("films")
    with Translator(ScriptedEngine()) as translator:
        return {
            kind: translator.translate(film(CLIPS / "fr.flac", folder / f"talk.{kind}"))
            for kind in ("mp4", "webm")
        }


def test_chromium_plays_every_format_to_its_end(browser, results):
    with browser.new_page() as page:
        for format, media_type in MEDIA_TYPES.items():
            result, file = results["webm" if format == "webm" else "mp4"], io.BytesIO()
            result.write(file, format)
            url = f"data:{media_type};base64,{base64.b64encode(file.getvalue()).decode()}"

            seconds, width, has_sound = page.evaluate(PLAY_TO_THE_END, url)

            is_video = format in VIDEO_FORMATS
            assert (width, has_sound) == (64 if is_video else 0, True), format
            assert seconds >= (result.source_duration if is_video else result.duration) - 0.1
