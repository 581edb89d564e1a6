"""The tokens document, which `--tokens` writes and a job's `/tokens` answers with."""

import json
from dataclasses import dataclass

from hibiki_common.words import Word


@dataclass(frozen=True, kw_only=True)
class TokensDocument:
    """A translation's text, its timed words, and a text token for each frame of its audio."""

    version: int = 1
    frame_rate: float
    text: str
    text_tokens: list[int]
    words: list[Word]

    def to_json(self) -> bytes:
        return json.dumps(self, default=vars, ensure_ascii=False, separators=(",", ":")).encode()
