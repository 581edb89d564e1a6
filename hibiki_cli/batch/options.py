"""The arguments and options that mean the same to `hibiki translate` and `hibiki submit`."""

import re
from typing import Annotated

import typer

from hibiki_cli.errors import UsageError
from hibiki_common.channels import ChannelMode
from hibiki_common.formats import Clock

_TIME = re.compile(r"(\d{1,9}:){0,2}\d{1,9}(\.\d+)?", re.ASCII)


def time(text: str) -> float:
    """Parse seconds, `m:ss` or `h:mm:ss`."""
    if not _TIME.fullmatch(text):
        raise typer.BadParameter(f"{text} is not a time such as 90, 1:30 or 1:02:03.5.")
    return sum(float(part) * 60.0**place for place, part in enumerate(reversed(text.split(":"))))


def check_range(start: float | None, end: float | None) -> None:
    if end is not None and end <= (start or 0):
        raise UsageError("--end must be later than --start.")


InputsArgument = Annotated[
    list[str],
    typer.Argument(
        metavar="IN...",
        help="Audio or video files, folders of them, URLs, or - for standard input.",
    ),
]
OutputOption = Annotated[
    str | None,
    typer.Option(
        "--output",
        "-o",
        metavar="OUT",
        help="A file, whose extension picks its format, a folder, or - for standard output. "
        "By default, NAME.en.wav beside each recording.",
    ),
]
FormatOption = Annotated[
    str | None,
    typer.Option(
        "--format",
        metavar="FORMATS",
        help="wav, mp3, opus, m4a or flac; or, to dub a video, video, mp4, mov, mkv or webm. "
        "Put commas between several.",
    ),
]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Translate again what is finished, and replace it.")
]
TranscriptOption = Annotated[
    bool, typer.Option("--transcript", help="Print the English text, and nothing else, on stdout.")
]
ParagraphsOption = Annotated[
    bool,
    typer.Option(
        "--paragraphs", help="Write NAME.en.txt: paragraphs that start with their source time."
    ),
]
TokensOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE", help="Write tokens and timed words. 'json' puts them beside each result."
    ),
]
SubtitlesOption = Annotated[
    str | None,
    typer.Option(
        metavar="FILE", help="Write a .srt or .vtt. 'srt' or 'vtt' puts one beside each result."
    ),
]
TimelineOption = Annotated[
    Clock,
    typer.Option(
        help="Time --subtitles by the English audio, or by the recording and its picture."
    ),
]
TrackOption = Annotated[
    int | None,
    typer.Option(min=0, help="Which audio track, from 0. By default, the main one with speech."),
]
ChannelsOption = Annotated[
    ChannelMode,
    typer.Option(help="auto translates channels separately if different speakers are on them."),
]
StartOption = Annotated[
    float | None,
    typer.Option(parser=time, metavar="TIME", help="Translate from here: 90, 1:30 or 1:02:03.5."),
]
EndOption = Annotated[
    float | None, typer.Option(parser=time, metavar="TIME", help="Translate up to here.")
]
SeedOption = Annotated[int | None, typer.Option(help="Makes sampling repeatable.")]
TemperatureOption = Annotated[
    float | None, typer.Option(min=0, max=2, help="By default, the model's own.")
]
