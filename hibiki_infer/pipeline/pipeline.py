"""One recording's way through the engine: read, cut, translate side by side, join in order."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from itertools import islice
from threading import Event

from hibiki_common.warnings import TranslationWarning
from hibiki_infer.audio.excerpt import WHOLE, Excerpt
from hibiki_infer.audio.source import Source
from hibiki_infer.errors import Canceled, TranslationError
from hibiki_infer.frames import FRAME_RATE, SAMPLE_RATE
from hibiki_infer.pipeline.attempts import PieceOwner, PieceTask
from hibiki_infer.pipeline.cutting import Piece
from hibiki_infer.pipeline.elsewhere import PieceKeeper, PieceOrder, RemoteTask
from hibiki_infer.pipeline.joining import Chunk
from hibiki_infer.pipeline.mixing import mix
from hibiki_infer.pipeline.summary import Summary
from hibiki_infer.pipeline.voices import Rewind, Voice

# Pieces that wait for a row, so that a row that comes free never waits for the reader.
_SPARE_PIECES = 2
# Finished pieces wait in memory for a slower one before them, up to this many batches in all.
_MOST_BATCHES_AHEAD = 3
# Pieces from elsewhere are fetched when they are this near their turn to be joined.
_FETCHED_AHEAD = 6
# Hours of silence can lie between two pieces, and progress must move through them.
_MOST_SAMPLES_A_ROUND = 300 * SAMPLE_RATE


class Pipeline:
    """Translates one recording, on its caller's thread and only while `events` is iterated."""

    def __init__(
        self,
        owner: PieceOwner,
        open_source: Callable[[Callable[[], None]], Source],
        cancel: Event | None,
        excerpt: Excerpt = WHOLE,
        keeper: PieceKeeper | None = None,
    ) -> None:
        """`open_source` is given a check to call now and then, which raises once it should stop."""
        self.summary = Summary()
        self._owner = owner
        self._cancel = cancel
        self._keeper = keeper
        self._origin = excerpt.start
        with self._reading():
            self.source = excerpt.of(open_source(self._check_stopped))
        self._voices = [
            Voice(owner.engine, channel, excerpt.start, self.summary.add)
            for channel in self.source.channels
        ]
        self._pieces_cut = 0
        self._all_cut = False
        # The tasks in the engine, each with its name for the keeper.
        self._running: dict[PieceTask, str] = {}

    @property
    def fraction(self) -> float:
        """The share of the source that is translated or skipped; 1 is left for the very end."""
        done = sum(voice.frames_done for voice in self._voices) / len(self._voices)
        return min(done / max(self.source.expected_seconds * FRAME_RATE, 1), 0.99)

    def events(self) -> Generator[Chunk | Rewind | None]:
        """Yields the translation. `None` marks the end of a round: a moment to report progress."""
        first, *others = self._voices
        pieces = self._cut()
        try:
            for event in mix(self._voices) if others else first.join(may_rewind=True):
                self._check_stopped()
                yield event
                if event is None:
                    self._take_a_round(pieces)
            self._conclude()
        finally:
            self._owner.canceled.set()
            self.source.blocks.close()

    def _take_a_round(self, pieces: Iterator[tuple[Voice, Piece] | None]) -> None:
        """Starts a piece if there is room for one, here or elsewhere, and otherwise waits."""
        tasks = [task for voice in self._voices for task in voice.tasks]
        may_cut = self._may_cut()
        has_room = may_cut and self._has_room(tasks)
        if has_room or (may_cut and self._keeper and self._keeper.wants_piece()):
            with self._reading():
                cut = next(pieces, None)
            if cut:
                voice, piece = cut
                voice.tasks.append(self._start(piece, has_room))
        elif not all(task.settled for task in tasks):
            # Only now: after a restart, the pieces that are missing come before those that are not.
            for task in self._next_to_join():
                task.start_fetching()
            self._owner.wait()
        self._owner.wake.clear()
        self._review()

    def _may_cut(self) -> bool:
        if self._all_cut or not (self._keeper and self._keeper.giving_way):
            return not self._all_cut
        if not self._running:
            raise Canceled("The translation gave way to others.")
        return False

    def _has_room(self, tasks: list[PieceTask | RemoteTask]) -> bool:
        """Fills the batch, but with others in it holds no more source than fairness will use."""
        # One voice's finished pieces may be waiting for more of another voice to be read.
        if all(task.settled for task in tasks):
            return True
        status = self._owner.engine.status()
        own = [task for task in tasks if isinstance(task, PieceTask)]
        return len(own) < _MOST_BATCHES_AHEAD * status.max_rows and (
            status.rows + status.waiting < status.max_rows + _SPARE_PIECES
            or sum(not task.started for task in own) < _SPARE_PIECES
        )

    def _start(self, piece: Piece, has_room: bool) -> PieceTask | RemoteTask:
        owner = self._owner
        order = PieceOrder(self._pieces_cut, piece, owner.sampling, owner.most_tries)
        self._pieces_cut += 1
        if self._keeper and self._keeper.takes(order, must=not has_room):
            return RemoteTask(self._keeper, order, owner.wake)
        task = PieceTask(owner, order.number, piece)
        self._running[task] = order.name
        return task

    def _review(self) -> None:
        for task in list(self._running):
            task.review()
            if task.finished:
                name = self._running.pop(task)
                if self._keeper:
                    self._keeper.keep(name, task.finished)
        if self._keeper:
            self._keeper.tend()
            for remote in self._next_to_join():
                remote.review()

    def _next_to_join(self) -> list[RemoteTask]:
        heads = (task for voice in self._voices for task in islice(voice.tasks, _FETCHED_AHEAD))
        return [task for task in heads if isinstance(task, RemoteTask)]

    def _cut(self) -> Iterator[tuple[Voice, Piece] | None]:
        """Reads the source and yields its pieces, with a `None` every few minutes of it."""
        samples_read = 0
        for block in self.source.blocks:
            self._check_stopped()
            for voice, samples in zip(self._voices, block, strict=True):
                yield from ((voice, piece) for piece in voice.cutter.add(samples))
            rounds, samples_read = divmod(samples_read + block.shape[1], _MOST_SAMPLES_A_ROUND)
            if rounds:
                yield None
        for voice in self._voices:
            yield from ((voice, piece) for piece in voice.cutter.finish())
        self._all_cut = True

    def _check_stopped(self) -> None:
        self._owner.check_stopped(self._cancel)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.summary.seconds["audio_decode"] += time.perf_counter() - began

    def _conclude(self) -> None:
        summary = self.summary
        summary.source_duration = self._voices[0].cutter.samples_read / SAMPLE_RATE
        if not summary.words and not summary.warnings:
            message = "No speech was found in the recording."
            end = self._origin + summary.source_duration
            summary.warnings.append(TranslationWarning("no_speech", message, self._origin, end))
            summary.finish_reason = "no_speech"
        summary.warnings += self.source.warnings
        if self._pieces_cut and not summary.usable_pieces and self._owner.most_tries > 1:
            raise TranslationError(
                f"The model ran away on all of the recording, in {self._owner.most_tries} tries "
                f"({summary.finish_reason}). It may be in a language that the model does not know."
            )
