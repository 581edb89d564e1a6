"""Shares out the disk on which uploads wait until they have been checked and stored."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from starlette.formparsers import MultiPartParser

from hibiki_api.http.problems import Problem
from hibiki_jobs.storage.reserve import DiskReserve

log = logging.getLogger(__name__)


class Spool:
    """Lets no app hold more than it leaves free, so there is always room for another's upload."""

    def __init__(self, reserve: DiskReserve) -> None:
        self._reserve = reserve
        self._held: Counter[str] = Counter()

    @contextmanager
    def holding(self, app: str, declared_bytes: int) -> Iterator[Callable[[int], None]]:
        """Admits one upload. Tell the function that this yields how many bytes have arrived.

        Only those count, so an upload that promises much and sends little takes nothing.
        """
        held = 0

        def grow_to(size: int) -> None:
            nonlocal held
            if size > MultiPartParser.spool_max_size:  # Until then it is in memory.
                self._check(app, size - held, held)
                self._held[app] += size - held
                held = size

        if declared_bytes > MultiPartParser.spool_max_size:
            self._check(app, declared_bytes, 0)
        try:
            yield grow_to
        finally:
            self._held[app] -= held

    def _check(self, app: str, more: int, own: int) -> None:
        left = self._reserve.room_for_uploads() - more
        if self._held[app] + more <= left:
            return
        if self._held[app] > own:
            raise Problem("too_many_uploads")
        log.warning("refused an upload: %s is nearly full", self._reserve.folder)
        raise Problem("storage_unavailable", "The service has no room for this file now.")
