"""Timed words as SRT and WebVTT, in cues that a viewer has time to read."""

import html
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from hibiki_common.words import Word, by_channel

_LINE_CHARACTERS = 42
_LONGEST_CUE_SECONDS = 6.0
_SHORTEST_CUE_SECONDS = 1.0
_PAUSE_SECONDS = 1.0
_LINGER_SECONDS = 0.3


@dataclass(frozen=True)
class Cue:
    text: str
    start: float
    end: float


def to_srt(words: Sequence[Word]) -> str:
    # SRT has no escapes, so an arrow in the text would read as a line of times.
    return "".join(
        f"{number}\n{_times(cue, ',')}\n{cue.text.replace('-->', '→')}\n\n"
        for number, cue in enumerate(cues(words), 1)
    )


def to_vtt(words: Sequence[Word]) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_times(cue, '.')}\n{html.escape(cue.text, quote=False)}\n\n" for cue in cues(words)
    )


def cues(words: Sequence[Word]) -> list[Cue]:
    """Groups words into cues of at most two lines, broken at sentences and pauses.

    Cues overlap only where the speakers of separate channels do.
    """
    of_all = (cue for spoken in by_channel(words) for cue in _cues_of_one_speaker(spoken))
    return sorted(of_all, key=lambda cue: cue.start)


def one_at_a_time(overlapping: Sequence[Cue]) -> Iterator[Cue]:
    """Stacks the cues that overlap, for a format that cannot show two."""
    waiting, shown = deque(overlapping), list[Cue]()
    times = sorted({time for cue in overlapping for time in (cue.start, cue.end)})
    for start, end in pairwise(times):
        while waiting and waiting[0].start <= start:
            shown.append(waiting.popleft())
        if shown := [cue for cue in shown if cue.end > start]:
            yield Cue("\n".join(cue.text for cue in shown), start, end)


def _cues_of_one_speaker(words: Sequence[Word]) -> list[Cue]:
    groups = list(_groups(words))
    next_starts = [group[0].start for group in groups[1:]] + [float("inf")]
    result = []
    for group, next_start in zip(groups, next_starts, strict=False):
        start = group[0].start
        end = max(group[-1].end + _LINGER_SECONDS, start + _SHORTEST_CUE_SECONDS)
        result.append(Cue("\n".join(_lines(group)), start, min(end, next_start)))
    return result


def _groups(words: Sequence[Word]) -> Iterator[list[Word]]:
    group: list[Word] = []
    for word in words:
        if group and _starts_a_cue(word, group):
            yield group
            group = []
        group.append(word)
    if group:
        yield group


def _starts_a_cue(word: Word, group: list[Word]) -> bool:
    first, last = group[0], group[-1]
    return (
        (last.ends_sentence and word.start - first.start >= _SHORTEST_CUE_SECONDS)
        or word.start - last.end >= _PAUSE_SECONDS
        or word.end - first.start > _LONGEST_CUE_SECONDS
        or max(map(len, _lines([*group, word]))) > _LINE_CHARACTERS
    )


def _lines(group: list[Word]) -> list[str]:
    """Gives one line if the text fits, or else the two most even ones."""
    text = group[0].label + " ".join(part for word in group for part in word.text.split())
    spaces = [index for index, character in enumerate(text) if character == " "]
    if len(text) <= _LINE_CHARACTERS or not spaces:
        return [text]
    middle = min(spaces, key=lambda index: abs(2 * index + 1 - len(text)))
    return [text[:middle], text[middle + 1 :]]


def _times(cue: Cue, decimal_mark: str) -> str:
    def timestamp(seconds: float) -> str:
        whole, milliseconds = divmod(round(seconds * 1000), 1000)
        return (
            f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}"
            f"{decimal_mark}{milliseconds:03}"
        )

    return f"{timestamp(cue.start)} --> {timestamp(cue.end)}"
