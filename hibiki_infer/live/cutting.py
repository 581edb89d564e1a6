"""Decides, frame by frame, where the pieces of live speech begin and end."""

from collections.abc import Callable
from itertools import pairwise

from hibiki_infer.audio.activity import BACKGROUND_FRAMES
from hibiki_infer.engine.messages import LIVE_PIECE_SECONDS
from hibiki_infer.frames import FRAME_RATE
from hibiki_infer.live.activity import HeardFrame, SpeechDetector
from hibiki_infer.live.level import LevelAdjuster
from hibiki_infer.live.piece import LivePiece
from hibiki_infer.pipeline.cutting import (
    EARLIEST_CUT,
    LONG_SILENCE_FRAMES,
    MARGIN_FRAMES,
    SENTENCE_PAUSE_FRAMES,
    SHORTEST_PAUSE_FRAMES,
    pause_level,
)

# How long a piece that is asked to end may wait for a good moment: two seconds.
_HURRIED_FRAMES = 25


class CutFinder:
    """Finds the end of one piece, and grows less choosy as the piece nears its longest.

    In the first half of the time allowed, the pause that it waits for shrinks from a sentence's to
    the shortest. In the second half, it also takes a moment that is the quietest in a while.
    """

    def __init__(self, levels: list[float], longest: int) -> None:
        self._levels = levels
        self._earliest, self._latest = int(EARLIEST_CUT * longest), longest
        self._pause_level: float | None = None
        self._silent_frames = 0
        self.pause_frames = 0

    def hurry(self) -> None:
        self._latest = min(self._latest, len(self._levels) + _HURRIED_FRAMES)
        self._earliest = min(self._earliest, self._latest - 2 * _HURRIED_FRAMES)

    def cuts_before(self, frame: HeardFrame) -> bool:
        self._silent_frames = 0 if frame.speech else self._silent_frames + 1
        length = len(self._levels)
        if self._silent_frames >= LONG_SILENCE_FRAMES or length >= self._latest:
            return True
        if length < self._earliest:
            return False
        if self._pause_level is None:
            self._pause_level = pause_level(self._levels)
        in_pause = not frame.speech and frame.level <= self._pause_level
        self.pause_frames = self.pause_frames + 1 if in_pause else 0
        patience = 1 - 2 * (length - self._earliest) / (self._latest - self._earliest)
        extra_frames = (SENTENCE_PAUSE_FRAMES - SHORTEST_PAUSE_FRAMES) * max(patience, 0)
        if self.pause_frames >= SHORTEST_PAUSE_FRAMES + extra_frames:
            return True
        return patience <= 0 and self._is_quietest(frame.level, (self._latest - length) // 2)

    def _is_quietest(self, level: float, moments: int) -> bool:
        """A moment that beats half as many as are left is unlikely to be bettered by much."""
        now = max(level, self._levels[-1])
        return all(now <= max(pair) for pair in pairwise(self._levels[: -moments - 3 : -1]))


class LiveCutter:
    """Speech opens a piece, and a long silence or a `CutFinder` ends it."""

    def __init__(
        self, max_piece_seconds: float, open_piece: Callable[[int, int, int], LivePiece]
    ) -> None:
        """`open_piece` is given a piece's `start`, `opened_at` and `most_frames`."""
        self.frames = 0
        self.piece: LivePiece | None = None
        self.stopped = False
        self._longest = int(min(max_piece_seconds, LIVE_PIECE_SECONDS) * FRAME_RATE)
        self._open_piece = open_piece
        self._detector = SpeechDetector()
        self._adjuster = LevelAdjuster(self._detector)
        self._finder = CutFinder([], self._longest)
        self._earliest_start = 0
        self._stopping = False

    def add(self, frame: HeardFrame) -> None:
        self._detector.add(frame)
        if self.piece and self._finder.cuts_before(frame):
            self.end_piece(shared_frames=max(self._finder.pause_frames - 1, 0) // 2)
        if self.stopped:
            return
        if self.piece:
            self._feed(self.piece, [frame])
        elif frame.speech or self.frames < BACKGROUND_FRAMES:
            self._open_at_speech()
        self.frames += 1

    def end_piece(self, shared_frames: int = 0) -> None:
        """The next piece may begin with the last `shared_frames` of this one's closing pause."""
        if self.piece:
            self.piece.end()
            self.piece = None
            self._earliest_start = self.frames - shared_frames
        self.stopped = self._stopping

    def hurry(self) -> None:
        """Ends the open piece at the best moment of the next two seconds."""
        self._finder.hurry()

    def stop(self, *, at_once: bool) -> None:
        """Takes no more frames, from now or from the best moment of the next two seconds."""
        self._stopping = True
        if at_once or not self.piece:
            self.end_piece()
        else:
            self.hurry()

    def _open_at_speech(self) -> None:
        free = list(self._detector.recent)[self._earliest_start - self.frames - 1 :]
        onset = next((index for index, frame in enumerate(free) if frame.speech), None)
        if onset is not None:
            frames = free[max(onset - MARGIN_FRAMES, 0) :]
            self.piece = self._open_piece(self.frames + 1 - len(frames), self.frames, self._longest)
            self._finder = CutFinder(self.piece.levels, self._longest)
            self._feed(self.piece, frames)

    def _feed(self, piece: LivePiece, frames: list[HeardFrame]) -> None:
        for frame, samples in zip(frames, self._adjuster.adjust(frames), strict=True):
            piece.append(samples, frame.level)
