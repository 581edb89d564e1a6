"""Places a track's packets in time, and tells a pause in the timestamps from damage."""

import math
from typing import Any

import av

from hibiki_infer.audio.coverage import TOLERANCE_SECONDS, Coverage

# More bytes than lie between two packets of a sound file.
SHORTEST_HOLE_BYTES = 512
# Timestamps jitter by this much, or by a packet's length. A shorter gap waits to be added to more.
_SHORTEST_GAP_SECONDS = 0.05
_LONGEST_JITTER_SECONDS = 0.25
# In an Ogg, the time that a hole took shows a page later, and in an ASF a packet earlier.
_HOLE_TO_GAP_SECONDS = 3

type Packet = av.Packet[Any]


class TrackClock:
    """Counts the seconds of one recording, by its packets' timestamps."""

    def __init__(self, tick: float, origin: float | None, longest_gap: float) -> None:
        """`origin` is when the recording starts, as a video's sound may start after its picture.

        If it is `None`, the packets that are stored first do not show it, and the next ones do.
        """
        self.seconds = 0.0
        self._tick = tick
        self._origin = origin or 0
        self._origin_is_known = origin is not None
        self._first_position: int | None = None
        self._longest_gap = longest_gap
        self._jitter = _SHORTEST_GAP_SECONDS
        self._hole_at = -math.inf
        # The start and the end of the last gap that was taken for a pause.
        self._pause = (0.0, -math.inf)
        # Of the packets that could not be decoded since the last that could.
        self.bad_seconds = 0.0
        self.bad_bytes = 0

    def length_of(self, packet: Packet) -> float:
        """The seconds that a packet claims, or 0."""
        return max(packet.duration or 0, 0) * self._tick

    def pass_over(self, packet: Packet, hole: int) -> None:
        """Notes a packet that could not be decoded, after `hole` bytes that held none."""
        self.bad_seconds += self.length_of(packet)
        self.bad_bytes += hole + packet.size

    def place(self, packet: Packet, hole: int, length: float) -> tuple[float, float]:
        """Moves past a good packet, and returns the seconds missing before it and those damaged.

        The damaged seconds are negative if they lie in what has been counted already.
        """
        gap, damaged = self._missing(packet, hole)
        # A stream that was ripped starts in the middle of a frame.
        if not self.seconds and damaged < TOLERANCE_SECONDS:
            damaged = 0
        self.seconds += gap + length
        self._jitter = min(max(length, _SHORTEST_GAP_SECONDS), _LONGEST_JITTER_SECONDS)
        self.bad_seconds, self.bad_bytes = 0, 0
        return gap, damaged

    def _missing(self, packet: Packet, hole: int) -> tuple[float, float]:
        if hole > SHORTEST_HOLE_BYTES and self.seconds:
            self._hole_at = self.seconds
        gap = 0 if packet.pts is None else packet.pts * self._tick - self._origin - self.seconds
        self._first_position = self._first_position or packet.pos
        if not self._origin_is_known or not -TOLERANCE_SECONDS < gap < self._longest_gap:
            self._origin_is_known |= packet.pos != self._first_position
            # No pause, but a new clock.
            self._origin, gap = self._origin + gap, 0
        gap = gap if gap > self._jitter else 0
        after_a_hole = self.seconds - self._hole_at < _HOLE_TO_GAP_SECONDS
        damaged = max(self.bad_seconds, gap if after_a_hole else 0)
        if gap and not damaged and self.seconds:
            self._pause = (self.seconds, self.seconds + gap)
        elif after_a_hole and not damaged and self.seconds - self._pause[1] < _HOLE_TO_GAP_SECONDS:
            damaged, self._pause = self._pause[0] - self.seconds, (0, -math.inf)
        return gap, damaged


class ByteClock(TrackClock):
    """Counts the seconds of a format with no timestamps, where only bytes show what is missing."""

    def __init__(self, tick: float, coverage: Coverage) -> None:
        super().__init__(tick, 0, 0)
        self._coverage = coverage

    def _missing(self, packet: Packet, hole: int) -> tuple[float, float]:
        # A decoder passes over zeros before a frame without a word.
        zeros = packet.size - len(bytes(packet).lstrip(b"\0"))
        junk = self.bad_bytes + hole + max(zeros, self._coverage.surplus)
        lost = self._coverage.seconds_of(junk, self.seconds) if junk > SHORTEST_HOLE_BYTES else 0
        return lost, lost
