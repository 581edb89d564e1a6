"""Turns recordings into Mimi's codes, and keeps them, so that each is encoded once."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hibiki_common.files import replacing
from hibiki_infer import backend
from hibiki_infer.codec.mimi import Encoder
from hibiki_infer.codec.streams import MimiStreams
from hibiki_infer.engine.row import LEAD_IN_FRAMES
from hibiki_infer.frames import FRAME_SAMPLES, Samples, Tokens, frames_in
from hibiki_infer.model.config import ModelConfig

BLOCK_FRAMES = 125
# A fresh encoder's codes for silence stop changing after about 32 frames.
SETTLING_FRAMES = 40


class Coder:
    """Encodes sources and targets with Mimi, whose encoder must have codebooks enough for both."""

    def __init__(self, encoder: Encoder, config: ModelConfig) -> None:
        self._encoder, self._config = encoder, config
        nothing = np.zeros(0, np.float32)
        self._settled = self._fresh()
        quiet = _encode(self._settled, nothing, SETTLING_FRAMES, 0)
        self._lead_in = quiet[:LEAD_IN_FRAMES]
        self.silence: Tokens = quiet[-1, : config.target_codebooks]

    def source(self, samples: Samples, frames: int) -> Tokens:
        """Encode what the engine feeds: the lead-in, the speech, the end marker, then silence."""
        codes = _encode(self._fresh(), samples, frames - LEAD_IN_FRAMES, 0)
        codes[frames_in(len(samples)) :][:1] = self._config.audio_vocabulary
        return np.concatenate([self._lead_in, codes])[:, : self._config.source_codebooks]

    def target(self, samples: Samples) -> Tokens:
        """Encode a target as if it followed a silence, so that any delay can go before it."""
        codes = _encode(self._settled.fork(), samples, frames_in(len(samples)), SETTLING_FRAMES)
        return codes[:, : self._config.target_codebooks]

    def _fresh(self) -> MimiStreams:
        return MimiStreams(self._encoder, block_frames=BLOCK_FRAMES)


def _encode(mimi: MimiStreams, samples: Samples, frames: int, frames_done: int) -> Tokens:
    padded = np.pad(samples, (0, frames * FRAME_SAMPLES - len(samples)))
    blocks = []
    for start in range(0, frames, BLOCK_FRAMES):
        block = padded[None, start * FRAME_SAMPLES : (start + BLOCK_FRAMES) * FRAME_SAMPLES]
        blocks.append(backend.read(mimi(block, [0], [frames_done + start]))[0])
    return np.concatenate(blocks)


class CodeCache:
    """Keeps codes on disk under a digest of their audio, so that an edited file is noticed."""

    def __init__(self, folder: Path, *shared_key: object) -> None:
        self._folder, self._shared_key = folder, shared_key
        folder.mkdir(parents=True, exist_ok=True)

    def get(self, key: object) -> dict[str, np.ndarray] | None:
        if not self._path(key).exists():
            return None
        with np.load(self._path(key)) as arrays:
            return dict(arrays)

    def put(self, key: object, **arrays: np.ndarray) -> dict[str, np.ndarray]:
        with replacing(self._path(key), durably=True) as file:
            np.savez(file, allow_pickle=False, **arrays)
        return arrays

    def _path(self, key: object) -> Path:
        return self._folder / f"{digest([self._shared_key, key])}.npz"


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def digest_files(paths: Iterable[Path]) -> str:
    def of(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return digest([of(path) for path in paths])
