"""Measures how fast a worker translates."""

import math
import time
from collections.abc import Mapping

HORIZON_SECONDS = 300


class Speedometer:
    """Audio seconds translated in a busy second. Idle time neither counts nor fades the figure."""

    def __init__(self) -> None:
        self._audio_seconds = 0.0
        self._busy_seconds = 0.0
        self._updated_at = time.monotonic()
        self._counted: Mapping[str, float] = {}

    @property
    def speed(self) -> float | None:
        return round(self._audio_seconds / self._busy_seconds, 3) if self._audio_seconds else None

    def update(self, translated: Mapping[str, float]) -> None:
        """Account for the time since the last call, given the seconds done of each unit of work."""
        now = time.monotonic()
        elapsed, self._updated_at = now - self._updated_at, now
        gain = sum(seconds - self._counted.get(work, 0) for work, seconds in translated.items())
        self._counted = translated
        if translated:
            kept = math.exp(-elapsed / HORIZON_SECONDS)
            self._audio_seconds = max(kept * self._audio_seconds + gain, 0)
            self._busy_seconds = kept * self._busy_seconds + elapsed
