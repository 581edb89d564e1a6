"""One live session, kept going from worker to worker."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator
from contextlib import suppress

from hibiki_api.live.relay import Leg, Relay
from hibiki_api.settings import ApiSettings
from hibiki_common.warnings import TranslationWarning, clock
from hibiki_jobs.errors import StoreUnavailable
from hibiki_jobs.live.messages import SAMPLE_BYTES, SAMPLE_RATE, EndLeg, LegInput, LegOutput
from hibiki_jobs.record import Options, new_id

log = logging.getLogger(__name__)

# The most that is on its way to a worker, or waiting there.
_WINDOW_SAMPLES = 8 * SAMPLE_RATE
_MESSAGE_SAMPLES = SAMPLE_RATE
# Audio that is further ahead of the clock than this was not spoken just now.
_EARLY_SECONDS = 1
# How far the English may trail the speaker, and so how much a lost worker can take with it.
_UNSAID_SAMPLES = 5 * SAMPLE_RATE
_RETRY_SECONDS = 0.25
# A session that keeps failing without getting any further is given up.
_MOST_LOSSES_IN_PLACE = 5


class SessionFailure(Exception):
    """The session cannot start or go on, through no fault of its client's."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class RelayedSession:
    """Holds the speech until a worker has dealt with it, so that another can go on from there.

    Positions count samples from the start of the session.
    """

    def __init__(self, relay: Relay, settings: ApiSettings, options: Options) -> None:
        self.id = new_id("sess")
        self.finishing = False
        self.position = 0
        self._relay, self._settings, self._options = relay, settings, options
        self._started_at = time.monotonic()
        # The speech from `position` on. It may end with half a sample.
        self._held = bytearray()
        self._room = asyncio.Event()
        self._leg: Leg | None = None
        self._leg_start = self._forwarded = 0
        self._finish_forwarded = False
        self._successor: Leg | None = None
        self._next_search = 0.0
        self._losses_in_place = 0

    async def open(self) -> str:
        """Finds a worker, and returns the name of its model."""
        try:
            leg = await self._relay.open_leg(self.id, self._options)
        except StoreUnavailable as error:
            raise SessionFailure("store_unavailable", "Redis does not answer.") from error
        if leg is None:
            raise SessionFailure("no_capacity", "No worker has room for another live session.")
        self._go_on_with(leg)
        return leg.worker.model

    def close(self) -> None:
        for leg in filter(None, (self._leg, self._successor)):
            self._relay.close_leg(leg)

    async def send(self, audio: bytes) -> None:
        """Takes PCM16, and waits first if too much is held already."""
        while len(self._held) >= self._settings.live_buffer_seconds * SAMPLE_RATE * SAMPLE_BYTES:
            self._room.clear()
            await self._room.wait()
        self._held += audio
        self._forward()

    def finish(self) -> None:
        self.finishing = True
        self._forward()

    async def outputs(self) -> AsyncGenerator[LegOutput | TranslationWarning]:
        """The English, and any gaps in it, until all that came before `finish` has been said."""
        while leg := self._leg:
            piece_start, last = None, False
            while not last and (output := await leg.receive(self._settings.live_timeout_seconds)):
                piece_start, last = output.piece_start, output.last
                yield output
                self._advance(self._leg_start + output.position)
                if not last and self._relay.is_draining(leg):
                    await self._hand_over(leg)
            self._relay.close_leg(leg)
            self._leg = None
            if last and not self._successor:
                return
            if not last:
                self._count_loss(leg)
            if piece_start is not None:
                yield self._gap(self._leg_start + piece_start)
            self._go_on_with(self._successor or await self._wait_for_worker())

    def _count_loss(self, leg: Leg) -> None:
        log.warning("lost its worker", extra={"session": self.id, "worker": leg.worker.id})
        self._losses_in_place += 1
        if self._losses_in_place >= _MOST_LOSSES_IN_PLACE:
            raise SessionFailure("internal_error", "One worker after another failed at this audio.")

    def _go_on_with(self, leg: Leg) -> None:
        self._leg, self._successor = leg, None
        self._leg_start = self._forwarded = self.position
        self._finish_forwarded = False
        self._forward()

    def _advance(self, position: int) -> None:
        if position > self.position:
            self._losses_in_place = 0
        del self._held[: (position - self.position) * SAMPLE_BYTES]
        self.position = position
        self._room.set()
        self._forward()

    def _forward(self) -> None:
        """Sends the worker as much of what is held as its window allows."""
        if self._leg is None or self._finish_forwarded:
            return
        received = self.position + len(self._held) // SAMPLE_BYTES
        early = received / SAMPLE_RATE > time.monotonic() - self._started_at + _EARLY_SECONDS
        while self._forwarded < min(received, self.position + _WINDOW_SAMPLES):
            size = min(received - self._forwarded, _MESSAGE_SAMPLES)
            start = (self._forwarded - self.position) * SAMPLE_BYTES
            audio = bytes(self._held[start : start + size * SAMPLE_BYTES])
            self._leg.send(LegInput, audio=audio, early=early)
            self._forwarded += size
        if self.finishing and self._forwarded == received:
            self._leg.send(EndLeg, how="finish")
            self._finish_forwarded = True

    async def _hand_over(self, leg: Leg) -> None:
        """Leaves a draining worker, but only once another has taken the session."""
        if self._successor or self._finish_forwarded or time.monotonic() < self._next_search:
            return
        self._next_search = time.monotonic() + _RETRY_SECONDS
        with suppress(StoreUnavailable):
            self._successor = await self._relay.open_leg(self.id, self._options)
        if self._successor:
            leg.send(EndLeg, how="hand_over")

    async def _wait_for_worker(self) -> Leg:
        deadline = time.monotonic() + self._settings.live_patience_seconds
        while True:
            with suppress(StoreUnavailable):
                if leg := await self._relay.open_leg(self.id, self._options):
                    return leg
            if time.monotonic() >= deadline:
                raise SessionFailure(
                    "no_capacity", "The worker was lost, and none could take over."
                )
            await asyncio.sleep(_RETRY_SECONDS)

    def _gap(self, piece_start: int) -> TranslationWarning:
        start = max(piece_start, self.position - _UNSAID_SAMPLES) / SAMPLE_RATE
        end = self.position / SAMPLE_RATE
        message = f"The worker was lost. The English of {clock(start)}-{clock(end)} may be missing."
        return TranslationWarning("gap", message, start, end)
