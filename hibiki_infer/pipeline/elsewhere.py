"""Pieces that are translated elsewhere: by an earlier run, or on another machine.

Pieces are cut, seeded and judged each by itself, so where one was translated changes nothing.
"""

import zlib
from concurrent.futures import Future
from dataclasses import dataclass
from threading import Event
from typing import Protocol

from hibiki_infer.engine.messages import Sampling
from hibiki_infer.pipeline.attempts import (
    EngineLike,
    FinishedPiece,
    PieceAttempt,
    PieceOwner,
    PieceTask,
)
from hibiki_infer.pipeline.cutting import Piece


@dataclass(frozen=True)
class PieceOrder:
    """All that another machine needs in order to translate one piece of a recording."""

    number: int
    piece: Piece
    sampling: Sampling
    most_tries: int

    @property
    def name(self) -> str:
        """Differs for a piece of this recording that is cut or sampled in another way."""
        span = self.piece.span
        recipe = f"{span.start} {span.stop} {span.channel} {self.sampling}"
        return f"{self.number}-{zlib.crc32(recipe.encode()):08x}"


class PieceKeeper(Protocol):
    """Stores a recording's pieces, and shares them out. It is called on the pipeline's thread."""

    @property
    def giving_way(self) -> bool:
        """Whether to start no more pieces, and raise `Canceled` once the running ones are kept."""

    def tend(self) -> None:
        """Is called at every round, to catch up with transfers and raise their errors."""

    def wants_piece(self) -> bool:
        """Whether another machine is waiting for a piece."""

    def takes(self, order: PieceOrder, *, must: bool) -> bool:
        """Whether this piece is translated elsewhere. It `must` if it was cut for `wants_piece`."""

    def is_finished(self, name: str) -> bool:
        """Whether a piece that it took can be fetched."""

    def fetch(self, name: str) -> Future[FinishedPiece]: ...

    def keep(self, name: str, piece: FinishedPiece) -> None:
        """Is given each piece that is translated here."""


class RemoteTask:
    """Stands for a piece that a keeper took. It holds no audio until its turn to be joined."""

    is_final = True

    def __init__(self, keeper: PieceKeeper, order: PieceOrder, wake: Event) -> None:
        self.span = order.piece.span
        self.chosen = PieceAttempt()
        self.finished: FinishedPiece | None = None
        self._keeper = keeper
        self._name = order.name
        self._wake = wake
        self._fetching: Future[FinishedPiece] | None = None

    @property
    def settled(self) -> bool:
        return self.finished is not None

    @property
    def frames_left(self) -> int:
        return 0 if self._keeper.is_finished(self._name) else self.span.stop - self.span.start

    def start_fetching(self) -> None:
        if not self._fetching and self._keeper.is_finished(self._name):
            self._fetching = self._keeper.fetch(self._name)
            wake = self._wake
            self._fetching.add_done_callback(lambda _: wake.set())

    def review(self) -> None:
        if not self.finished and self._fetching and self._fetching.done():
            self.finished = self._fetching.result()
            self.chosen.blocks += self.finished.blocks


def translate_piece(engine: EngineLike, order: PieceOrder, cancel: Event | None) -> FinishedPiece:
    """Translates one piece of another machine's recording, exactly as that machine would."""
    owner = PieceOwner(engine, order.sampling, order.most_tries, streaming=False)
    try:
        task = PieceTask(owner, order.number, order.piece)
        while not task.finished:
            owner.wait()
            owner.wake.clear()
            owner.check_stopped(cancel)
            task.review()
        return task.finished
    finally:
        owner.canceled.set()
