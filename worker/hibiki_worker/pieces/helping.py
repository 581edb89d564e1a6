"""Translates one piece that the worker who holds its job has offered."""

from collections.abc import Callable
from functools import partial

from hibiki_jobs.celery_app import PIECE_TASK
from hibiki_jobs.store.fleet import Release
from hibiki_jobs.store.pieces import PieceClaim
from hibiki_worker.pieces import files
from hibiki_worker.tools import Tools
from hibiki_worker.work import Work


class SharedPiece(Work):
    task_name = PIECE_TASK

    def __init__(self, claim: PieceClaim, tools: Tools, on_end: Callable[[], None]) -> None:
        super().__init__(claim.job_id, claim.token, tools, on_end)
        self.claim = claim
        self._reached_engine = False
        self._key = files.result_key(claim.job_id, claim.name, claim.token)
        self._reserved_keys = [self._key]
        self._translated_seconds = 0.0

    @property
    def audio_seconds(self) -> float:
        return self._translated_seconds

    @property
    def rows_to_come(self) -> int:
        return 0 if self._reached_engine else 1

    def hand_in(self) -> None:
        if self._release:
            self.release(self._release)
        elif self._tools.pieces.keep(self.job_id, self.token, self.claim.name, self._key):
            self._tools.metrics.shared_pieces.inc()
        self.log.debug("handed in a shared piece, %s: %s", self.claim.name, self._release or "done")

    def release(self, reason: Release) -> None:
        self._tools.store.ledger.discard(self._reserved_keys)
        self._tools.pieces.release(self.claim, reason)

    def _perform(self) -> None:
        tools = self._tools
        download = partial(tools.storage.read_all, self.claim.source_key)
        order = files.read_order(tools.persist(download, self.lost))
        self._reached_engine = True
        piece = tools.translator.translate_piece(order, cancel=self.lost)
        start, end = order.piece.span.seconds
        self._translated_seconds = end - start
        tools.upload(self._key, files.write_result(piece), self.lost)
