"""Lays out an example: undelayed `[frames, streams]`, the text, the target and then the source."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hibiki_infer.audio.activity import Flags
from hibiki_infer.engine.row import LEAD_IN_FRAMES, tail_cap
from hibiki_infer.frames import EOS, PADDING, WORD_FOLLOWS, Tokens
from hibiki_infer.model.config import ModelConfig


@dataclass(frozen=True)
class Variation:
    """How a row's example differs each time that it is drawn."""

    # As a share of the source's length.
    max_delay: float
    # The share of the source's codes that are replaced at random.
    source_noise: float

    def longest_delay(self, source_frames: int) -> int:
        return int(self.max_delay * source_frames)


@dataclass(frozen=True)
class Target:
    """The English of one pair, which may be said sooner or later."""

    # The text and the codes, undelayed, with the lead-in.
    frames: Tokens
    silent_frames_before: int
    source_frames: int

    @property
    def room(self) -> int:
        """How much later it could end without reaching the engine's tail cap."""
        cap = LEAD_IN_FRAMES + self.source_frames + tail_cap(self.source_frames)
        return cap - 1 - len(self.frames)

    def delayed(self, delay: int, silence: Tokens) -> Tokens:
        """The frames up to EOS, `delay` later. Silence at the start counts towards the delay."""
        before = max(min(delay - self.silent_frames_before, self.room), 0)
        after = max(LEAD_IN_FRAMES + self.source_frames - before - len(self.frames), 0)
        pause = _pause(PADDING, silence, max(before, after))
        return np.concatenate([pause[:before], self.frames, pause[:after]])


def spoken(
    words: Sequence[Sequence[int]], starts: Sequence[int], codes: Tokens, silence: Tokens
) -> Tokens:
    """Lay out the lead-in and the codes, with each word's tokens at its frame or soon after."""
    text: list[int] = []
    for tokens, start in zip(words, starts, strict=True):
        if (gap := LEAD_IN_FRAMES + start - len(text)) > 0:
            text += [*[PADDING] * (gap - 1), WORD_FOLLOWS]
        text += tokens
    frames = _pause(PADDING, silence, max(len(text), LEAD_IN_FRAMES + len(codes)))
    frames[: len(text), 0] = text
    frames[LEAD_IN_FRAMES : LEAD_IN_FRAMES + len(codes), 1:] = codes
    return frames


def spread(words: Sequence[str], speech: Flags) -> list[int]:
    """The frame at which each word starts, if every letter took an equal share of the speech."""
    frames, letters = np.flatnonzero(speech), np.cumsum([0, *(len(word) + 1 for word in words)])
    return [int(frame) for frame in frames[letters[:-1] * len(frames) // letters[-1]]]


def ended(translation: Tokens, silence: Tokens, config: ModelConfig) -> Tokens:
    """Append EOS, and hold it while the delayed codebooks catch up."""
    return np.concatenate([translation, _pause(EOS, silence, max(*config.delays, 1))])


def example(generated: Tokens, source: Tokens) -> Tokens:
    return np.hstack([generated, source[: len(generated)]])


def _pause(text_token: int, silence: Tokens, frames: int) -> Tokens:
    return np.tile(np.array([text_token, *silence], np.int32), (frames, 1))
