"""The library's front door: recordings in, English speech and text out."""

import math
import operator
import os
import secrets
import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import astuple
from functools import partial
from pathlib import Path
from threading import Event, Thread
from typing import Self

import numpy as np

from hibiki_common.channels import ChannelMode
from hibiki_common.warnings import TranslationWarning
from hibiki_infer.audio.excerpt import Excerpt
from hibiki_infer.audio.limits import DEFAULT_LIMITS, Limits
from hibiki_infer.audio.source import Recording, Source, open_source
from hibiki_infer.engine.messages import EngineStatus, ModelInfo, Sampling, StepObserver
from hibiki_infer.frames import SAMPLE_RATE
from hibiki_infer.live.session import LiveSession
from hibiki_infer.pipeline.attempts import EngineLike, FinishedPiece, PieceOwner
from hibiki_infer.pipeline.elsewhere import PieceKeeper, PieceOrder, translate_piece
from hibiki_infer.pipeline.joining import Chunk
from hibiki_infer.pipeline.pipeline import Pipeline
from hibiki_infer.pipeline.runaways import MOST_TRIES
from hibiki_infer.pipeline.summary import Summary
from hibiki_infer.pipeline.voices import Rewind
from hibiki_infer.result import Draft, FinishReason, Progress, Translation


class Translator:
    """Translates recordings with one model. Calls from several threads share one batch."""

    def __init__(self, engine: EngineLike) -> None:
        self._engine = engine

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str] | None = None,
        *,
        quantization: str | None = None,
        base: str | None = None,
        max_rows: int | None = None,
        on_step: StepObserver | None = None,
    ) -> Self:
        """Loads and warms a model: a hub id, a folder, a weights file, or `digits`.

        The model is freed by `close`, or once the translator and its streams are dropped.
        """
        from hibiki_infer.engine.engine import Engine

        engine = Engine.load(
            model, quantization=quantization, base=base, max_rows=max_rows, on_step=on_step
        )
        translator = cls(engine)
        # On a thread of its own: the collector may run on the engine's, which closing waits for.
        closer = Thread(target=engine.close, name="engine-closer", daemon=False)
        weakref.finalize(translator, closer.start).atexit = False
        return translator

    @property
    def info(self) -> ModelInfo:
        return self._engine.info

    def status(self) -> EngineStatus:
        return self._engine.status()

    def close(self) -> None:
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def translate(
        self,
        recording: Recording,
        sample_rate: int | None = None,
        *,
        track: int | None = None,
        channels: ChannelMode = "auto",
        start: float | None = None,
        end: float | None = None,
        greedy: bool = False,
        seed: int | None = None,
        temperature: float | None = None,
        limits: Limits = DEFAULT_LIMITS,
        on_progress: Callable[[Progress], None] | None = None,
        cancel: Event | None = None,
        retry: bool = True,
        keeper: PieceKeeper | None = None,
    ) -> Translation:
        """Translates a file, or samples at `sample_rate`. `on_progress` runs on this thread.

        `track` counts a file's audio tracks from 0. Channels with different speakers are translated
        separately, unless `channels` is "mix" or "separate".
        With `start` or `end`, in seconds, only that part is translated.
        Without `retry`, a piece that runs away is only reported, as in `translate_stream`.
        A `keeper` stores pieces and shares them with other machines, as a worker's does.
        """
        sampling = _sampling(greedy, seed, temperature)
        owner = PieceOwner(self._engine, sampling, MOST_TRIES if retry else 1, streaming=False)
        excerpt = Excerpt.between(start, end)
        pipeline = Pipeline(
            owner,
            _opener(recording, sample_rate, limits, track, channels, excerpt),
            cancel,
            excerpt,
            keeper,
        )
        draft = Draft()
        with closing(pipeline.events()) as events:
            for event in events:
                if isinstance(event, Chunk):
                    draft.append(event)
                elif isinstance(event, Rewind):
                    draft.rewind(event.frame)
                elif on_progress and (news := draft.news(pipeline.fraction)):
                    on_progress(news)
        if on_progress and (news := draft.news(1)):
            on_progress(news)
        summary = pipeline.summary
        return Translation(
            words=tuple(summary.with_source_times(draft.words)),
            text_tokens=np.concatenate(draft.text_tokens),
            codes=np.concatenate(draft.codes),
            source_duration=summary.source_duration,
            finish_reason=summary.finish_reason,
            warnings=tuple(summary.warnings),
            seconds=summary.seconds,
            runaways=summary.runaways,
            retries=summary.retries,
            model=self.info.name,
            track=pipeline.source.track,
            _store=draft.store,
            _recording=Path(recording).absolute()
            if isinstance(recording, str | os.PathLike)
            else None,
            _limits=limits,
        )

    def translate_piece(self, order: PieceOrder, *, cancel: Event | None = None) -> FinishedPiece:
        """Translates one piece that another translator's keeper took."""
        return translate_piece(self._engine, order, cancel)

    def translate_stream(
        self,
        recording: Recording,
        sample_rate: int | None = None,
        *,
        track: int | None = None,
        channels: ChannelMode = "auto",
        start: float | None = None,
        end: float | None = None,
        greedy: bool = False,
        seed: int | None = None,
        temperature: float | None = None,
        limits: Limits = DEFAULT_LIMITS,
        cancel: Event | None = None,
    ) -> "Stream":
        """Gives audio and words as they are made. It cannot take them back, so it never retries."""
        sampling = _sampling(greedy, seed, temperature)
        owner = PieceOwner(self._engine, sampling, most_tries=1, streaming=True)
        excerpt = Excerpt.between(start, end)
        pipeline = Pipeline(
            owner,
            _opener(recording, sample_rate, limits, track, channels, excerpt),
            cancel,
            excerpt,
        )
        return Stream(self._while_alive(pipeline.events()), pipeline.summary)

    def live(
        self,
        sample_rate: int = SAMPLE_RATE,
        *,
        greedy: bool = False,
        seed: int | None = None,
        temperature: float | None = None,
        on_ready: Callable[[LiveSession], object] | None = None,
    ) -> LiveSession:
        """Opens a session that interprets speech while it is being spoken, for any length of time.

        `on_ready` is given the session when it has news for `poll`. It may be called on the
        engine's thread, so it should only pass the session on, as a queue's `put` does.
        """
        sampling = _sampling(greedy, seed, temperature)
        return LiveSession(self._engine, sampling, int(sample_rate), on_ready, translator=self)

    def _while_alive[T](self, items: Iterator[T]) -> Generator[T]:
        """Yields the items, and until their end keeps this translator from being freed."""
        yield from items


