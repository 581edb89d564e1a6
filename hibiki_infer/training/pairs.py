"""The rows of a fine-tune: checked, encoded, and drawn as examples."""

import math
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from hibiki_infer.audio import reader
from hibiki_infer.audio.activity import (
    Flags,
    as_frames,
    as_phrases,
    find_speech,
    speech_band_levels,
)
from hibiki_infer.audio.cutting import MARGIN_FRAMES
from hibiki_infer.audio.level import adjust_level
from hibiki_infer.audio.limits import DEFAULT_LIMITS
from hibiki_infer.engine.row import tail_cap
from hibiki_infer.evaluation.pairs import Line, blaming
from hibiki_infer.frames import FRAME_RATE, FRAME_SAMPLES, Samples, Tokens
from hibiki_infer.model.config import ModelConfig
from hibiki_infer.notices import Notice
from hibiki_infer.tokenizer import Tokenizer
from hibiki_infer.training.codes import CodeCache, Coder, digest_files
from hibiki_infer.training.examples import (
    LONGEST_DELAY,
    Target,
    Variation,
    ended,
    example,
    spoken,
    spread,
)


@dataclass(frozen=True)
class Recording:
    path: Path
    digest: str
    seconds: float

    @classmethod
    def at(cls, path: Path) -> "Recording":
        with blaming(path.name):
            seconds = reader.measure(path, DEFAULT_LIMITS)
            return cls(path, digest_files([path]), seconds)

    def read(self) -> tuple[Samples, Flags]:
        """Its samples, and the frames that hold speech. With a part missing, its text is untrue."""
        faults: list[Notice] = []
        with blaming(self.path.name):
            samples = np.concatenate(list(reader.read(self.path, DEFAULT_LIMITS, faults)))
        if faults:
            raise ValueError(f"{self.path.name!r}: {faults[0].message}")
        speech = as_phrases(find_speech(speech_band_levels(as_frames(samples))))
        if not speech.any():
            raise ValueError(f"{self.path.name!r}: there is no speech in it")
        return samples, speech


@dataclass(frozen=True)
class TrainingPair:
    line: int
    source: Recording
    target: Recording
    words: list[str]
    tokens: list[list[int]]
    # Of each word, in frames of the target, if the row gives them.
    starts: list[int] | None

    @property
    def content(self) -> object:
        return self.source.digest, self.target.digest, self.words, self.starts


@dataclass(frozen=True)
class EncodedPair:
    target: Target
    # Long enough for the longest delay.
    source: Tokens

    def draw(
        self,
        random: np.random.Generator,
        variation: Variation,
        silence: Tokens,
        config: ModelConfig,
    ) -> Tokens:
        longest = int(variation.max_delay * self.target.source_frames)
        translation = self.target.delayed(int(random.integers(longest, endpoint=True)), silence)
        noise = random.integers(config.audio_vocabulary, size=self.source.shape, dtype=np.int32)
        is_replaced = random.random(noise.shape) < variation.source_noise
        is_end_marker = self.source == config.audio_vocabulary
        source = np.where(is_replaced & ~is_end_marker, noise, self.source)
        return example(ended(translation, silence, config), source)


def parse_pair(line: Line, tokenizer: Tokenizer, config: ModelConfig) -> TrainingPair:
    """Finds the faults that show without decoding any audio."""
    words = line.string("text").split()
    tokens = [tokenizer.spell(word) for word in words]
    source, target = (Recording.at(line.recording(field)) for field in ("source", "target"))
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
    pair: TrainingPair, coder: Coder, cache: CodeCache, config: ModelConfig
) -> EncodedPair:
    english = cache.get(target_key := ("target", pair.target.digest))
    if english is None:
        samples, speech = pair.target.read()
        frames = np.flatnonzero(speech)[-1] + 1 + MARGIN_FRAMES
        codes = coder.target(samples[: frames * FRAME_SAMPLES])
        english = cache.put(target_key, codes=codes, speech=speech)
    starts = pair.starts or spread(pair.words, english["speech"])
    said = spoken(pair.tokens, starts, english["codes"], coder.silence)

    def target_for(source_frames: int) -> Target:
        return Target(said, int(english["speech"].argmax()), source_frames)

    heard = cache.get(source_key := ("source", pair.source.digest, pair.target.digest, len(said)))
    if heard is None:
        samples, speech = pair.source.read()
        target = target_for(len(speech))
        if target.room < 0:
            most = tail_cap(len(speech)) / FRAME_RATE
            raise ValueError(f"the English ends more than {most:g} s after the source")
        latest = target.delayed(int(LONGEST_DELAY * len(speech)), coder.silence)
        codes = coder.source(
            adjust_level(samples, speech), len(ended(latest, coder.silence, config))
        )
        heard = cache.put(source_key, codes=codes, frames=np.array(len(speech)))
    return EncodedPair(target_for(int(heard["frames"])), heard["codes"])
