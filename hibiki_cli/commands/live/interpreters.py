"""What `hibiki live` speaks to, and the one that runs on this machine."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from hibiki_infer.frames import SAMPLE_RATE, Samples, to_pcm16
from hibiki_infer.live.session import LiveSession

# How far a recording may be read ahead of the model.
_MOST_SECONDS_AHEAD = 8


@dataclass(frozen=True)
class Interpreted:
    """The next of the English: PCM16 at 24 kHz, text with its own spaces, or warnings."""

    audio: bytes = b""
    text: str = ""
    warnings: tuple[str, ...] = ()


class Interpreter(Protocol):
    """One thread sends, and waits if it is far ahead, while another iterates."""

    def send(self, samples: Samples) -> None: ...
    def finish(self) -> None: ...
    def close(self) -> None: ...
    def __iter__(self) -> Iterator[Interpreted]: ...


class LocalInterpreter:
    def __init__(self, session: LiveSession) -> None:
        self._session = session
        self._seconds_sent = 0.0

    def send(self, samples: Samples) -> None:
        while self._seconds_sent - self._session.position > _MOST_SECONDS_AHEAD:
            time.sleep(0.02)
        self._session.send(samples)
        self._seconds_sent += len(samples) / SAMPLE_RATE

    def finish(self) -> None:
        self._session.finish()

    def close(self) -> None:
        self._session.close()

    def __iter__(self) -> Iterator[Interpreted]:
        warnings_told = 0
        for chunk in self._session:
            text = "".join(f" {word.text}" for word in chunk.words)
            warnings = self._warnings_since(warnings_told)
            warnings_told += len(warnings)
            yield Interpreted(to_pcm16(chunk.audio), text, warnings)
        yield Interpreted(warnings=self._warnings_since(warnings_told))

    def _warnings_since(self, told: int) -> tuple[str, ...]:
        return tuple(warning.message for warning in self._session.warnings[told:])
