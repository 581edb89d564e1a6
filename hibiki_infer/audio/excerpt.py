"""The part of a recording that is to be translated."""

import math
import sys
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace

from hibiki_common.warnings import TranslationWarning, clock
from hibiki_infer.audio.source import Source
from hibiki_infer.errors import NoAudio
from hibiki_infer.frames import SAMPLE_RATE, Samples


@dataclass(frozen=True)
class Excerpt:
    """From `start` to `end`, in seconds of the recording."""

    start: float = 0
    end: float = math.inf

    @classmethod
    def between(cls, start: float | None, end: float | None) -> "Excerpt":
        excerpt = cls(start or 0, math.inf if end is None else end)
        if not 0 <= excerpt.start < excerpt.end:
            raise ValueError(f"start must be 0 or more, and before end: not {start} and {end}.")
        return excerpt

    def length_within(self, seconds: float) -> float:
        """Its length in a recording of that many seconds, which must reach its start."""
        if self.start and self.start >= seconds:
            raise NoAudio(
                f"There is no audio from {clock(self.start)}: "
                f"the recording ends at {clock(seconds)}."
            )
        return min(self.end, seconds) - self.start

    def of(self, source: Source) -> Source:
        """Narrows a source to this part of it, and to the warnings that touch this part."""
        if self == WHOLE:
            return source
        warnings: list[TranslationWarning] = []
        return replace(
            source,
            expected_seconds=self.length_within(source.expected_seconds),
            blocks=self._blocks(source, warnings),
            warnings=warnings,
        )

    def _blocks(self, source: Source, warnings: list[TranslationWarning]) -> Generator[Samples]:
        first = round(self.start * SAMPLE_RATE)
        stop = round(min(self.end * SAMPLE_RATE, sys.maxsize))
        read = 0
        # On to the very end, where the reader tells what was damaged on the way.
        with closing(source.blocks) as blocks:
            for block in blocks:
                yield block[:, max(first - read, 0) : max(stop - read, 0)]
                read += block.shape[1]
        warnings += [w for w in source.warnings if w.start < self.end and w.end >= self.start]


WHOLE = Excerpt()
