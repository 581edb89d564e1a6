"""`hibiki live`, on this machine and through the service."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from hibiki_cli.commands.live.sound_card import Playback
from hibiki_cli.errors import UsageError
from hibiki_cli.main import app
from hibiki_infer import Translator
from hibiki_infer.errors import NotAudio
from hibiki_infer.frames import FRAME_SAMPLES, SAMPLE_RATE, to_pcm16
from tests.library.recordings import encode
from tests.library.stand_in import hear, say, silence
from tests.live.service import Speaker
from tests.live.stand_in import CURSE
from tests.servers import HIBIKI, free_port, wait_for

SPEECH = np.concatenate([silence(5), say([3, 1, 4]), silence(25)])


def words_in(audio):
    return [number for number, _ in hear(audio)]


@pytest.fixture
def live(echo, monkeypatch, tmp_path):
    """Runs the command in this process, with the echoing engine for a model."""
    monkeypatch.setattr(Translator, "from_pretrained", lambda *_, **__: echo()[0])
    monkeypatch.chdir(tmp_path)
    soundfile.write("talk.flac", SPEECH, SAMPLE_RATE)
    return lambda *words, **env: CliRunner().invoke(
        app, ["live", *words], env={"HIBIKI_URL": None} | env, catch_exceptions=False
    )


def test_a_recording_becomes_captions_and_a_wav_that_is_not_overwritten(live):
    assert live("talk.flac", "-o", "english.wav").stdout == "3 1 4\n"

    with pytest.raises(UsageError, match="--overwrite"):
        live("talk.flac", "-o", "english.wav")
    with pytest.raises(UsageError, match="is the input"):
        live("english.wav", "-o", "./english.wav", "--overwrite")
    with pytest.raises(UsageError, match="Cannot reach the API"):
        nowhere = f"http://127.0.0.1:{free_port()}"
        live("talk.flac", "-o", "english.wav", "--overwrite", "--url", nowhere)
    assert words_in(soundfile.read("english.wav", dtype="float32")[0]) == [3, 1, 4]


def test_a_warning_goes_to_standard_error(live):
    soundfile.write("stuck.wav", say([CURSE]), SAMPLE_RATE)

    assert "warning: The translation of 0:00-0:00 is stuck" in live("stuck.wav", "--mute").stderr


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (lambda: encode(SPEECH, "wav", "pcm_s16le", layout="stereo"), []),
        (lambda: encode(SPEECH, "ogg", "libopus"), []),
        (lambda: to_pcm16(SPEECH.repeat(2)), ["--raw", "48000"]),
        (lambda: to_pcm16(SPEECH), None),
    ],
)
def test_a_pipe_is_read_by_its_header_or_as_raw_samples(live, content, flags):
    reading, writing = os.pipe()
    threading.Thread(target=write_and_close, args=(writing, content()), daemon=True).start()

    if flags is None:
        with pytest.raises(NotAudio, match="no header"):
            live(f"/dev/fd/{reading}", "--mute")
    else:
        assert live(f"/dev/fd/{reading}", "--mute", *flags).stdout == "3 1 4\n"
    os.close(reading)


def test_a_pipe_is_read_on_after_damage_and_a_change_of_format(live):
    reading, writing = os.pipe()
    first, second = (encode(SPEECH, "mp3", "libmp3lame", rate) for rate in (48_000, 32_000))
    content = first[:-3000] + first[-2624:] + second
    threading.Thread(target=write_and_close, args=(writing, content), daemon=True).start()

    result = live(f"/dev/fd/{reading}", "--mute")

    os.close(reading)
    assert result.stdout == "3 1 4 3 1 4\n"
    assert "could not be decoded" in result.stderr


def write_and_close(descriptor, content):
    with suppress(BrokenPipeError), os.fdopen(descriptor, "wb") as pipe:
        pipe.write(content)


def test_through_the_service_captions_come_while_a_pipe_is_open_and_ctrl_c_finishes(live_service):
    env = os.environ | {"HIBIKI_URL": live_service.api.url, "HIBIKI_API_KEY": "alice-secret"}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [HIBIKI, "live", "-", "--raw", "24000", "-o", "-"]
    with subprocess.Popen(command, env=env, bufsize=0, pipesize=1 << 20, **pipes) as process:
        process.stdin.write(to_pcm16(np.concatenate([SPEECH, say([9], pause=8)])))
        audio = b""
        while len(audio) < 2 * (len(SPEECH) + 8 * FRAME_SAMPLES):
            audio += process.stdout.read(1 << 20) or pytest.fail(process.stderr.read().decode())
        process.send_signal(signal.SIGINT)
        audio += process.stdout.read()

        assert (process.wait(), process.stderr.read()) == (0, b"3 1 4 9\n")
    assert words_in(np.frombuffer(audio, "<i2") / 32767) == [3, 1, 4, 9]


def test_the_services_refusals_are_explained(live, live_service):
    flags = ("talk.flac", "--mute", "--url", live_service.api.url)

    with pytest.raises(UsageError, match="Set HIBIKI_API_KEY"):
        live(*flags, HIBIKI_API_KEY="wrong")
    with (
        Speaker(live_service.api),
        Speaker(live_service.api),
        pytest.raises(UsageError, match="No worker has room"),
    ):
        live(*flags, HIBIKI_API_KEY="alice-secret")


class StandInStream:
    """A stream of the sound card. The test's thread calls it back, as the hardware's would."""

    def __init__(self, rate, frame_samples, device, channels, dtype, latency, callback):
        assert (rate, frame_samples, channels) == (SAMPLE_RATE, FRAME_SAMPLES, 1)
        self.callback, self.active = callback, False

    def start(self):
        self.active = True

    def stop(self):
        self.active = False

    close = stop


def test_from_the_microphone_to_the_speakers(live, monkeypatch):
    streams, played = {}, bytearray()

    def opening(kind):
        return lambda *args, **options: streams.setdefault(kind, StandInStream(*args, **options))

    card = SimpleNamespace(RawInputStream=opening("in"), RawOutputStream=opening("out"))
    monkeypatch.setitem(sys.modules, "sounddevice", card)

    def play_a_frame():
        streams["out"].callback(buffer := bytearray(2 * FRAME_SAMPLES))
        played.extend(buffer if any(buffer) or any(played[-99:]) else b"")
        return words_in(np.frombuffer(bytes(played), "<i2") / 32767)

    def speak():
        wait_for(lambda: "in" in streams and streams["in"].active)
        for frame in SPEECH.reshape(-1, FRAME_SAMPLES):
            streams["in"].callback(frame.tobytes())
        wait_for(lambda: len(play_a_frame()) == 3)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        wait_for(lambda: play_a_frame() and not streams["out"].active)

    threading.Thread(target=speak, daemon=True).start()
    result = live()

    assert (result.exit_code, result.stdout) == (0, "3 1 4\n")
    assert "Wear headphones" in result.stderr
    assert words_in(np.frombuffer(bytes(played), "<i2") / 32767) == [3, 1, 4]


def test_playback_catches_up_in_pauses_and_never_in_speech():
    playback = Playback()

    playback.add(to_pcm16(say([3, 1, 4], pause=20)))

    queued = np.frombuffer(b"".join(playback.frames), "<i2") / 32767
    assert list(hear(queued)) == [(3, 0), (1, 7), (4, 14)]
