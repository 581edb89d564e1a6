"""A translation's words."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

# A speaker who is silent this long can be answered.
_TURN_PAUSE_SECONDS = 1.0


@dataclass(frozen=True)
class Word:
    """An English word. `start` and `end` are seconds into the English audio."""

    text: str
    start: float
    end: float
    # Which channel of the source spoke it, from 0. None unless they were translated separately.
    channel: int | None = None
    # An estimate of when it was said, in seconds of the source. It takes the whole piece to make,
    # so a word that is streamed has none, and is the same word all the same.
    source_start: float | None = field(default=None, compare=False)
    source_end: float | None = field(default=None, compare=False)

    @property
    def label(self) -> str:
        """What goes before its speaker's turn: nothing, unless channels are told apart."""
        return "" if self.channel is None else f"Channel {self.channel}: "

    @property
    def ends_sentence(self) -> bool:
        return self.text.rstrip("\"')").endswith((".", "?", "!"))


def on_source_clock(words: Iterable[Word]) -> list[Word]:
    """Gives the words with their source times as `start` and `end`, in that order."""
    moved = []
    for word in words:
        if word.source_start is None or word.source_end is None:
            raise ValueError("These words have no source times.")
        moved.append(replace(word, start=word.source_start, end=word.source_end))
    return sorted(moved, key=lambda word: word.start)


def by_channel(words: Sequence[Word]) -> list[list[Word]]:
    channels = dict.fromkeys(word.channel for word in words)
    return [[word for word in words if word.channel == channel] for channel in channels]


def transcript(words: Sequence[Word]) -> str:
    """Writes the words as text. Separate channels take turns, with a labelled line for each."""
    stretches: list[list[Word]] = []
    for spoken in by_channel(words):
        for index, word in enumerate(spoken):
            if not index or word.start - spoken[index - 1].end >= _TURN_PAUSE_SECONDS:
                stretches.append([])
            stretches[-1].append(word)
    in_turn = (word for stretch in sorted(stretches, key=lambda s: s[0].start) for word in stretch)
    return "\n".join(
        label + " ".join(word.text for word in turn)
        for label, turn in groupby(in_turn, lambda word: word.label)
    )
