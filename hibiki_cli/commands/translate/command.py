"""`hibiki translate`: recordings to English on this machine, with no service."""

from functools import partial
from typing import Annotated

import typer

from hibiki_cli.batch.options import (
    ChannelsOption,
    EndOption,
    FormatOption,
    InputsArgument,
    OutputOption,
    OverwriteOption,
    ParagraphsOption,
    SeedOption,
    StartOption,
    SubtitlesOption,
    TemperatureOption,
    TimelineOption,
    TokensOption,
    TrackOption,
    TranscriptOption,
    check_range,
)
from hibiki_cli.batch.plan import Wanted, plan
from hibiki_cli.errors import UsageError
from hibiki_cli.options import BaseOption, MaxRowsOption, ModelOption, QuantizationOption
from hibiki_common.languages import primary_language
from hibiki_infer.audio.limits import DEFAULT_LIMITS, Limits

# Recordings being read and written while the others fill the batch.
_SPARE_THREADS = 4


def translate(
    inputs: InputsArgument,
    output: OutputOption = None,
    formats: FormatOption = None,
    overwrite: OverwriteOption = False,
    track: TrackOption = None,
    channels: ChannelsOption = "auto",
    start: StartOption = None,
    end: EndOption = None,
    model: ModelOption = None,
    quantization: QuantizationOption = None,
    base: BaseOption = None,
    source_lang: Annotated[
        str | None,
        typer.Option(help="Stop if the model lacks this language. It detects the language itself."),
    ] = None,
    greedy: Annotated[
        bool, typer.Option(envvar="HIBIKI_GREEDY", help="Always take the likeliest token.")
    ] = False,
    seed: SeedOption = None,
    temperature: TemperatureOption = None,
    transcript: TranscriptOption = False,
    tokens: TokensOption = None,
    subtitles: SubtitlesOption = None,
    timeline: TimelineOption = "translation",
    paragraphs: ParagraphsOption = False,
    max_rows: MaxRowsOption = None,
    max_seconds: Annotated[
        float,
        typer.Option(envvar="HIBIKI_MAX_AUDIO_SECONDS", min=1, help="Refuse longer recordings."),
    ] = DEFAULT_LIMITS.max_seconds,
    max_bytes: Annotated[
        int, typer.Option(envvar="HIBIKI_MAX_UPLOAD_BYTES", min=1, help="Refuse larger files.")
    ] = DEFAULT_LIMITS.max_bytes,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show lengths, retries and time by stage.")
    ] = False,
) -> None:
    """Translate recordings into English speech here, with no service."""
    from hibiki_cli.batch.runner import BatchRunner
    from hibiki_cli.commands.translate.local import LocalProcessor, weigh
    from hibiki_infer import Translator

    check_range(start, end)
    limits = Limits(max_seconds, max_bytes)
    wanted = Wanted(output, formats, tokens, subtitles, paragraphs, transcript, overwrite)
    runner = BatchRunner(plan(inputs, wanted), partial(weigh, limits=limits, track=track))
    with Translator.from_pretrained(
        model, quantization=quantization, base=base, max_rows=max_rows
    ) as translator:
        info = translator.info
        if source_lang and primary_language(source_lang) not in info.languages:
            known = ", ".join(info.languages)
            raise UsageError(f"{info.name} translates from {known}, not from {source_lang}.")
        runner.say(f"Model: {info.name} ({info.precision}, {info.device})")
        translate_one = partial(
            translator.translate,
            track=track,
            channels=channels,
            start=start,
            end=end,
            greedy=greedy,
            seed=seed,
            temperature=temperature,
        )
        processor = LocalProcessor(
            translate_one, limits, timeline=timeline, transcript=transcript, verbose=verbose
        )
        runner.run(processor, at_once=translator.status().max_rows + _SPARE_THREADS)
