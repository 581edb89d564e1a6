"""Translates the recordings of `hibiki translate` in this process."""

from collections.abc import Callable
from pathlib import Path
from threading import Event
from typing import BinaryIO

from hibiki_cli.batch.plan import Item, ResultKind
from hibiki_cli.batch.runner import TRANSLATING, ItemResult, ShowProgress, open_output
from hibiki_cli.commands.translate.opening import opened
from hibiki_common.formats import Clock, video_among
from hibiki_common.words import on_source_clock
from hibiki_infer import Limits, Translation
from hibiki_infer.audio.reader import probe
from hibiki_infer.paragraphs import to_paragraphs
from hibiki_infer.publishing.video import video_format
from hibiki_infer.subtitles import to_srt, to_vtt

# The progress bar's guess for a recording that does not say how long it is.
_USUAL_SECONDS = 60


def weigh(item: Item, limits: Limits, track: int | None) -> float:
    """Guesses a recording's seconds, and raises for a file that cannot give what is wanted."""
    if not isinstance(item.source, Path):
        return _USUAL_SECONDS
    seconds = probe(item.source, limits, track).duration
    _choose_video(item, item.source, limits)
    return seconds or _USUAL_SECONDS


class LocalProcessor:
    """Calls `translate`, which is `Translator.translate` with the command's options bound."""

    def __init__(
        self,
        translate: Callable[..., Translation],
        limits: Limits,
        *,
        timeline: Clock,
        transcript: bool,
        verbose: bool,
    ) -> None:
        self._translate = translate
        self._limits = limits
        self._timeline = timeline
        self._transcript = transcript
        self._verbose = verbose
        self._cancel = Event()

    def process(self, item: Item, show: ShowProgress) -> ItemResult:
        show("reading", 0)
        with opened(item.source, self._limits, self._cancel) as recording:
            if recording is not item.source:
                _choose_video(item, recording, self._limits)
            result = self._translate(
                recording,
                limits=self._limits,
                on_progress=lambda progress: show(TRANSLATING, progress.fraction),
                cancel=self._cancel,
            )
            show("saving", 1)
            # Text first: it is quick, and stays if a video then cannot be made.
            for kind, path in reversed(item.outputs.items()):
                with open_output(path) as file:
                    self._write(result, kind, file, recording)
        return ItemResult(
            stdout=result.text if self._transcript else None,
            warnings=[warning.message for warning in result.warnings],
            details=_details(result) if self._verbose else None,
        )

    def stop(self) -> None:
        self._cancel.set()

    def _write(
        self, result: Translation, kind: ResultKind, file: BinaryIO, recording: Path | BinaryIO
    ) -> None:
        match kind:
            case "tokens":
                file.write(result.tokens().to_json())
            case "paragraphs":
                file.write(to_paragraphs(result.words).encode())
            case "srt" | "vtt":
                on_source = self._timeline == "source"
                words = on_source_clock(result.words) if on_source else result.words
                file.write((to_srt if kind == "srt" else to_vtt)(words).encode())
            case _:
                assert kind != "video"
                result.write(file, kind, original=recording)


def _choose_video(item: Item, recording: Path | BinaryIO, limits: Limits) -> None:
    if wanted := video_among(item.media_formats):
        item.name_video(video_format(recording, wanted, limits))


def _details(result: Translation) -> str:
    stages = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in result.seconds.items())
    return (
        f"{result.source_duration:.1f} s in, {result.duration:.1f} s out, "
        f"{len(result.words)} words, finish reason {result.finish_reason}, "
        f"{result.retries} retries; {stages}"
    )
