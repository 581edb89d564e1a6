"""What `hibiki bench` reports: this machine's speed and memory at each batch size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hibiki_infer.checkpoint.loader import LoadedModel
from hibiki_infer.engine.engine import plan_for
from hibiki_infer.engine.loop import EngineLoop
from hibiki_infer.frames import FRAME_RATE
from hibiki_lab.bench.clips import random_clips
from hibiki_lab.bench.measure import ClipsTiming, time_clips, time_steps

CANDIDATE_ROWS = (1, 4, 8, 16, 32, 64, 128, 256, 512)
STEPS_TIMED = 50
# More rows make every job slower, so they have to earn their place.
WORTHWHILE_GAIN = 1.1


@dataclass(frozen=True)
class Measurement:
    rows: int
    step_seconds: float
    clips: ClipsTiming

    @property
    def model_speed(self) -> float:
        return self.rows / FRAME_RATE / self.step_seconds


def sizes_that_fit(model: LoadedModel, wanted: Sequence[int]) -> list[int]:
    return sorted({plan_for(model, rows).max_rows for rows in wanted})


def measure_sizes(
    model: LoadedModel, sizes: Sequence[int], clip_seconds: float
) -> Iterator[Measurement]:
    """Two clips for each row, of half to one and a half times `clip_seconds`, longest first."""
    longest = min(1.5 * clip_seconds, model.language_model.config.max_piece_seconds)
    for rows in sizes:
        plan = plan_for(model, rows)
        clips = sorted(random_clips(2 * rows, longest / 3, longest), key=len, reverse=True)
        yield Measurement(
            rows, time_steps(model, plan, STEPS_TIMED), time_clips(model, plan, clips)
        )


def live_sessions(model: LoadedModel, max_rows: int) -> int:
    """How many an engine of that size offers here."""
    loop = EngineLoop(model, plan_for(model, max_rows))
    loop.shut_down()
    return loop.live_capacity


def recommended(measurements: Sequence[Measurement]) -> Measurement:
    """The smallest batch that no larger one beats by enough."""
    best = max(each.clips.speed for each in measurements)
    good = (each for each in measurements if each.clips.speed * WORTHWHILE_GAIN >= best)
    return min(good, key=lambda each: each.rows)
