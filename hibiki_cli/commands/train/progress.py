"""Shows a long run's progress as plain lines, which read as well in a log as on a terminal."""

import sys
import time
from datetime import timedelta
from statistics import fmean
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hibiki_lab.training.progress import StageProgress

SECONDS_BETWEEN_LINES = 10


class ProgressLines:
    """Prints news at once, and a stage's progress every few seconds."""

    def __init__(self) -> None:
        # For each stage: when its first update came, and how much was done by then.
        self._began: dict[str, tuple[float, int]] = {}
        self._shown_at = 0.0
        self._losses: list[float] = []

    def __call__(self, update: "StageProgress | str") -> None:
        if line := update if isinstance(update, str) else self._line(update):
            print(line, file=sys.stderr, flush=True)

    def _line(self, update: "StageProgress") -> str | None:
        now = time.monotonic()
        began, done_before = self._began.setdefault(update.stage, (now, update.done))
        if update.loss is not None:
            self._losses.append(update.loss)
        is_midway = done_before < update.done < update.total
        if is_midway and now - self._shown_at < SECONDS_BETWEEN_LINES:
            return None
        parts = [f"{update.stage} {update.done}/{update.total}"]
        if self._losses:
            parts.append(f"loss {fmean(self._losses):.4f}")
        if is_midway:
            left = (now - began) / (update.done - done_before) * (update.total - update.done)
            parts.append(f"{timedelta(seconds=round(left))} left")
        self._shown_at, self._losses = now, []
        return ", ".join(parts)
