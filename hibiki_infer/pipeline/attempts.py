"""One piece's time in the engine: a try, and more tries if the model runs away."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Protocol

import numpy as np

from hibiki_common.warnings import TranslationWarning, clock
from hibiki_common.words import Word
from hibiki_infer.engine.messages import Block, EngineStatus, ModelInfo, Request, Sampling
from hibiki_infer.errors import Canceled, EngineError
from hibiki_infer.frames import Samples, Tokens
from hibiki_infer.pipeline.alignment import align
from hibiki_infer.pipeline.cutting import Piece, Span
from hibiki_infer.pipeline.runaways import Fault, Verdict, confirms, derive_seed, judge

# How often a caller looks for new words, free rows and a cancellation.
_TICK_SECONDS = 0.25
# In a larger batch they look less often, or they would take the interpreter from the engine.
_MOST_CALLERS_A_TICK = 64
# Less sound than half a second may well be a cough.
_FEWEST_SPEECH_FRAMES = 6

_MESSAGES: dict[str, str] = {
    "loop": "The translation of {span} is stuck on a phrase and should not be trusted.",
    "tail_cap": "The translation of {span} never came to an end and should not be trusted.",
    "repetition": "The translation of {span} repeats a phrase. It was kept: the speaker may too.",
    "no_words": "There is sound at {span}, but the model made no words of it.",
    "resampled": "The greedy translation of {span} ran away, so that part was sampled instead.",
}


class WordReader(Protocol):
    def words(self, text_tokens: Tokens, /) -> list[Word]: ...


class EngineLike(Protocol):
    """What translating needs of `hibiki_infer.engine.engine.Engine`, without importing MLX."""

    @property
    def info(self) -> ModelInfo: ...
    @property
    def tokenizer(self) -> WordReader: ...
    def submit(self, request: Request, /) -> None: ...
    def status(self) -> EngineStatus: ...
    def close(self) -> None: ...


@dataclass(eq=False)
class PieceOwner:
    """What the pieces of one recording share. To the engine, it is their owner."""

    engine: EngineLike
    sampling: Sampling
    most_tries: int
    streaming: bool
    # Set by the engine's thread when there is something to act on.
    wake: Event = field(default_factory=Event)
    canceled: Event = field(default_factory=Event)
    failure: EngineError | None = None

    def wait(self) -> None:
        """Waits for a tick, or until there is something to act on."""
        self.wake.wait(_TICK_SECONDS * max(self.engine.status().rows / _MOST_CALLERS_A_TICK, 1))

    def check_stopped(self, cancel: Event | None) -> None:
        """Raises if the caller has canceled, or the engine has failed."""
        if cancel and cancel.is_set():
            raise Canceled("The translation was canceled.")
        if self.failure:
            raise EngineError(str(self.failure)) from self.failure


@dataclass(eq=False)
class PieceAttempt:
    """One try at a piece."""

    # Appended to by the engine's thread.
    blocks: list[Block] = field(default_factory=list)
    # Both blank until the attempt has ended.
    words: list[Word] = field(default_factory=list)
    verdict: Verdict = field(default_factory=Verdict)


@dataclass(frozen=True)
class PieceOutcome:
    """What is known of a piece's translation besides its frames."""

    fault: Fault | None
    warnings: list[TranslationWarning]
    # Where in the source each of its words was said.
    source_times: list[tuple[float, float]]
    # The engine's time by stage, over all the tries.
    seconds: dict[str, float]
    retries: int
    runaways: int


@dataclass(frozen=True)
class FinishedPiece:
    blocks: list[Block]
    outcome: PieceOutcome


