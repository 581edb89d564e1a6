"""How a long run tells where it is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class StageProgress:
    """How far one stage of a run has got."""

    stage: str
    done: int
    total: int
    loss: float | None = None


Reporter = Callable[[StageProgress | str], None]
"""Told of every update, and of each piece of news."""


def tracked[Item](items: Sequence[Item], stage: str, report: Reporter) -> Iterator[Item]:
    for done, item in enumerate(items, 1):
        yield item
        report(StageProgress(stage, done, len(items)))
