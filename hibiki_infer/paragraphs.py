"""A transcript for reading: paragraphs that each start with their time in the source."""

import math
from collections.abc import Iterator, Sequence

from hibiki_common.warnings import clock
from hibiki_common.words import Word, by_channel, on_source_clock

# A paragraph ends at a pause this long, or at a shorter one that ends a sentence.
_LONG_PAUSE_SECONDS = 3.0
_SENTENCE_PAUSE_SECONDS = 1.5
# With no pause, it ends with the sentence after this many words, or else after twice as many.
_USUAL_WORDS = 80


def to_paragraphs(words: Sequence[Word]) -> str:
    """Writes words that have source times. Speakers who overlap each keep their paragraphs."""
    speakers = by_channel(on_source_clock(words))
    paragraphs = [paragraph for spoken in speakers for paragraph in _paragraphs(spoken)]
    return "\n".join(map(_written, sorted(paragraphs, key=lambda paragraph: paragraph[0].start)))


def _paragraphs(words: list[Word]) -> Iterator[list[Word]]:
    first = 0
    for index, word in enumerate(words, 1):
        pause = words[index].start - word.end if index < len(words) else math.inf
        length = index - first
        if (
            pause >= _LONG_PAUSE_SECONDS
            or length >= 2 * _USUAL_WORDS
            or (word.ends_sentence and (pause >= _SENTENCE_PAUSE_SECONDS or length >= _USUAL_WORDS))
        ):
            yield words[first:index]
            first = index


def _written(paragraph: list[Word]) -> str:
    first = paragraph[0]
    text = " ".join(part for word in paragraph for part in word.text.split())
    return f"[{clock(math.floor(first.start))}] {first.label}{text}\n"
