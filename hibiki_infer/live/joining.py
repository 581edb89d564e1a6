"""The timeline of a live session, where a caption cannot wait for the word after it."""

import numpy as np

from hibiki_common.words import Word
from hibiki_infer.frames import PADDING, Tokens
from hibiki_infer.pipeline.joining import Timeline
from hibiki_infer.tokenizer import FRAMES_HELD_AFTER_LAST_PIECE


class LiveTimeline(Timeline):
    """Completes a word as soon as it has ended, and reads tokens only when one may have."""

    _frames_since_text = 0

    def drop_unfinished_word(self) -> None:
        self._unread = self._unread[:0]

    def _complete_words(self, tokens: Tokens, ended: bool) -> tuple[Word, ...]:
        has_text = False
        for token in tokens.tolist():
            has_text |= token > PADDING
            self._frames_since_text = 0 if token > PADDING else self._frames_since_text + 1
        if not (has_text or len(self._unread)):
            return ()
        ended |= self._frames_since_text >= FRAMES_HELD_AFTER_LAST_PIECE
        if ended or (has_text and (len(self._unread) or len(tokens) > 1)):
            return super()._complete_words(tokens, ended)
        self._unread = np.concatenate([self._unread, tokens])
        return ()
