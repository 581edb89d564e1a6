"""Decides which requests run: live ones first, then files, shared fairly among their owners."""

import sys
from collections import Counter, deque
from collections.abc import Callable, Hashable
from threading import Event, Lock

from hibiki_infer.engine.messages import SPARE_LIVE_ROWS, Request


class Scheduler:
    """Callers' threads `add`; everything else is for the engine's thread.

    A running request holds a row, and the pages of the KV cache that it can come to need.
    """

    def __init__(
        self,
        max_rows: int,
        pages: int = sys.maxsize,
        pages_needed: Callable[[Request], int] = lambda _: 1,
    ) -> None:
        self.max_rows, self.pages, self._pages_needed = max_rows, pages, pages_needed
        self.running: dict[Request, int] = {}
        """The pages that each holds, oldest first."""
        self.wake = Event()
        """Set whenever the engine may have something new to do."""
        self.closed = False
        self._waiting_live: deque[Request] = deque()
        # Owners stand in the order of their turns.
        self._waiting: dict[Hashable, deque[Request]] = {}
        self._lock = Lock()
        self.waiting = 0

    def add(self, request: Request) -> bool:
        """Queues a request. False once the scheduler is closed."""
        with self._lock:
            if self.closed:
                return False
            self._queue_for(request).append(request)
            self.waiting += 1
        self.wake.set()
        return True

    def schedule(self, most_files: int = sys.maxsize) -> tuple[list[Request], list[Request]]:
        """Admits what there is room for. Gives those preempted for it, and those admitted."""
        if not self.waiting:
            return [], []
        with self._lock:
            preempted, admitted = self._admit_live()
            if not self._waiting_live:
                admitted += self._admit_files(most_files)
        return preempted, admitted

    def finish(self, request: Request) -> None:
        """Frees a row. Its owner goes to the back, behind all who waited while it ran."""
        with self._lock:
            self.running.pop(request, None)
            self._send_to_back(request.owner)

    def preempt_all(self) -> None:
        """Puts every running request back, ahead of those that wait."""
        with self._lock:
            for request in reversed(list(self.running)):
                self._preempt(request)

    def close(self) -> None:
        with self._lock:
            self.closed = True
        self.wake.set()

    def unfinished(self) -> list[Request]:
        with self._lock:
            queues = (self.running, self._waiting_live, *self._waiting.values())
            return [request for queue in queues for request in queue]

    def _admit_live(self) -> tuple[list[Request], list[Request]]:
        """A live request takes the place of the newest files, which have the least to redo."""
        preempted, admitted = [], []
        free = self.pages - sum(self.running.values())
        files = [request for request in self.running if not request.is_live]
        while self._waiting_live:
            needed = self._pages_needed(self._waiting_live[0])
            if self._waiting_live[0].canceled.is_set():
                self._waiting_live.popleft()
                self.waiting -= 1
            elif files and (needed > free or len(self.running) >= self.max_rows + SPARE_LIVE_ROWS):
                free += self.running[files[-1]]
                preempted.append(files.pop())
                self._preempt(preempted[-1])
            elif needed <= free:
                admitted.append(self._waiting_live.popleft())
                self.running[admitted[-1]] = needed
                self.waiting -= 1
                free -= needed
            else:
                break
        return preempted, admitted

    def _admit_files(self, most: int) -> list[Request]:
        """Each row goes to the owner that holds the fewest; among equals, to the first in line."""
        admitted: list[Request] = []
        room = min(most, self.max_rows - len(self.running))
        if room <= 0:
            return admitted
        free = self.pages - sum(self.running.values())
        held = Counter(request.owner for request in self.running)
        while len(admitted) < room and self._waiting:
            owner = self._next_owner(held)
            request = self._waiting[owner][0]
            if not request.canceled.is_set():
                # Smaller requests do not pass one that does not fit, or it might wait for ever.
                if (needed := self._pages_needed(request)) > free:
                    break
                self.running[request] = needed
                admitted.append(request)
                held[owner] += 1
                free -= needed
            self._waiting[owner].popleft()
            self.waiting -= 1
            self._send_to_back(owner)
        return admitted

    def _next_owner(self, held: Counter[Hashable]) -> Hashable:
        for owner in self._waiting:
            if not held[owner]:  # no need to look at thousands of others
                return owner
        return min(self._waiting, key=held.__getitem__)

    def _send_to_back(self, owner: Hashable) -> None:
        if queue := self._waiting.pop(owner, None):
            self._waiting[owner] = queue

    def _preempt(self, request: Request) -> None:
        del self.running[request]
        self._queue_for(request).appendleft(request)
        self.waiting += 1
        if not request.is_live:
            self._waiting = {request.owner: self._waiting[request.owner]} | self._waiting

    def _queue_for(self, request: Request) -> deque[Request]:
        if request.is_live:
            return self._waiting_live
        return self._waiting.setdefault(request.owner, deque())
