"""Live sessions on the real engine, with the digits model."""

import base64

import numpy as np
import pytest
import soundfile
from openai import OpenAI
from playwright.sync_api import expect

from hibiki_infer import Translator
from hibiki_infer.frames import SAMPLE_RATE, to_pcm16
from tests.engine.references import TEXTS
from tests.library.recordings import clip
from tests.library.stand_in import silence
from tests.live.service import LiveService, Speaker
from tests.page.browser import chromium
from tests.page.site import enter_key, press

# Notes each sound that the page gives to the speakers.
LISTENER = """
window.loudest = 0;
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (when) {
  window.loudest = Math.max(window.loudest, ...this.buffer.getChannelData(0));
  start.call(this, when);
};
"""


@pytest.fixture(scope="module")
def digits_service(tmp_path_factory):
    service = LiveService(tmp_path_factory.mktemp("digits"))
    try:
        service.start_workers(digits=True, greedy=True, max_live_sessions=2)
        yield service
    finally:
        service.close()


def test_digits_come_out_right_across_seams_and_silence_and_from_a_quiet_speaker(
    engine, monkeypatch
):
    monkeypatch.setattr("hibiki_infer.live.cutting.LIVE_PIECE_SECONDS", 8)
    # The first two are too long for one piece, and have no long silence between them.
    speech = [clip("de"), silence(6), clip("fr"), clip("pt"), silence(120), clip("es") / 100]
    stalled = Translator(engine).live()
    stalled.send(clip("fr")[:SAMPLE_RATE])

    with stalled, Translator(engine).live(greedy=True) as session:
        for portion in np.array_split(np.concatenate(speech), 97):
            session.send(portion)
        words = list(next(chunk.words for chunk in session if chunk.words))
        session.finish()
        words += [word for chunk in session for word in chunk.words]

    assert " ".join(word.text for word in words) == " ".join(
        TEXTS[n] for n in ("de", "fr", "pt", "es")
    )
    assert session.warnings == ()


def test_openais_client_gets_the_right_words_and_the_first_before_it_has_finished(digits_service):
    client = OpenAI(base_url=f"{digits_service.api.url}/v1", api_key="alice-secret")
    with client.realtime.translations.connect(model="gpt-realtime-translate") as connection:
        connection.session.update(session={"audio": {"output": {"language": "en"}}})
        for portion in np.array_split(clip("fr"), 12):
            audio = base64.b64encode(to_pcm16(portion)).decode()
            connection.session.input_audio_buffer.append(audio=audio)
        words = (event.delta for event in connection if "transcript" in event.type)
        first = next(words)
        connection.session.close()

        assert first + "".join(words) == TEXTS["fr"]


def test_the_page_captions_and_plays_what_its_microphone_hears(digits_service, tmp_path):
    # Chromium plays it over and over, so a busy machine that garbles one turn gets another.
    soundfile.write(tmp_path / "speech.wav", np.append(clip("es"), silence(70)), SAMPLE_RATE)
    microphone = f"--use-file-for-fake-audio-capture={tmp_path / 'speech.wav'}"
    fakes = ("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream", microphone)
    api, errors = digits_service.api, []
    with chromium(*fakes) as browser:
        page = browser.new_page()
        page.on("pageerror", errors.append)
        page.add_init_script(LISTENER)
        page.goto(api.url)
        enter_key(page, "alice-secret")
        panel = page.locator("#live")
        expect(panel).to_contain_text("can feed back into the microphone")

        with Speaker(api), Speaker(api):
            press(page, "Start microphone")
            expect(panel.get_by_role("alert")).to_contain_text("No worker has room")
        digits_service.wait_until_idle()
        press(page, "Start microphone")
        expect(page.locator("#captions")).to_contain_text(TEXTS["es"], timeout=180_000)
        press(page, "Stop")

        expect(panel.get_by_role("button")).to_have_text("Start microphone", timeout=180_000)
        expect(panel.get_by_role("alert")).to_have_count(0)
        assert page.evaluate("loudest") > 0.1
    assert errors == []
