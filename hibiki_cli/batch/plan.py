"""Where each recording's results go, and which of them are there already."""

import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Literal, cast, get_args

from hibiki_cli.batch.inputs import CommandInput, PipedInput, parse_input, recordings_in
from hibiki_cli.errors import UsageError
from hibiki_common.formats import (
    AUDIO_FORMATS,
    VIDEO_FORMATS,
    FileFormat,
    OutputFormat,
    format_named,
)

type ResultKind = OutputFormat | Literal["tokens", "srt", "vtt", "paragraphs"]

# Told by identity, as `./-` is an equal path and names a file.
STDOUT = Path("-")

_FORMATS: tuple[OutputFormat, ...] = get_args(OutputFormat)


@dataclass(frozen=True)
class Wanted:
    """The options that say which files to make."""

    output: str | None = None
    formats: str | None = None
    tokens: str | None = None
    subtitles: str | None = None
    paragraphs: bool = False
    transcript: bool = False
    overwrite: bool = False


@dataclass(frozen=True, eq=False)
class Item:
    """One recording, the files to make of it, and those that are there and are left alone."""

    source: CommandInput
    outputs: dict[ResultKind, Path]
    kept: list[Path] = field(default_factory=list)
    finished: bool = False
    # What its job is to make, where nothing is saved here.
    unsaved_formats: Sequence[OutputFormat] = ()

    @property
    def media_formats(self) -> list[OutputFormat]:
        return [kind for kind in _FORMATS if kind in self.outputs]

    def name_video(self, format: FileFormat) -> None:
        """Gives an output of the kind `video` its format, once that is known."""
        if path := self.outputs.pop("video", None):
            self.outputs[format] = path.with_suffix(f".{format}") if _is_unnamed(path) else path


def plan(inputs: Sequence[str], wanted: Wanted) -> list[Item]:
    """Name each recording's outputs, refusing to write over a recording or to one file twice."""
    sources = _sources(inputs)
    several = len(inputs) > 1 or parse_input(inputs[0]) not in sources
    formats, extras = _formats(wanted.formats), _extras(wanted)
    output = wanted.output
    named: dict[ResultKind, Path] = {}
    if output is None or _names_a_folder(output, several):
        if PipedInput() in sources:
            raise UsageError("Standard input has no name to give its translation: add -o FILE.")
        formats = formats or ["wav"]
        stems = list(_stems(sources, Path(output) if output else None))
    elif len(sources) > 1:
        raise UsageError(f"With several recordings, -o must be a folder, not {output}.")
    else:
        format = _format_of_file(output, formats)
        formats, named = [format], {format: _path(output)}
        (place,) = sources.values()
        stems = [Path(f"{place.stem}.en") if output == "-" else Path(output).with_suffix("")]

    may_skip = not (named or wanted.transcript)
    named |= {kind: path for kind, path in extras.items() if path}
    items = [
        Item(source, {kind: named.get(kind) or _beside(stem, kind) for kind in (*formats, *extras)})
        for source, stem in zip(sources, stems, strict=True)
    ]
    _check_outputs(items, wanted.transcript)
    tokens = named.get("tokens")
    if tokens and tokens is not STDOUT and tokens.suffix.lower() != ".json" and tokens.is_file():
        raise UsageError(f"--tokens would replace {tokens}, which is not a .json file.")
    if wanted.overwrite:
        return items
    return [_keeping_earlier_files(item, named, may_skip=may_skip) for item in items]


def plan_unsaved(inputs: Sequence[str], wanted: Wanted) -> list[Item]:
    """List the recordings of jobs whose results stay with the service."""
    formats = _formats(wanted.formats)
    return [Item(source, {}, unsaved_formats=formats) for source in _sources(inputs)]


def _sources(inputs: Sequence[str]) -> dict[CommandInput, Path]:
    """Each recording, with its path below the folder that it was found in."""
    sources: dict[CommandInput, Path] = {}
    for given in map(parse_input, inputs):
        if isinstance(given, Path):
            sources.update(recordings_in(given))
        else:
            sources[given] = Path(given.name)
    if not sources:
        raise UsageError(f"There are no recordings in {', '.join(inputs)}.")
    return sources


def _formats(text: str | None) -> list[OutputFormat]:
    names = list(dict.fromkeys((text or "").lower().replace(",", " ").split()))
    if unknown := [name for name in names if name not in _FORMATS]:
        raise UsageError(f"--format takes {', '.join(_FORMATS)}, not {unknown[0]}.")
    if sum(name not in AUDIO_FORMATS for name in names) > 1:
        raise UsageError("--format takes only one kind of video.")
    return cast("list[OutputFormat]", names)


