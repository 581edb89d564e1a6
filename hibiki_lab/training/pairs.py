"""The rows of a fine-tune: checked, encoded, and drawn as examples."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from hibiki_infer.audio.level import adjust_level
from hibiki_infer.engine.row import tail_cap
from hibiki_infer.frames import FRAME_RATE, Tokens
from hibiki_infer.model.config import ModelConfig
from hibiki_infer.tokenizer import Tokenizer
from hibiki_lab.evaluation.pairs import Line
from hibiki_lab.training.codes import CodeCache, Coder
from hibiki_lab.training.examples import Target, Variation, ended, example, spoken, spread
from hibiki_lab.training.recordings import Recording, TargetCodes


@dataclass(frozen=True)
class TrainingPair:
    """A checked row of a fine-tune, not yet encoded."""

    line: int
    source: Recording
    target: Recording | TargetCodes
    words: list[str]
    tokens: list[list[int]]
    # Of each word, in frames of the target, if the row gives them.
    starts: list[int] | None

    @property
    def content(self) -> object:
        return self.source.digest, self.target.digest, self.words, self.starts


@dataclass(frozen=True)
class EncodedPair:
    """A row as codes, from which a different example is drawn each time."""

    target: Target
    # Just long enough for the longest delay.
    source: Tokens
    variation: Variation

    def draw(self, random: np.random.Generator, silence: Tokens, config: ModelConfig) -> Tokens:
        longest = self.variation.longest_delay(self.target.source_frames)
        translation = self.target.delayed(int(random.integers(longest, endpoint=True)), silence)
        noise = random.integers(config.audio_vocabulary, size=self.source.shape, dtype=np.int32)
        is_replaced = random.random(noise.shape) < self.variation.source_noise
        is_end_marker = self.source == config.audio_vocabulary
        source = np.where(is_replaced & ~is_end_marker, noise, self.source)
        return example(ended(translation, silence, config), source)


def parse_pair(line: Line, tokenizer: Tokenizer, config: ModelConfig) -> TrainingPair:
    """Read a row, and refuse it for any fault that shows without decoding its audio."""
    words = line.string("text").split()
    tokens = [tokenizer.spell(word) for word in words]
    source = Recording.at(line.recording("source"))
    target = (
        TargetCodes.at(line.folder / name, config)
        if (name := line.string("target")).lower().endswith(".json")
        else Recording.at(line.recording("target"))
    )
    if source.seconds > config.max_piece_seconds:
        limit = config.max_piece_seconds
        raise ValueError(f"the source lasts {source.seconds:.1f} s, and the limit is {limit:g} s")
    if target.seconds > (limit := 2 * config.max_piece_seconds):
        raise ValueError(f"the target lasts {target.seconds:.1f} s, and the limit is {limit:g} s")
    timed = line.fields.get("words")
    starts = None if timed is None else _starts(timed, len(words), target.seconds)
    return TrainingPair(line.number, source, target, words, tokens, starts)


def _starts(timed: object, count: int, seconds: float) -> list[int]:
    if not isinstance(timed, list) or len(timed) != count:
        raise ValueError(f'"words" must be a list with one entry for each of the {count} words')
    starts = [word.get("start") if isinstance(word, dict) else None for word in timed]
    numbers = [float(start) for start in starts if isinstance(start, int | float)]
    if len(numbers) < count:
        raise ValueError('each of "words" needs a "start" in seconds')
    if not all(earlier <= later for earlier, later in pairwise([0, *numbers, seconds])):
        raise ValueError(
            f'the starts of "words" must be in order, within the target\'s {seconds:.1f} s'
        )
    return [math.floor(round(start * FRAME_RATE, 3)) for start in numbers]


def encode_pair(
    pair: TrainingPair, variation: Variation, coder: Coder, cache: CodeCache, config: ModelConfig
) -> EncodedPair:
    codes, speech = pair.target.as_target(coder, cache)
    said = spoken(pair.tokens, pair.starts or spread(pair.words, speech), codes, coder.silence)
    target_for = partial(Target, said, int(speech.argmax()))

    def frames_needed(source_frames: int) -> int:
        if (target := target_for(source_frames)).room < 0:
            most = tail_cap(source_frames) / FRAME_RATE
            raise ValueError(f"the English ends more than {most:g} s after the source")
        latest = target.delayed(variation.longest_delay(source_frames), coder.silence)
        return len(ended(latest, coder.silence, config))

    heard = cache.get(key := ("source", pair.source.digest))
    if heard is None or len(heard["codes"]) < frames_needed(int(heard["frames"])):
        samples, phrases = pair.source.read()
        source = coder.source(adjust_level(samples, phrases), frames_needed(len(phrases)))
        heard = cache.put(key, codes=source, frames=np.array(len(phrases)))
    frames = int(heard["frames"])
    # Another run may have cached more of the silence, which must not change this one's draws.
    return EncodedPair(target_for(frames), heard["codes"][: frames_needed(frames)], variation)
