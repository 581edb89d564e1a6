"""Moves the English to where its speaker starts, and lays it over the original sound."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hibiki_common.words import Word
from hibiki_infer.audio.activity import Flags, as_phrases, mean_square, runs
from hibiki_infer.audio.store import AudioStore
from hibiki_infer.frames import FRAME_RATE, FRAME_SAMPLES, Samples

_BLOCK_FRAMES = 250
_SILENT_POWER = 10 ** (-55 / 10)
# The model passes on some of the source's noise. That is what lies 35 dB under the loudest sound
# within a second, or further than a second from every word.
_NOISE_SHARE = 10 ** (-35 / 10)
_WORD_REACH_FRAMES = 12
# A stretch keeps a quiet frame on either side, and fades over its outer five milliseconds.
_FADE_SAMPLES = 120

_LOWERED_GAIN = 10 ** (-18 / 20)
_LOWERING_SECONDS = 0.15
_RAISING_SECONDS = 0.35
# In a shorter pause, the original would only swell and sink again.
_SHORTEST_RAISE_SECONDS = 0.8


@dataclass(frozen=True)
class Stretch:
    """The English between two pauses, in frames, and the source's frame at which it is played."""

    start: int
    stop: int
    played_at: int

    @property
    def played_until(self) -> int:
        return self.played_at + self.stop - self.start


def place_stretches(english: AudioStore, words: Sequence[Word]) -> list[Stretch]:
    """Starts each stretch with the speech that it translates, or when the one before ends."""
    starts = np.array([word.start for word in words])
    order = starts.argsort(kind="stable")
    stretches: list[Stretch] = []
    free = 0
    for start, stop in runs(_speaking(english, words)).tolist():
        # The word that it opens with, or else the nearer of those around it.
        following = int(np.searchsorted(starts, start / FRAME_RATE, sorter=order))
        around = order[max(following - 1, 0) : following + 1]
        word = words[around[np.abs(starts[around] - start / FRAME_RATE).argmin()]]
        assert word.source_start is not None
        lag = round((word.start - word.source_start) * FRAME_RATE)
        stretches.append(Stretch(start, stop, max(start - lag, free)))
        free = stretches[-1].played_until
    return stretches


def _speaking(english: AudioStore, words: Sequence[Word]) -> Flags:
    frames = len(english) // FRAME_SAMPLES
    near_words = np.zeros(frames, bool)
    for word in words:
        first, last = round(word.start * FRAME_RATE), round(word.end * FRAME_RATE)
        near_words[max(first - _WORD_REACH_FRAMES, 0) : last + _WORD_REACH_FRAMES] = True
    power = np.zeros(frames, np.float32)
    for start in range(0, frames, _BLOCK_FRAMES):
        stop = min(start + _BLOCK_FRAMES, frames)
        block = english.read(start * FRAME_SAMPLES, stop * FRAME_SAMPLES)
        power[start:stop] = mean_square(block.reshape(-1, FRAME_SAMPLES))
    around = sliding_window_view(np.pad(power, _WORD_REACH_FRAMES), 2 * _WORD_REACH_FRAMES + 1)
    audible = power > np.maximum(_NOISE_SHARE * around.max(axis=1), _SILENT_POWER)
    speaking = np.pad(as_phrases(audible & near_words), 1)
    return speaking[:-2] | speaking[1:-1] | speaking[2:]


def played(read: Callable[[int, int], Samples], stretches: Sequence[Stretch]) -> Iterator[Samples]:
    """Yields the English, whose samples `read` gives, on the source's clock and to its end."""
    now = 0
    fade = np.linspace(0, 1, _FADE_SAMPLES, endpoint=False, dtype=np.float32)
    for stretch in stretches:
        for left in range(stretch.played_at - now, 0, -_BLOCK_FRAMES):
            yield np.zeros(min(left, _BLOCK_FRAMES) * FRAME_SAMPLES, np.float32)
        for start in range(stretch.start, stretch.stop, _BLOCK_FRAMES):
            stop = min(start + _BLOCK_FRAMES, stretch.stop)
            block = read(start * FRAME_SAMPLES, stop * FRAME_SAMPLES)
            if start == stretch.start:
                block[:_FADE_SAMPLES] *= fade
            if stop == stretch.stop:
                block[-_FADE_SAMPLES:] *= fade[::-1]
            yield block
        now = stretch.played_until


class Ducker:
    """Lowers the original sound while there is English, and leaves it alone elsewhere."""

    def __init__(self, stretches: Sequence[Stretch]) -> None:
        spans: list[list[float]] = []
        for stretch in stretches:
            start, end = stretch.played_at / FRAME_RATE, stretch.played_until / FRAME_RATE
            if spans and start - spans[-1][1] < _SHORTEST_RAISE_SECONDS:
                spans[-1][1] = end
            else:
                spans.append([start, end])
        corners = [(a - _LOWERING_SECONDS, a, b, b + _RAISING_SECONDS) for a, b in spans]
        self._times = np.append(-1, corners)
        self._gains = np.append(1, np.tile([1, _LOWERED_GAIN, _LOWERED_GAIN, 1], len(spans)))

    def gains(self, first_sample: int, count: int, rate: int) -> Samples:
        times = np.arange(first_sample, first_sample + count) / rate
        return np.asarray(np.interp(times, self._times, self._gains), np.float32)
