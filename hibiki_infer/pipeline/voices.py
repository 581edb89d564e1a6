"""One speaker's share of a recording: all of it, or a channel that is translated by itself."""

from collections import deque
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass

from hibiki_infer.frames import frames_in
from hibiki_infer.pipeline.attempts import EngineLike, PieceOutcome, PieceTask
from hibiki_infer.pipeline.cutting import Cutter
from hibiki_infer.pipeline.elsewhere import RemoteTask
from hibiki_infer.pipeline.joining import Chunk, Timeline


@dataclass(frozen=True)
class Rewind:
    """Takes back everything from this frame on."""

    frame: int


class Voice:
    """Joins the translations of its pieces, in order, on a timeline of its own."""

    def __init__(
        self,
        engine: EngineLike,
        channel: int | None,
        origin: float,
        on_joined: Callable[[int | None, PieceOutcome], None],
    ) -> None:
        self.channel = channel
        self.cutter = Cutter(engine.info.max_piece_seconds, channel, origin)
        self.timeline = Timeline(engine.tokenizer.words, engine.info.codebooks)
        # The pieces that are cut and not yet joined.
        self.tasks: deque[PieceTask | RemoteTask] = deque()
        self._on_joined = on_joined

    @property
    def frames_done(self) -> int:
        """How much of the source is translated or skipped."""
        return self.cutter.position - sum(task.frames_left for task in self.tasks)

    def join(self, *, may_rewind: bool) -> Iterator[Chunk | Rewind | None]:
        """Yields the translation, and `None` whenever it must wait for the reader or the engine.

        Without `may_rewind`, a piece that could still be tried again is held back.
        """
        while self.tasks or not self.cutter.finished:
            if self.tasks:
                task = self.tasks[0]
                yield from self.timeline.advance_to(task.span.start)
                while not (may_rewind or task.is_final):
                    yield None
                yield from self._join_piece(task)
                self.tasks.popleft()
            else:
                yield from self.timeline.advance_to(self.cutter.position)
                yield None
        yield from self.timeline.advance_to(frames_in(self.cutter.samples_read) or 1)

    def _join_piece(self, task: PieceTask | RemoteTask) -> Iterator[Chunk | Rewind | None]:
        before, attempt, joined = copy(self.timeline), task.chosen, 0
        while True:
            if attempt is not task.chosen:
                self.timeline, attempt, joined = copy(before), task.chosen, 0
                yield Rewind(self.timeline.frames)
            elif joined < len(attempt.blocks):
                yield self.timeline.add(attempt.blocks[joined])
                joined += 1
            elif task.finished:
                self._on_joined(self.channel, task.finished.outcome)
                return
            else:
                yield None
