"""One live piece's time in the engine. What it has said cannot be taken back, so it has one try."""

from collections import deque
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from hibiki_common.warnings import TranslationWarning
from hibiki_common.words import Word
from hibiki_infer.audio.activity import as_phrases, find_speech
from hibiki_infer.engine.messages import Block, Ending, Feed, Request, Sampling
from hibiki_infer.errors import EngineError
from hibiki_infer.frames import Samples
from hibiki_infer.pipeline.attempts import piece_warnings
from hibiki_infer.pipeline.cutting import Span
from hibiki_infer.pipeline.runaways import LOOP_WORDS, Fault, Verdict, judge

# The English trails the speaker by 2 to 3 s. What still repeats 6 s after them is the model's own.
_LONGEST_LAG_FRAMES = 75


class LivePiece:
    """Covers the source from frame `start`. It was opened a little later, at `opened_at`."""

    def __init__(
        self,
        start: int,
        opened_at: int,
        most_frames: int,
        sampling: Sampling,
        owner: Hashable,
        wake: Callable[[], None],
    ) -> None:
        self.start, self.opened_at = start, opened_at
        # Of each frame that it was fed, in decibels.
        self.levels: list[float] = []
        self.submitted = False
        self.frames_taken = 0
        self._feed = Feed(most_frames)
        self._words: list[str] = []
        self._next_review = LOOP_WORDS
        self._verdict = Verdict()
        self._delivered: deque[Block | EngineError] = deque()
        append = self._delivered.append

        def deliver(message: Block | EngineError) -> None:
            append(message)
            wake()

        self.request = Request(self._feed, sampling, deliver, owner=owner)

    @property
    def position(self) -> int:
        """The frame of the source up to which its blocks have been taken."""
        return self.start + min(self.frames_taken, len(self.levels))

    def append(self, samples: Samples, level: float) -> None:
        self.levels.append(level)
        self._feed.append(samples)

    def end(self) -> None:
        self._feed.end()

    def take_block(self) -> Block | None:
        if not self._delivered:
            return None
        block = self._delivered.popleft()
        if isinstance(block, EngineError):
            self._delivered.appendleft(block)
            raise EngineError(str(block)) from block
        self.frames_taken += len(block.text_tokens)
        return block

    def review(self, words: Sequence[Word]) -> Fault | None:
        """Takes the latest words, and every so often says whether they go on repeating."""
        self._words += [word.text for word in words]
        if len(self._words) < self._next_review:
            return None
        overdue = self.frames_taken > len(self.levels) + _LONGEST_LAG_FRAMES
        earlier, self._verdict = self._verdict, self._judge("tail_cap" if overdue else "eos")
        repeating = self._verdict.fault in ("repetition", "loop")
        self._next_review = len(self._words) + (1 if repeating else LOOP_WORDS)
        if repeating and self._verdict.repetition != earlier.repetition:
            return self._verdict.fault
        return None

    def conclude(self, ending: Ending) -> list[TranslationWarning]:
        """Frees its row if it still has one, and says what was wrong with it."""
        self.request.canceled.set()
        return piece_warnings(self._span(), self._judge(ending))

    def _judge(self, ending: Ending) -> Verdict:
        return judge(self._words, ending, self._span().speech_frames)

    def _span(self) -> Span:
        phrases = as_phrases(find_speech(np.array(self.levels, np.float32)))
        return Span(self.start, self.start + len(self.levels), int(phrases.sum()))
