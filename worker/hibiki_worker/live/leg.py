"""One live session's stay on this worker."""

import math
import time
from collections import deque
from collections.abc import Callable
from itertools import count

import numpy as np

from hibiki_infer.frames import FRAME_SAMPLES, SAMPLE_RATE, to_pcm16
from hibiki_infer.live.session import LiveSession
from hibiki_jobs.live.messages import (
    HEARTBEAT_SECONDS,
    SAMPLE_BYTES,
    EndLeg,
    LegInput,
    LegOutput,
    OpenLeg,
)

# A hand-over waits for a pause, which never comes if the audio has stopped.
_HAND_OVER_SECONDS = 2.5


class HostedLeg:
    """Turns the API's messages into calls on a session, and its chunks into messages."""

    def __init__(
        self, opening: OpenLeg, session: LiveSession, on_delay: Callable[[float], None]
    ) -> None:
        self.opening = opening
        self.session = session
        self.heard_at = time.monotonic()
        self._on_delay = on_delay
        self._spoke_at = -math.inf
        self._finish_at = math.inf
        self._numbers_in, self._numbers_out = count(opening.number + 1), count()
        self._samples_in = self._samples_out = 0
        self._warnings_sent = 0
        # The end of the last whole frame of each input, and when it came.
        self._arrivals: deque[tuple[int, float]] = deque()

    def receive(self, message: LegInput | EndLeg, arrived_at: float) -> bool:
        """Returns whether the leg can go on."""
        self.heard_at = arrived_at
        if message.number != next(self._numbers_in):
            return False
        match message:
            case LegInput() if message.audio:
                self._hear(message, arrived_at)
            case EndLeg(how="finish"):
                self.session.finish()
            case EndLeg(how="hand_over"):
                self.session.hand_over()
                self._finish_at = arrived_at + _HAND_OVER_SECONDS
            case EndLeg(how="abort"):
                return False
        return True

    def output(self) -> LegOutput | None:
        """What is new, if anything is or a heartbeat is due."""
        session, now = self.session, time.monotonic()
        if now >= self._finish_at:
            self._finish_at = math.inf
            session.finish()
        chunks = session.poll()
        position = min(round(session.position * SAMPLE_RATE), self._samples_in)
        audio = b"".join(to_pcm16(chunk.audio) for chunk in chunks)
        self._samples_out += len(audio) // SAMPLE_BYTES
        # While a piece's tail runs, the position waits but the listener does not.
        while self._arrivals and self._arrivals[0][0] <= max(position, self._samples_out):
            self._on_delay(now - self._arrivals.popleft()[1])
        if not (chunks or session.done or now - self._spoke_at >= HEARTBEAT_SECONDS / 2):
            return None
        self._spoke_at = now
        warnings = session.warnings[self._warnings_sent :]
        self._warnings_sent += len(warnings)
        start = session.piece_start
        return LegOutput(
            leg=self.opening.leg,
            number=next(self._numbers_out),
            audio=audio,
            position=position,
            piece_start=None if start is None else round(start * SAMPLE_RATE),
            words=tuple(word.text for chunk in chunks for word in chunk.words),
            warnings=warnings,
            last=session.done,
        )

    def _hear(self, message: LegInput, arrived_at: float) -> None:
        samples = np.frombuffer(message.audio, "<i2")
        before, self._samples_in = self._samples_in, self._samples_in + len(samples)
        whole = self._samples_in - self._samples_in % FRAME_SAMPLES
        if whole > before and not message.early:
            self._arrivals.append((whole, arrived_at))
        self.session.send(samples)
