"""Hands out the numbers of pages and slots."""

import heapq
from collections.abc import Iterable

from hibiki_infer.model.kv_cache import BLANK_PAGE


class FreeList:
    """Gives the lowest free numbers, so that a cache grows only when it is full."""

    def __init__(self) -> None:
        self._freed: list[int] = []
        self.highest = BLANK_PAGE

    def take(self) -> int:
        if self._freed:
            return heapq.heappop(self._freed)
        self.highest += 1
        return self.highest

    def give_back(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            heapq.heappush(self._freed, number)
