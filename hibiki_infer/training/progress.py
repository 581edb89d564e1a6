"""How a long run tells where it is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Update:
    stage: str
    done: int
    total: int
    loss: float | None = None


Report = Callable[[Update | str], None]
"""Told of every update, and of each piece of news."""


def tracked(items: Sequence[Item], stage: str, report: Report) -> Iterator[Item]:
    for done, item in enumerate(items, 1):
        yield item
        report(Update(stage, done, len(items)))
