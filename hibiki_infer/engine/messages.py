"""What crosses between the engine's thread and its callers: NumPy and plain values only."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from threading import Event
from typing import Literal

from hibiki_infer.errors import EngineError
from hibiki_infer.frames import FRAME_SAMPLES, Samples, Tokens

Stage = Literal["mimi_encode", "generation", "mimi_decode"]
Ending = Literal["eos", "tail_cap"]

# Offered however slow the machine is, so that a laptop can try a small model.
FEWEST_LIVE_SESSIONS = 2
# Their rows, which come on top of `max_rows`: a piece each, and the tail of the one before.
SPARE_LIVE_ROWS = 2 * FEWEST_LIVE_SESSIONS
# Memory is set aside for a whole piece, so shorter ones let the engine carry more sessions.
LIVE_PIECE_SECONDS = 32


@dataclass(frozen=True)
class Sampling:
    """A temperature of 0 is greedy, and `None` is the model's own. Any integer is a seed."""

    temperature: float | None = None
    seed: int = 0


@dataclass(frozen=True)
class Block:
    """The next frames of one row's translation. The last block has an `ending` and may be empty."""

    text_tokens: Tokens  # [frames]
    codes: Tokens  # [frames, codebooks]
    audio: Samples  # [frames * FRAME_SAMPLES]
    ending: Ending | None = None
    # On the last block: the row's share of the engine's time.
    seconds: Mapping[Stage, float] = field(default_factory=dict)


class Feed:
    """The audio of a piece that is still being spoken. One thread at a time may add to it."""

    def __init__(self, most_frames: int | None = None) -> None:
        """Memory is set aside for `most_frames`, by default the model's longest piece."""
        self.most_frames = most_frames
        self.frames: list[Samples] = []
        self.has_ended = False
        self.on_change: Callable[[], None] = lambda: None

    def append(self, samples: Samples) -> None:
        """Adds whole frames, which the caller must then leave unchanged."""
        if self.most_frames and len(self.frames) + len(samples) // FRAME_SAMPLES > self.most_frames:
            raise ValueError(f"This piece may last {self.most_frames} frames at most")
        self.frames.extend(samples.reshape(-1, FRAME_SAMPLES))
        self.on_change()

    def end(self) -> None:
        """Ends the source. The translation runs on to its own end."""
        self.has_ended = True
        self.on_change()


@dataclass(frozen=True, eq=False)
class Request:
    """One piece of 24 kHz mono speech, to be translated as one row of the batch."""

    samples: Samples | Feed
    sampling: Sampling
    # Called on the engine's thread, so it must not block.
    deliver: Callable[[Block | EngineError], None]
    # The next free row goes to the owner that holds the fewest.
    owner: Hashable = None
    # Set it to free the row. A block that was already on its way may still arrive.
    canceled: Event = field(default_factory=Event)

    @property
    def is_live(self) -> bool:
        return isinstance(self.samples, Feed)


@dataclass(frozen=True)
class ModelInfo:
    name: str
    languages: tuple[str, ...]
    max_piece_seconds: float
    codebooks: int
    precision: str
    device: str
    # Why each GPU kernel that is not in use was left out, by its name.
    unused_kernels: Mapping[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class EngineStatus:
    rows: int
    waiting: int
    max_rows: int
    # Wall-clock time of the last finished step, or None before the first.
    last_step_at: float | None
    # How long the engine has had work and finished none of it; 0 while idle.
    stalled_seconds: float
    # Why the engine stopped for good, or None while it runs.
    failure: str | None
    # Whether that failure is the weights', which no job brought on and no restart will mend.
    bad_weights: bool
    active_memory_bytes: int
    cached_memory_bytes: int
    peak_memory_bytes: int
    # What the engine takes with a full batch of the longest pieces.
    planned_memory_bytes: int = 0
    live_rows: int = 0
    # How many live sessions this engine can keep in real time.
    live_capacity: int = FEWEST_LIVE_SESSIONS


StepObserver = Callable[[int, float], None]
"""Told the rows and seconds of each step, on the engine's thread."""
