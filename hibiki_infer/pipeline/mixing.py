"""Mixes the translations of separate channels into one, as their frames arrive."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hibiki_common.words import Word
from hibiki_infer.audio.activity import mean_square
from hibiki_infer.frames import FRAME_RATE, FRAME_SAMPLES, PADDING
from hibiki_infer.pipeline.joining import Chunk
from hibiki_infer.pipeline.voices import Voice


def mix(voices: Sequence[Voice]) -> Iterator[Chunk | None]:
    """Yields the sum of the voices, and `None` whenever one of them must wait.

    Words come in the order of their starts, each with its channel.
    """
    joins = {voice: voice.join(may_rewind=False) for voice in voices}
    unmixed: dict[Voice, Chunk] = {}
    words: list[Word] = []
    while joins:
        if behind := next((voice for voice in joins if voice not in unmixed), None):
            match next(joins[behind], "ended"):
                case Chunk() as chunk:
                    words += [replace(word, channel=behind.channel) for word in chunk.words]
                    if len(chunk.audio):
                        unmixed[behind] = chunk
                    last = chunk
                case None:
                    yield None
                case _:
                    del joins[behind]
            continue
        frames = min(len(chunk.text_tokens) for chunk in unmixed.values())
        mixed = _overlay([_part(chunk, 0, frames) for chunk in unmixed.values()])
        unmixed = {v: _part(c, frames) for v, c in unmixed.items() if len(c.text_tokens) > frames}
        until = min(voice.timeline.first_unread_frame for voice in joins) / FRAME_RATE
        yield replace(mixed, words=_in_order([word for word in words if word.start < until]))
        words = [word for word in words if word.start >= until]
    yield replace(_part(last, 0, 0), words=_in_order(words))


def _part(chunk: Chunk, start: int, stop: int | None = None) -> Chunk:
    audio = chunk.audio.reshape(-1, FRAME_SAMPLES)[start:stop].ravel()
    return Chunk(audio, chunk.text_tokens[start:stop], chunk.codes[start:stop], ())


def _overlay(chunks: list[Chunk]) -> Chunk:
    """Adds the audio. A frame's token and codes are one voice's: that with text, or the loudest."""
    tokens = np.stack([chunk.text_tokens for chunk in chunks])
    power = np.stack([mean_square(chunk.audio.reshape(-1, FRAME_SAMPLES)) for chunk in chunks])
    chosen = np.lexsort((power, tokens > PADDING), axis=0)[-1], np.arange(tokens.shape[1])
    audio = np.sum([chunk.audio for chunk in chunks], axis=0).clip(-1, 1)
    return Chunk(audio, tokens[chosen], np.stack([chunk.codes for chunk in chunks])[chosen], ())


def _in_order(words: list[Word]) -> tuple[Word, ...]:
    return tuple(sorted(words, key=lambda word: (word.start, word.channel)))
