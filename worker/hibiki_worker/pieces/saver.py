"""Stores a job's finished pieces in the background, so that no later attempt repeats them."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event, Semaphore

from hibiki_infer.errors import Canceled
from hibiki_infer.pipeline.attempts import FinishedPiece
from hibiki_jobs.errors import JobsError
from hibiki_jobs.store.fleet import Claim
from hibiki_worker.pieces import files
from hibiki_worker.tools import Tools

log = logging.getLogger(__name__)

UPLOADS = 2
# With slow storage, pieces past this many batches are not stored: they would only fill the memory.
MOST_BATCHES_UNSTORED = 4


class PieceSaver:
    """Stores each piece after a short delay, so that a job that is about to end stores none."""

    def __init__(self, claim: Claim, tools: Tools) -> None:
        self._claim = claim
        self._tools = tools
        self._pool = ThreadPoolExecutor(UPLOADS, "save-piece")
        self._room = Semaphore(MOST_BATCHES_UNSTORED * tools.translator.status().max_rows)
        self._hurrying = Event()
        self._closed = Event()

    def save(self, name: str, piece: FinishedPiece) -> None:
        if self._room.acquire(blocking=False):
            due_at = time.monotonic() + self._tools.settings.piece_delay_seconds
            self._pool.submit(self._save, name, piece, due_at)

    def hurry(self) -> None:
        """From now on, store pieces with no delay."""
        self._hurrying.set()

    def flush(self) -> None:
        """Store every piece that waits, and return once that is done."""
        self.hurry()
        self._pool.shutdown()

    def close(self) -> None:
        """Drop the pieces that wait."""
        self._closed.set()
        self.hurry()
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _save(self, name: str, piece: FinishedPiece, due_at: float) -> None:
        job_id, token, tools = self._claim.job.id, self._claim.token, self._tools
        self._hurrying.wait(due_at - time.monotonic())
        try:
            if not self._closed.is_set():
                key, file = files.result_key(job_id, name, token), files.write_result(piece)
                # On a disk that is nearly full, the running jobs' files and results come first.
                tools.storage.check_room(len(file) + tools.disk.needed_with_results)
                keep = partial(tools.pieces.keep, job_id, token, name, key)
                tools.upload(key, file, self._closed, then=keep)
        except Canceled:
            pass
        except JobsError as error:
            # The attempt has the piece all the same.
            log.warning("could not store a piece: %s", error, extra={"job_id": job_id})
        finally:
            self._room.release()
