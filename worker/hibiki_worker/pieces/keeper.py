"""Finds a job's pieces in storage, and shares new ones with idle workers."""

import logging
import math
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from threading import Event

from pydantic import ValidationError
from safetensors import SafetensorError

from hibiki_infer.errors import Canceled
from hibiki_infer.pipeline.attempts import FinishedPiece
from hibiki_infer.pipeline.elsewhere import PieceOrder
from hibiki_jobs.errors import ObjectMissing, StoreUnavailable
from hibiki_jobs.store.fleet import Claim
from hibiki_worker.pieces import files
from hibiki_worker.pieces.saver import PieceSaver
from hibiki_worker.tools import Tools

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
TRANSFERS = 4


class FleetKeeper:
    """The `PieceKeeper` of one attempt at a job."""

    def __init__(self, claim: Claim, tools: Tools) -> None:
        self.saver = PieceSaver(claim, tools)
        # The worker's loop sets these two. Without idle workers, nobody is asked what they want.
        self.giving_way = False
        self.fleet_has_idle_rows = False
        # The source audio of the finished pieces that this attempt did not translate.
        self.seconds_from_elsewhere = 0.0
        self.pieces_cut = 0
        self._claim = claim
        self._tools = tools
        self._pieces = tools.pieces
        self._max_rows = tools.translator.status().max_rows
        self._pool = ThreadPoolExecutor(TRANSFERS, "move-piece")
        self._closed = Event()
        self._polled_at = -math.inf
        self._wanted = 0
        self._stored: dict[str, str] = {}
        self._shared_earlier: set[str] = set()
        # The pieces that are left to other workers, each with its seconds of source.
        self._awaited: dict[str, float] = {}
        self._offering: dict[str, Future[None]] = {}

    def resume(self, lost: Event) -> None:
        """Learn what earlier attempts stored, and what other workers are still translating."""
        if self._claim.has_pieces:
            news = self._tools.persist(partial(self._pieces.news, self._claim), lost)
            self._stored, self._shared_earlier = news.stored, news.shared
            job = {"job_id": self._claim.job.id}
            log.info("resuming with %d stored pieces", len(news.stored), extra=job)

    def close(self) -> None:
        self._closed.set()
        self._pool.shutdown(wait=False, cancel_futures=True)
        self.saver.close()

    def make_room(self) -> None:
        """Discard the stored pieces, which may be what leaves storage no room for the result."""
        # Storage that does not answer is not full, and the next attempt may need them.
        self._tools.storage.ping()
        self.saver.close()
        self._pieces.forget(self._claim)

    def tend(self) -> None:
        for name in [name for name, offering in self._offering.items() if offering.done()]:
            self._offering.pop(name).result()
        if self._awaited:
            self._poll()

    def wants_piece(self) -> bool:
        if not (self._claim.is_long or self.pieces_cut >= self._max_rows):
            return False
        if not (self.fleet_has_idle_rows or self._awaited):
            return False
        # Cutting can outrun storage, and each piece that waits holds megabytes.
        if wait(list(self._offering.values())[: -2 * TRANSFERS], POLL_SECONDS).not_done:
            return False
        self._poll()
        return self._wanted > 0

    def takes(self, order: PieceOrder, *, must: bool) -> bool:
        name, (start, end) = order.name, order.piece.span.seconds
        if name in self._stored:
            self.seconds_from_elsewhere += end - start
        elif name in self._shared_earlier:
            self._awaited[name] = end - start
        elif must or (not self._tools.idle_rows() and self.wants_piece()):
            self._offering[name] = self._pool.submit(self._offer, order, standby=False)
            self._wanted -= 1
            self._awaited[name] = end - start
        elif self._awaited and len(self._offering) < self._max_rows + 2 * TRANSFERS:
            # If this worker dies, the others need not wait for the recording to be cut again.
            self._offering[name] = self._pool.submit(self._offer, order, standby=True)
        self.pieces_cut += 1
        return name in self._stored or name in self._awaited

    def is_finished(self, name: str) -> bool:
        return name in self._stored

    def fetch(self, name: str) -> Future[FinishedPiece]:
        return self._pool.submit(self._fetch, name)

    def keep(self, name: str, piece: FinishedPiece) -> None:
        if self._claim.is_long or self.pieces_cut > 1:
            self.saver.save(name, piece)

    def _poll(self) -> None:
        if time.monotonic() < self._polled_at + POLL_SECONDS:
            return
        unsent = {name for name, offering in self._offering.items() if not offering.done()}
        try:
            news = self._pieces.news(self._claim, self._awaited.keys())
        except StoreUnavailable:
            self._wanted = 0
            return
        finally:
            self._polled_at = time.monotonic()
        self._wanted = news.wanted - len(unsent)
        self._stored |= news.stored
        self.seconds_from_elsewhere += sum(map(self._awaited.pop, news.stored))
        if self._awaited.keys() - news.shared - self._offering.keys():
            raise Canceled(
                "Redis no longer knows of a shared piece. The next attempt cuts it again."
            )

    def _offer(self, order: PieceOrder, *, standby: bool) -> None:
        key = files.order_key(self._claim.job.id, order.name, self._claim.token)
        offer = partial(self._pieces.offer, self._claim, order.name, key, standby=standby)
        self._tools.upload(key, files.write_order(order), self._closed, then=offer)

    def _fetch(self, name: str) -> FinishedPiece:
        tools = self._tools
        try:
            file = tools.persist(partial(tools.storage.read_all, self._stored[name]), self._closed)
            return files.read_result(file)
        except (ObjectMissing, SafetensorError, ValidationError) as error:
            log.warning("a stored piece is lost: %s", error, extra={"job_id": self._claim.job.id})
            tools.persist(partial(self._pieces.forget, self._claim, name), self._closed)
            raise Canceled("The next attempt translates the lost piece again.") from error