class PieceTask:
    """Has the engine translate one piece, again if need be, until an attempt is settled on."""

    def __init__(self, owner: PieceOwner, number: int, piece: Piece) -> None:
        self.span = piece.span
        self.attempts: list[PieceAttempt] = []
        self.finished: FinishedPiece | None = None
        self._owner = owner
        self._number = number
        self._samples: Samples | None = piece.samples
        # The attempt that goes in the translation, unless a later one takes its place.
        self.chosen = self._submit(piece.samples)

    @property
    def settled(self) -> bool:
        return self._samples is None

    @property
    def is_final(self) -> bool:
        """Whether the chosen attempt can no longer be replaced by another."""
        return self.settled or self._owner.most_tries == 1

    @property
    def started(self) -> bool:
        return bool(self.attempts[-1].blocks)

    @property
    def frames_left(self) -> int:
        made = sum(len(block.text_tokens) for block in self.chosen.blocks)
        return 0 if self.settled else max(self.span.stop - self.span.start - made, 0)

    def review(self) -> None:
        """If the latest attempt has ended, settles on an attempt or makes another."""
        latest = self.attempts[-1]
        if self._samples is None or not latest.blocks or not (ending := latest.blocks[-1].ending):
            return
        tokens = np.concatenate([block.text_tokens for block in latest.blocks])
        latest.words = self._owner.engine.tokenizer.words(tokens)
        words = [word.text for word in latest.words]
        verdict = latest.verdict = judge(words, ending, self.span.speech_frames)
        repeated = next((a for a in self.attempts[:-1] if a.verdict.fault == "repetition"), None)
        if repeated and confirms(verdict, repeated.verdict):
            self.chosen = repeated
        elif verdict.fault and len(self.attempts) < self._owner.most_tries:
            self.chosen = self._submit(self._samples)
            return
        elif verdict.fault and repeated:
            # The least bad of the tries, as it came to an end. But no other try bears it out.
            repeated.verdict = replace(repeated.verdict, fault="loop")
            self.chosen = repeated
        self._samples = None
        self.finished = FinishedPiece(self.chosen.blocks, self._outcome())

    def _outcome(self) -> PieceOutcome:
        verdict, (piece_start, _) = self.chosen.verdict, self.span.seconds
        resampled = self._owner.sampling.temperature == 0 and self.chosen is not self.attempts[0]
        seconds: defaultdict[str, float] = defaultdict(float)
        for attempt in self.attempts:
            for stage, spent in attempt.blocks[-1].seconds.items():
                seconds[stage] += spent
        # A repetition that was kept is taken to be the speaker's.
        fine = (None, "repetition") if verdict.fault == "repetition" else (None,)
        return PieceOutcome(
            fault=verdict.fault,
            warnings=piece_warnings(self.span, verdict, resampled=resampled),
            source_times=[
                (round(piece_start + start, 3), round(piece_start + end, 3))
                for start, end in align(self.chosen.words, self.span.phrases)
            ],
            seconds=dict(seconds),
            retries=len(self.attempts) - 1,
            runaways=sum(attempt.verdict.fault not in fine for attempt in self.attempts),
        )

    def _submit(self, samples: Samples) -> PieceAttempt:
        owner, tries = self._owner, len(self.attempts)
        sampling = replace(
            owner.sampling, seed=derive_seed(owner.sampling.seed, self._number, tries)
        )
        if tries and sampling.temperature == 0:
            # Greedy would only say the same again.
            sampling = replace(sampling, temperature=None)
        attempt = PieceAttempt()
        self.attempts.append(attempt)
        deliver = _receiver(owner, attempt.blocks)
        request = Request(samples, sampling, deliver, owner=owner, canceled=owner.canceled)
        owner.engine.submit(request)
        return attempt


def piece_warnings(
    span: Span, verdict: Verdict, *, resampled: bool = False
) -> list[TranslationWarning]:
    codes = ["resampled"] if resampled else []
    if verdict.fault:
        codes.append(verdict.fault)
    elif not verdict.word_count and span.speech_frames >= _FEWEST_SPEECH_FRAMES:
        codes.append("no_words")
    start, end = span.seconds
    where = f"{clock(start)}-{clock(end)}"
    if span.channel is not None:
        where += f" on channel {span.channel}"
    return [
        TranslationWarning(code, _MESSAGES[code].format(span=where), start, end) for code in codes
    ]


def _receiver(owner: PieceOwner, blocks: list[Block]) -> Callable[[Block | EngineError], None]:
    def deliver(message: Block | EngineError) -> None:
        if isinstance(message, EngineError):
            owner.failure = message
        else:
            blocks.append(message)
            # Each wake takes the interpreter from the engine, so most blocks wait to be found.
            if not (owner.streaming or message.ending):
                return
        owner.wake.set()

    return deliver
