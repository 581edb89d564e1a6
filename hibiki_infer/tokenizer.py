"""Turns the text stream, one token a frame, into timed words."""

from collections.abc import Sequence

import numpy as np
from sentencepiece import SentencePieceProcessor

from hibiki_common.words import Word
from hibiki_infer.frames import FRAME_RATE, PADDING, Tokens

# The model marks where a word starts but not where it ends.
FRAMES_HELD_AFTER_LAST_PIECE = 6


class Tokenizer:
    def __init__(self, sentencepiece_model: bytes) -> None:
        self._pieces = SentencePieceProcessor(model_proto=sentencepiece_model)

    def __len__(self) -> int:
        return len(self._pieces)

    def spell(self, word: str) -> list[int]:
        tokens: list[int] = self._pieces.encode(word)
        if min(tokens, default=PADDING + 1) <= PADDING:
            raise ValueError(f"the model's tokenizer cannot spell {word!r}")
        return tokens

    def words(self, text_tokens: Tokens | Sequence[int]) -> list[Word]:
        """Reads the words. The last of an unfinished stream can still grow, in text and time."""
        tokens = np.asarray(text_tokens)
        spellings: list[list[int]] = []
        for frame in np.flatnonzero(tokens > PADDING).tolist():
            if not spellings or self._pieces.id_to_piece(int(tokens[frame])).startswith("▁"):
                spellings.append([])
            spellings[-1].append(frame)

        words = []
        limits = [*(frames[0] for frames in spellings), len(tokens)][1:]
        for frames, limit in zip(spellings, limits, strict=True):
            # Whole words at once: one character may be spread over several byte pieces.
            if text := self._pieces.decode(tokens[frames].tolist()).strip():
                end = min(frames[-1] + 1 + FRAMES_HELD_AFTER_LAST_PIECE, limit)
                words.append(Word(text, frames[0] / FRAME_RATE, end / FRAME_RATE))
        return words
