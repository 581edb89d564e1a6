"""Judges each try at a piece: did the model translate it, or run away?"""

import hashlib
import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hibiki_infer.audio.activity import runs
from hibiki_infer.engine.messages import Ending
from hibiki_infer.frames import FRAME_RATE

MOST_TRIES = 3

_LONGEST_PHRASE_WORDS = 24
_LOOP_REPEATS = 4
LOOP_WORDS = 12
# Nobody says more than this in a second of sound, pauses not counted.
_MOST_WORDS_A_SECOND = 8

Fault = Literal["loop", "repetition", "tail_cap"]


@dataclass(frozen=True)
class Repetition:
    """A phrase said several times in a row. Its words are sorted: any of them may come first."""

    phrase: tuple[str, ...]
    words: int


@dataclass(frozen=True)
class Verdict:
    """What was wrong with one try, if anything.

    A `repetition` may be the speaker's own. A `loop` is more than they had time to say.
    """

    fault: Fault | None = None
    word_count: int = 0
    repetition: Repetition | None = None


def judge(words: Sequence[str], ending: Ending, speech_frames: int) -> Verdict:
    repetition = _longest_repetition([word.lower().strip(string.punctuation) for word in words])
    fault: Fault | None = None
    if repetition and repetition.words >= max(LOOP_WORDS, _LOOP_REPEATS * len(repetition.phrase)):
        too_many = len(words) > _MOST_WORDS_A_SECOND * speech_frames / FRAME_RATE
        fault = "loop" if too_many or ending == "tail_cap" else "repetition"
    elif ending == "tail_cap":
        fault = "tail_cap"
    return Verdict(fault, len(words), repetition)


def confirms(later: Verdict, earlier: Verdict) -> bool:
    """Whether a later try heard much the same repetition, which must then be in the source."""
    first, second = earlier.repetition, later.repetition
    if not (first and second):
        return False
    if later.fault is None:
        # Too few repeats to be a fault, but of the same phrase: this try may have dropped some.
        return first.phrase == second.phrase and 3 * second.words >= first.words
    # Two samples may word one phrase differently, but not with no word in common.
    return later.fault == "repetition" and not set(first.phrase).isdisjoint(second.phrase)


def derive_seed(seed: int, piece: int, attempt: int) -> int:
    if piece == attempt == 0:
        return seed
    return int.from_bytes(hashlib.sha256(f"{seed}/{piece}/{attempt}".encode()).digest()[:4])


def _longest_repetition(words: list[str]) -> Repetition | None:
    numbers = np.unique(words, return_inverse=True)[1]
    longest = None
    for period in range(1, min(_LONGEST_PHRASE_WORDS, len(words) // 2) + 1):
        echoes = numbers[period:] == numbers[:-period]
        if np.count_nonzero(echoes) < period:
            continue
        start, stop = max(runs(echoes).tolist(), key=lambda run: run[1] - run[0])
        length = stop - start + period
        if length >= 2 * period and length > (longest.words if longest else 0):
            longest = Repetition(tuple(sorted(words[start : start + period])), length)
    return longest
