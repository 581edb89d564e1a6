"""Chooses the rows of each step, so that files never make a live speaker wait."""

import math
from collections.abc import Iterable

from hibiki_infer.engine.plan import Plan
from hibiki_infer.engine.row import LEAD_IN_FRAMES, Row
from hibiki_infer.frames import FRAME_RATE

# A turn must end well within a frame, or a live row could never catch up after a slow one.
TURN_SECONDS = 0.75 / FRAME_RATE
# A live row that has had nothing to say for this long has stalled, and holds up nobody.
STALLED_SECONDS = 1.0
# After a turn that was too slow, no wider step is tried for this long.
CAUTION_SECONDS = 3.0


class Pacer:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._live_at = self._too_slow_at = -math.inf
        # How many rows a step may have while someone speaks, unless more than that are live.
        self._width = 1

    def is_live(self, now: float) -> bool:
        """Whether someone is speaking."""
        return now - self._live_at < STALLED_SECONDS

    def choose(self, running: Iterable[Row], now: float) -> list[Row]:
        """The rows that step now. All others sit the step out, and keep their slots."""
        live, files, is_file_short = [], [], False
        for row in running:
            if row.position >= row.steps:
                continue
            if row.is_live:
                if row.position < row.steps_fed:
                    live.append(row)
            elif row.steps_fed > LEAD_IN_FRAMES:
                files.append(row)
                is_file_short |= row.position == row.steps_fed
        if live:
            self._live_at = now
        elif is_file_short:
            return []  # Mimi is behind, and a step costs much the same for few rows as for all

        most = self._plan.max_rows
        if self.is_live(now):
            most = min(max(self._width, self._plan.row_count_for(len(live))), most)
        if len(live) + len(files) > most or is_file_short:
            # Those who have waited longest go first, so that all take turns.
            live.sort(key=lambda row: row.stepped_at)
            files = [row for row in files if row.position < row.steps_fed]
            files.sort(key=lambda row: row.stepped_at)
        chosen = (live + files)[:most]
        for row in chosen:
            row.stepped_at = now
        return chosen

    def observe(self, rows: int, seconds: float, now: float) -> None:
        """Narrows or widens the next steps by one size, from how long a turn took for `rows`."""
        counts = self._plan.row_counts
        index = counts.index(self._plan.row_count_for(rows))
        if seconds > TURN_SECONDS:
            self._width, self._too_slow_at = min(counts[max(index - 1, 0)], self._width), now
        elif now - self._too_slow_at > CAUTION_SECONDS:
            self._width = max(counts[min(index + 1, len(counts) - 1)], self._width)
