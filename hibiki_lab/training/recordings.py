"""The files that training reads: recordings, and targets that are codes already."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hibiki_common.warnings import TranslationWarning
from hibiki_infer.audio import reader
from hibiki_infer.audio.activity import (
    Flags,
    as_frames,
    as_phrases,
    find_speech,
    speech_band_levels,
)
from hibiki_infer.audio.limits import DEFAULT_LIMITS
from hibiki_infer.frames import FRAME_RATE, FRAME_SAMPLES, Samples, Tokens
from hibiki_infer.model.config import ModelConfig
from hibiki_infer.pipeline.cutting import MARGIN_FRAMES
from hibiki_lab.evaluation.pairs import blaming
from hibiki_lab.training.codes import CodeCache, Coder, digest_files


@dataclass(frozen=True)
class Recording:
    """A source or a target that is audio, known by a digest of its bytes."""

    path: Path
    digest: str
    seconds: float

    @classmethod
    def at(cls, path: Path) -> "Recording":
        with blaming(path.name):
            seconds = reader.measure(path, DEFAULT_LIMITS)
            return cls(path, digest_files([path]), seconds)

    def read(self) -> tuple[Samples, Flags]:
        """Decode the samples and find the speech. A damaged file is refused: its text is untrue."""
        faults: list[TranslationWarning] = []
        with blaming(self.path.name):
            samples = np.concatenate(list(reader.read(self.path, DEFAULT_LIMITS, faults)))
        if faults:
            raise ValueError(f"{self.path.name!r}: {faults[0].message}")
        speech = as_phrases(find_speech(speech_band_levels(as_frames(samples))))
        if not speech.any():
            raise ValueError(f"{self.path.name!r}: there is no speech in it")
        return samples, speech

    def as_target(self, coder: Coder, cache: CodeCache) -> tuple[Tokens, Flags]:
        """Its codes, less any silence at the end, and the frames that hold speech."""
        cached = cache.get(key := ("target", self.digest))
        if cached is None:
            samples, speech = self.read()
            frames = np.flatnonzero(speech)[-1] + 1 + MARGIN_FRAMES
            codes = coder.target(samples[: frames * FRAME_SAMPLES])
            cached = cache.put(key, codes=codes, speech=speech)
        return cached["codes"], cached["speech"]


@dataclass(frozen=True)
class TargetCodes:
    """A target that is a job's `/codes`: the model's own, which its audio would not encode to."""

    digest: str
    # Inserted silence is -1.
    codes: Tokens

    @classmethod
    def at(cls, path: Path, config: ModelConfig) -> "TargetCodes":
        with blaming(path.name):
            content = path.read_bytes()
        books, most = config.target_codebooks, config.audio_vocabulary - 1
        fault = ValueError(f'{path.name!r}: "codes" must be frames of {books} codes, up to {most}')
        try:
            codes = np.array(json.loads(content)["codes"])
        except (ValueError, KeyError, TypeError) as error:
            raise fault from error
        is_table = codes.dtype.kind == "i" and codes.shape[1:] == (books,)
        if not (is_table and -1 <= codes.min() <= codes.max() <= most):
            raise fault
        return cls(digest_files([path]), codes.astype(np.int32))

    @property
    def seconds(self) -> float:
        return len(self.codes) / FRAME_RATE

    def as_target(self, coder: Coder, _cache: CodeCache) -> tuple[Tokens, Flags]:
        codes = np.where(self.codes < 0, coder.silence, self.codes)
        # The first codebook holds the meaning, and so tells speech from silence.
        if not (speech := as_phrases(codes[:, 0] != coder.silence[0])).any():
            raise ValueError("there is no speech in the target's codes")
        return codes, speech
