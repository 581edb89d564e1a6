"""What an API process and a worker say to each other about a live session.

A *leg* is the part of a session that one worker serves. Messages travel by Redis's pub/sub, which
writes nothing to disk, and loses what is sent while a side is away. So each side numbers what it
sends, and a leg ends at the first message that is missed. Positions count samples from the start
of the leg.
"""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from hibiki_common.warnings import TranslationWarning
from hibiki_jobs.record import Record

SAMPLE_RATE = 24_000
SAMPLE_BYTES = 2
# Each side says something at least this often, so that the other can tell that it is there.
HEARTBEAT_SECONDS = 0.5


def channel_of(process_id: str) -> str:
    return f"hibiki:live:{process_id}"


class LegMessage(Record):
    leg: str
    number: int = 0
    # PCM16, which follows the JSON as it is.
    audio: bytes = Field(default=b"", exclude=True)

    def encode(self) -> bytes:
        return b"%b\n%b" % (self.model_dump_json().encode(), self.audio)


class OpenLeg(LegMessage):
    kind: Literal["open"] = "open"
    session: str
    reply_channel: str
    # The worker drops the leg if it hears nothing of it for this long.
    timeout_seconds: float
    # None leaves it to the worker's HIBIKI_GREEDY.
    greedy: bool | None = None
    seed: int | None = None
    temperature: float | None = None


class LegInput(LegMessage):
    """The next of the speech. With no audio, it is a heartbeat."""

    kind: Literal["input"] = "input"
    # Sent faster than real time, so the time that it waits is not the worker's delay.
    early: bool = False


class EndLeg(LegMessage):
    """`finish` translates the rest, `hand_over` stops at a pause, and `abort` stops at once."""

    kind: Literal["end"] = "end"
    how: Literal["finish", "hand_over", "abort"]


class LegOutput(LegMessage):
    """The next of the English. The first one accepts the leg, and an empty one is a heartbeat."""

    kind: Literal["output"] = "output"
    # How much of the input has been dealt with.
    position: int = 0
    # Where the piece that is being translated began, unless all has been said.
    piece_start: int | None = None
    words: tuple[str, ...] = ()
    warnings: tuple[TranslationWarning, ...] = ()
    last: bool = False


class LegLost(LegMessage):
    """The worker has no room for the leg, or cannot go on with it."""

    kind: Literal["lost"] = "lost"


type ToWorker = OpenLeg | LegInput | EndLeg
type FromWorker = LegOutput | LegLost

_MESSAGES: TypeAdapter[ToWorker | FromWorker] = TypeAdapter(
    Annotated[OpenLeg | LegInput | EndLeg | LegOutput | LegLost, Field(discriminator="kind")]
)


def decode(data: bytes) -> ToWorker | FromWorker:
    fields, _, audio = data.partition(b"\n")
    return _MESSAGES.validate_json(fields).model_copy(update={"audio": audio})
