"""`hibiki submit`: recordings to English through a running service."""

from typing import Annotated

import typer

from hibiki_cli.api_access import UrlOption, explaining_refusals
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
from hibiki_cli.batch.plan import Wanted, plan, plan_unsaved


def submit(
    inputs: InputsArgument,
    output: OutputOption = None,
    formats: FormatOption = None,
    overwrite: OverwriteOption = False,
    track: TrackOption = None,
    channels: ChannelsOption = "auto",
    start: StartOption = None,
    end: EndOption = None,
    url: UrlOption = None,
    model: Annotated[str | None, typer.Option(help="One of the service's models.")] = None,
    source_lang: Annotated[str | None, typer.Option(help="Picks the workers.")] = None,
    greedy: Annotated[
        bool | None, typer.Option("--greedy", help="Always take the likeliest token.")
    ] = None,
    seed: SeedOption = None,
    temperature: TemperatureOption = None,
    priority: Annotated[int, typer.Option(help="Higher is sooner, among your own jobs.")] = 0,
    transcript: TranscriptOption = False,
    tokens: TokensOption = None,
    subtitles: SubtitlesOption = None,
    timeline: TimelineOption = "translation",
    paragraphs: ParagraphsOption = False,
    wait: Annotated[
        bool, typer.Option(help="With --no-wait, print each job's id and save nothing.")
    ] = True,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Make new jobs, where a repeat would join the old ones.")
    ] = False,
    parallel: Annotated[int, typer.Option(min=1, help="The most recordings in flight.")] = 16,
) -> None:
    """Send recordings to the service, follow their progress and save the results.

    Run again, it joins the jobs that it made before, and retries those that failed.
    """
    from hibiki_cli.batch.runner import BatchRunner
    from hibiki_cli.client import Client
    from hibiki_cli.commands.submit.remote import RemoteProcessor, weigh
    from hibiki_cli.worker_watch import watching_workers

    check_range(start, end)
    wanted = Wanted(output, formats, tokens, subtitles, paragraphs, transcript, overwrite)
    items = plan(inputs, wanted) if wait else plan_unsaved(inputs, wanted)
    options = {
        "track": track,
        "channels": None if channels == "auto" else channels,
        "start": start,
        "end": end,
        "model": model,
        "source_lang": source_lang,
        "greedy": greedy,
        "seed": seed,
        "temperature": temperature,
        "priority": priority,
    }
    with Client(url, retry_seconds=0) as impatient, Client(url) as client:
        with explaining_refusals():
            impatient.models()
        runner = BatchRunner(items, weigh)
        processor = RemoteProcessor(
            client,
            options,
            impatient.cancel,
            runner.say,
            fresh=fresh,
            wait=wait,
            timeline=timeline,
            transcript=transcript,
        )
        with watching_workers(impatient, model, source_lang, runner.say):
            runner.run(processor, parallel)
