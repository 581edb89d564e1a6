"""Scores a set of outputs against their references. It needs the `eval` extra."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import jiwer
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from hibiki_lab.evaluation.outputs import TranslatedPair

LOOP_WORDS = 4
LOOP_REPEATS = 3


@dataclass(frozen=True)
class Scores:
    """A model's scores. The first six are percentages, of which only `wer` can pass 100."""

    chrf: float
    bleu: float
    wer: float
    empty: float
    clean_endings: float
    loops: float
    length_ratio: float
    lag: float | None
    speed: float


def score(outputs: Sequence[TranslatedPair], seconds: float) -> Scores:
    texts, references = [each.text for each in outputs], [each.reference for each in outputs]
    said, wanted = [_words(text) for text in texts], [_words(text) for text in references]
    lags = [each.lag_seconds for each in outputs if each.lag_seconds is not None]
    return Scores(
        chrf=CHRF().corpus_score(texts, [references]).score,
        bleu=BLEU().corpus_score(texts, [references]).score,
        wer=100 * jiwer.wer([*map(" ".join, wanted)], [*map(" ".join, said)]),
        empty=100 * fmean(not words for words in said),
        clean_endings=100 * fmean(each.finish_reason in ("eos", "no_speech") for each in outputs),
        loops=100 * fmean(map(_has_loop, said)),
        length_ratio=sum(map(len, said)) / max(sum(map(len, wanted)), 1),
        lag=fmean(lags) if lags else None,
        speed=sum(each.source_seconds for each in outputs) / seconds,
    )


def _words(text: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)*", text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))


def _has_loop(words: list[str]) -> bool:
    phrases = Counter(zip(*(words[start:] for start in range(LOOP_WORDS)), strict=False))
    return any(count >= LOOP_REPEATS for count in phrases.values())
