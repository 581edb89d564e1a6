"""What is known of a translation besides its frames, added up piece by piece."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from hibiki_common.warnings import TranslationWarning
from hibiki_common.words import Word
from hibiki_infer.pipeline.attempts import PieceOutcome
from hibiki_infer.result import FinishReason

_STAGES = ("audio_decode", "mimi_encode", "generation", "mimi_decode")


@dataclass
class Summary:
    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(_STAGES, 0.0))
    warnings: list[TranslationWarning] = field(default_factory=list)
    source_duration: float = 0
    finish_reason: FinishReason = "eos"
    usable_pieces: int = 0
    words: int = 0
    runaways: int = 0
    retries: int = 0
    # For each channel, where in the source each of its words was said.
    source_times: dict[int | None, list[tuple[float, float]]] = field(default_factory=dict)

    def add(self, channel: int | None, piece: PieceOutcome) -> None:
        for stage, seconds in piece.seconds.items():
            self.seconds[stage] += seconds
        self.retries += piece.retries
        self.runaways += piece.runaways
        self.warnings += piece.warnings
        self.words += len(piece.source_times)
        self.source_times.setdefault(channel, []).extend(piece.source_times)
        if piece.fault == "loop" or piece.fault == "tail_cap":
            self.finish_reason = piece.fault
        else:
            self.usable_pieces += 1

    def with_source_times(self, words: Iterable[Word]) -> Iterator[Word]:
        """Gives all the words of the finished translation their places in the source."""
        times = {channel: iter(places) for channel, places in self.source_times.items()}
        for word in words:
            start, end = next(times[word.channel])
            yield replace(word, source_start=start, source_end=end)
