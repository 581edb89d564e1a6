"""Estimates where in the source each English word was said. The model gives no alignment.

A piece's words are dealt out to its phrases, in order, in the way that best fits how an interpreter
works: it trails the speaker by a steady lag, falls further behind only while it has no time to
pause, says more for a longer phrase, and pauses where the speaker did.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hibiki_common.words import Word
from hibiki_infer.audio.activity import Decibels, Flags, as_frames, runs, speech_band_levels
from hibiki_infer.frames import FRAME_RATE, FRAME_SAMPLES, Samples

type Floats = NDArray[np.float64]

# Longer speech is split, so that music that runs into it can be left without words.
_LONGEST_PHRASE_FRAMES = 25
_MOST_WORDS_A_PHRASE = 16
# The lag belongs to the model and the language, so each of these seconds is tried.
_LAGS = np.array([0.6, 0.9, 1.2, 1.6, 2.1, 2.8])[:, None]
# Between these lengths of its pause, it grows certain that the interpreter has caught up.
_CAUGHT_UP_SECONDS = (0.17, 0.3)
# How much a phrase says goes by its syllables more than its seconds, as speakers change pace.
_SYLLABLE_SHARE = 0.9
_SYLLABLE_DB = 15

# Costs, against 1 for each second by which a word that follows a pause comes late.
_EARLY_COST = 3
_SHARED_PAUSE_GAIN = 2


class Phrase(NamedTuple):
    """Unbroken speech, in frames from the start of its piece."""

    start: int
    stop: int
    syllables: float


def find_phrases(speaking: Flags, samples: Samples) -> tuple[Phrase, ...]:
    """Splits a piece's speech into phrases."""
    # By half frames, since a fast speaker's syllable is hardly longer than a whole one.
    levels = speech_band_levels(as_frames(samples).reshape(-1, FRAME_SAMPLES // 2))
    phrases = []
    for start, stop in runs(speaking).tolist():
        parts = math.ceil((stop - start) / _LONGEST_PHRASE_FRAMES)
        edges = [start + (stop - start) * part // parts for part in range(parts + 1)]
        phrases += [Phrase(a, b, _syllables(levels[2 * a : 2 * b])) for a, b in pairwise(edges)]
    return tuple(phrases)


def _syllables(levels: Decibels) -> float:
    """Counts the level's rises, each by how deep it is."""
    heights = np.maximum(levels - levels.max() + _SYLLABLE_DB, 0)
    return float(np.maximum(np.diff(heights, prepend=0), 0).sum()) / _SYLLABLE_DB


def align(words: Sequence[Word], phrases: Sequence[Phrase]) -> list[tuple[float, float]]:
    """Gives each word a start and an end in the source: in order, and within one phrase.

    The words' own times and the result are both in seconds from the start of the piece.
    """
    if not words:
        return []
    spoken = np.cumsum([0, *(word.end - word.start for word in words)])
    places: list[tuple[float, float]] = []
    for phrase, (first, stop) in zip(phrases, _deal(words, spoken, phrases), strict=True):
        if stop > first:
            frames = np.interp(spoken[first : stop + 1], spoken[[first, stop]], phrase[:2])
            places += pairwise((frames / FRAME_RATE).tolist())
    return places


def _deal(
    words: Sequence[Word], spoken: Floats, phrases: Sequence[Phrase]
) -> list[tuple[int, int]]:
    """Finds the cheapest range of words for each phrase, by dynamic programming.

    `spoken[i]` is the seconds of English before word i. `costs[lag, i]` is the least cost of
    dealing the first i words to the phrases so far.
    """
    count = len(words)
    starts, ends = np.array([(word.start, word.end) for word in words]).T
    pauses = starts - np.append(-np.inf, ends[:-1])
    caught_up = np.interp(pauses, _CAUGHT_UP_SECONDS, (0, 1))
    punctuated = np.array([True] + [not word.text[-1].isalnum() for word in words[:-1]])
    breaks = np.maximum(pauses, punctuated * _CAUGHT_UP_SECONDS[1])
    heard = starts - _LAGS

    # `firsts[i, k]` is the first of the k + 1 words that end with word i.
    most = max(_MOST_WORDS_A_PHRASE, 2 * count // len(phrases))
    firsts = np.maximum(np.arange(count)[:, None] - np.arange(most), 0)
    said = spoken[1:, None] - spoken[firsts]

    costs = np.full((len(_LAGS), count + 1), np.inf)
    costs[:, 0] = 0
    choices, previous_end = [], -math.inf
    for phrase, due in zip(phrases, spoken[-1] * _shares(phrases), strict=True):
        start, end = phrase.start / FRAME_RATE, phrase.stop / FRAME_RATE
        misses = _EARLY_COST * np.maximum(start - heard, 0) + caught_up * np.maximum(heard - end, 0)
        missed = misses.cumsum(axis=1)
        opening = caught_up * np.clip(heard - start, 0, end - start)
        opening -= _SHARED_PAUSE_GAIN * np.minimum(breaks, min(start - previous_end, 1))
        options = (costs[:, :-1] + opening - (missed - misses))[:, firsts]
        options += _length_cost(said, due)
        with_words = options.min(axis=2) + missed
        costs += _length_cost(np.zeros(1), due)
        choices.append(np.where(with_words < costs[:, 1:], options.argmin(axis=2) + 1, 0))
        costs[:, 1:] = np.minimum(with_words, costs[:, 1:])
        previous_end = end

    lag, bounds = costs[:, -1].argmin(), [count]
    for taken in reversed(choices):
        stop = bounds[-1]
        bounds.append(stop and max(stop - int(taken[lag, stop - 1]), 0))
    return list(pairwise(reversed(bounds)))


def _shares(phrases: Sequence[Phrase]) -> Floats:
    """Each phrase's part of all that was said."""
    sizes = np.array([(phrase.syllables, phrase.stop - phrase.start) for phrase in phrases])
    shares: Floats = sizes / sizes.sum(axis=0) @ (_SYLLABLE_SHARE, 1 - _SYLLABLE_SHARE)
    return shares


def _length_cost(said: Floats, due: float) -> Floats:
    """The cost of giving `said` seconds of English to a phrase whose share is `due`."""
    return (said - due) ** 2 / (due + 0.3)
