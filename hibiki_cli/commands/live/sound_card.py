"""The microphone and the speakers."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any

import numpy as np

from hibiki_cli.errors import UsageError
from hibiki_infer.frames import FRAME_RATE, FRAME_SAMPLES, SAMPLE_RATE, Samples

_FRAME_BYTES = 2 * FRAME_SAMPLES
# -50 dBFS.
_SILENT_PEAK = 104
# A pause may be cut down to this, and only while more than this waits to be played.
_SHORTEST_PAUSE_FRAMES = 3


class Playback:
    """The frames that wait for the speakers. After a burst, it catches up in the pauses."""

    def __init__(self) -> None:
        self.frames: deque[bytes] = deque()
        self._silent_frames = 0

    def add(self, audio: bytes) -> None:
        for frame in np.frombuffer(audio, "<i2").reshape(-1, FRAME_SAMPLES):
            silent = np.abs(frame).max() < _SILENT_PEAK
            self._silent_frames = self._silent_frames + 1 if silent else 0
            if min(self._silent_frames, len(self.frames)) <= _SHORTEST_PAUSE_FRAMES:
                self.frames.append(frame.tobytes())

    def fill(self, buffer: Any, *_: object) -> None:
        buffer[:] = self.frames.popleft() if self.frames else bytes(_FRAME_BYTES)


@contextmanager
def open_microphone(name: str | None) -> Iterator[Iterator[Samples]]:
    """Gives its frames. It starts to listen when the first is asked for."""
    heard: SimpleQueue[bytes] = SimpleQueue()
    with _stream("input", name, "float32", lambda data, *_: heard.put(bytes(data))) as stream:

        def frames() -> Iterator[Samples]:
            stream.start()
            while True:
                yield np.frombuffer(heard.get(), np.float32)

        yield frames()


@contextmanager
def open_speakers(name: str | None) -> Iterator[Callable[[bytes], None]]:
    """Gives a function that queues PCM16. Leaving without an error waits until all is played."""
    playback = Playback()
    with _stream("output", name, "int16", playback.fill) as stream:
        stream.start()
        yield playback.add
        while playback.frames and stream.active:
            time.sleep(1 / FRAME_RATE)
        stream.stop()


@contextmanager
def _stream(
    kind: str, name: str | None, dtype: str, callback: Callable[..., None]
) -> Iterator[Any]:
    device, way_out = {
        "input": ("microphone", "Name a recording, or - for a pipe"),
        "output": ("speakers", "Give -o FILE, or --mute"),
    }[kind]
    try:
        import sounddevice
    except OSError as error:
        raise UsageError(f"{error}. On Debian, install libportaudio2. Or: {way_out}.") from None
    stream_type = sounddevice.RawInputStream if kind == "input" else sounddevice.RawOutputStream
    try:
        stream = stream_type(
            SAMPLE_RATE, FRAME_SAMPLES, name, 1, dtype, latency="low", callback=callback
        )
    except (sounddevice.PortAudioError, ValueError) as error:
        devices = sounddevice.query_devices()
        names = ", ".join(each["name"] for each in devices if each[f"max_{kind}_channels"])
        raise UsageError(
            f"Cannot open the {device}: {error}. Devices: {names or 'none'}. {way_out}."
        ) from None
    try:
        yield stream
    finally:
        stream.close()
