"""Runs a set of pairs as one batch, and keeps what the model made of each."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from hibiki_infer.errors import DatasetError, InputError
from hibiki_infer.result import Translation
from hibiki_lab.evaluation.pairs import Pair


@dataclass(frozen=True)
class TranslatedPair:
    """What the model made of one pair: a row of `outputs.jsonl`."""

    line: int
    source: str
    reference: str
    text: str
    audio: str
    finish_reason: str
    source_seconds: float
    # From the end of the source to the end of the last word; None with no words.
    lag_seconds: float | None


def translate_pairs(
    translate: Callable[..., Translation], pairs: Sequence[Pair], folder: Path, at_once: int
) -> Generator[TranslatedPair, None, None]:
    """Translate the pairs and yield them in order, saving each one's audio in `folder`."""
    cancel = Event()

    def translate_pair(pair: Pair) -> TranslatedPair:
        try:
            result = translate(pair.source, cancel=cancel)
        except InputError as error:
            raise DatasetError(f"line {pair.line}: {str(pair.source)!r}: {error}") from error
        result.save(folder / (audio := f"{pair.line}.wav"))
        return TranslatedPair(
            line=pair.line,
            source=str(pair.source),
            reference=pair.text,
            text=result.text,
            audio=audio,
            finish_reason=result.finish_reason,
            source_seconds=result.source_duration,
            lag_seconds=result.words[-1].end - result.source_duration if result.words else None,
        )

    with ThreadPoolExecutor(at_once) as threads:
        try:
            yield from threads.map(translate_pair, pairs)
        finally:
            cancel.set()