def _format_of_file(output: str, formats: list[OutputFormat]) -> OutputFormat:
    by_name = format_named(Path(output).name)
    if len(formats) > 1:
        raise UsageError(f"With several formats, -o must be a folder, not {output}.")
    if not formats and not by_name and Path(output).suffix:
        known = ", .".join(AUDIO_FORMATS + VIDEO_FORMATS)
        raise UsageError(f"{output} names no format: end it in .{known}, or add --format.")
    if by_name and formats not in ([], [by_name], ["video"] * (by_name in VIDEO_FORMATS)):
        raise UsageError(f"--format {formats[0]} does not go with the name {output}.")
    return by_name or (formats[0] if formats else "wav")


def _extras(wanted: Wanted) -> dict[ResultKind, Path | None]:
    """The text files that are wanted. One with no path goes beside the audio."""
    extras: dict[ResultKind, Path | None] = {}
    if tokens := wanted.tokens:
        extras["tokens"] = None if tokens == "json" else _path(tokens)
    if subtitles := wanted.subtitles:
        format = "srt" if subtitles == "-" else subtitles.rpartition(".")[2].lower()
        if format not in ("srt", "vtt"):
            raise UsageError(f"Subtitles must be .srt or .vtt, not {subtitles}.")
        extras["srt" if format == "srt" else "vtt"] = (
            None if subtitles == format else _path(subtitles)
        )
    if wanted.paragraphs:
        extras["paragraphs"] = None
    return extras


def _path(text: str) -> Path:
    return STDOUT if text == "-" else Path(text)


def _names_a_folder(output: str, several: bool) -> bool:
    if output == "-":
        return False
    path = Path(output)
    return path.is_dir() or output.endswith(os.sep) or (several and not format_named(path.name))


def _stems(sources: dict[CommandInput, Path], folder: Path | None) -> Iterator[Path]:
    """Give each recording a `NAME.en` of its own, which no input has either."""
    places = [
        folder / below if folder else source if isinstance(source, Path) else below
        for source, below in sources.items()
    ]
    stems = Counter(place.with_suffix("") for place in places)
    taken = {_stem_identity(s.with_suffix("")) for s in sources if isinstance(s, Path)}
    for place in places:
        name = place.stem if stems[place.with_suffix("")] == 1 else place.name
        numbered = (name if number == 1 else f"{name}-{number}" for number in count(1))
        stem = next(
            stem
            for stem in (place.with_name(f"{each}.en") for each in numbered)
            if _stem_identity(stem) not in taken
        )
        taken.add(_stem_identity(stem))
        yield stem


def _stem_identity(stem: Path) -> tuple[Path, str]:
    # A Mac's disk takes names that differ only in case for one.
    return stem.parent.resolve(), stem.name.casefold()


def _beside(stem: Path, kind: ResultKind) -> Path:
    extension = {"tokens": "json", "paragraphs": "txt"}.get(kind, kind)
    return stem.with_name(f"{stem.name}.{extension}")


def _is_unnamed(path: Path) -> bool:
    """Whether it stands for a video whose extension is yet to be chosen."""
    return path.name.endswith(".en.video")


def _possible_paths(path: Path) -> list[Path]:
    if path is STDOUT:
        return []
    return [path.with_suffix(f".{each}") for each in VIDEO_FORMATS] if _is_unnamed(path) else [path]


def _keeping_earlier_files(item: Item, named: dict[ResultKind, Path], *, may_skip: bool) -> Item:
    """Leave out each file that is there already, unless the user named it."""
    earlier = {
        kind: found
        for kind, path in item.outputs.items()
        for found in _possible_paths(path)
        if found.is_file()
    }
    if may_skip and earlier.keys() == item.outputs.keys():
        return Item(item.source, {}, list(earlier.values()), finished=True)
    kept = {kind: path for kind, path in earlier.items() if kind not in named}
    outputs = {kind: path for kind, path in item.outputs.items() if kind not in kept}
    return Item(item.source, outputs, list(kept.values()))


def _identity(path: Path) -> object:
    """A key that is the same for two names of one file, such as links or other cases."""
    if path.exists():
        stat = path.stat()
        return stat.st_dev, stat.st_ino
    return path.resolve()


def _check_outputs(items: list[Item], transcript: bool) -> None:
    outputs = [pair for item in items for pair in item.outputs.items()]
    piped = [kind for kind, path in outputs if path is STDOUT]
    if len(piped) + transcript > 1:
        raise UsageError("Only one thing can go to standard output.")
    if piped and piped[0] in _FORMATS and sys.stdout.isatty():
        raise UsageError("-o - would write audio to the terminal: redirect it, or name a file.")

    recordings = {_identity(item.source) for item in items if isinstance(item.source, Path)}
    written = set()
    for path in (path for _, output in outputs for path in _possible_paths(output)):
        if _identity(path) in recordings:
            raise UsageError(f"{path} is an input, and will not be overwritten.")
        if path.is_dir():
            raise UsageError(f"{path} is a folder, and a file name is needed.")
        if _identity(path) in written:
            raise UsageError(
                f"{path} would be written twice. For a file beside each translation, "
                "give only the format: --subtitles srt, --tokens json."
            )
        written.add(_identity(path))