class Stream(Iterator[Chunk]):
    """A translation's chunks, in order. Closing or dropping it frees its rows."""

    def __init__(
        self, events: Generator[Chunk | Rewind | None, None, None], summary: Summary
    ) -> None:
        self._events = events
        self._summary = summary

    def __next__(self) -> Chunk:
        for event in self._events:
            if isinstance(event, Chunk) and (len(event.audio) or event.words):
                return event
        raise StopIteration

    def close(self) -> None:
        self._events.close()

    @property
    def warnings(self) -> tuple[TranslationWarning, ...]:
        """The warnings so far; all of them once the stream is used up."""
        return tuple(self._summary.warnings)

    @property
    def finish_reason(self) -> FinishReason:
        """Why the translation ended. It is final once the stream is used up."""
        return self._summary.finish_reason


def _opener(
    recording: Recording,
    sample_rate: int | None,
    limits: Limits,
    track: int | None,
    channels: ChannelMode,
    excerpt: Excerpt,
) -> Callable[[Callable[[], None]], Source]:
    """Gives the function with which a pipeline opens that part of the recording."""
    wanted = astuple(excerpt)
    return partial(open_source, recording, sample_rate, limits, track, channels, wanted=wanted)


def _sampling(greedy: bool, seed: int | None, temperature: float | None) -> Sampling:
    if temperature is not None and not 0 <= temperature < math.inf:
        raise ValueError(f"The temperature must be 0 or more, not {temperature}.")
    if greedy:
        temperature = 0
    if seed is None:
        # A greedy translation stays repeatable even where a runaway has to be sampled.
        seed = 0 if temperature == 0 else secrets.randbits(32)
    return Sampling(temperature, operator.index(seed))
