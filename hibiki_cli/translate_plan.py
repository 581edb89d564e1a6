"""Which recordings `hibiki translate` reads, and where each one's results go."""

import mimetypes
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from hibiki_cli.errors import UsageError

_ENDING = ".en.wav"


def _named_path(text: str) -> Path:
    if not text:  # an unset variable, which pathlib would read as the whole current folder
        raise UsageError("One of the inputs is an empty string.")
    return Path(text)


InputsArgument = Annotated[
    list[Path],
    typer.Argument(
        metavar="IN...", parser=_named_path, help="Audio or video files, or folders of them."
    ),
]
OutputOption = Annotated[
    str | None,
    typer.Option(
        "--output",
        "-o",
        metavar="OUT",
        help="A WAV file or a folder. By default, NAME.en.wav beside each recording.",
    ),
]


@dataclass(frozen=True)
class Item:
    source: Path
    audio: Path
    tokens: Path | None
    subtitles: Path | None

    @property
    def outputs(self) -> list[Path]:
        return [path for path in (self.audio, self.tokens, self.subtitles) if path]


def printable(text: str) -> str:
    """File names are other people's text: they must not send the terminal commands."""
    return "".join(character if character.isprintable() else "?" for character in text)


def plan(
    inputs: list[Path], output: str | None, tokens: Path | None, subtitles: Path | None
) -> list[Item]:
    """Refuses any plan that would write over a recording, or write one file twice."""
    sources = dict(pair for path in inputs for pair in recordings_in(path))
    if not sources:
        raise UsageError(f"There are no recordings in {', '.join(map(str, inputs))}.")
    several = len(inputs) > 1 or inputs[0].is_dir()
    if output is None or _names_a_folder(output, several):
        folder = Path(output) if output else None
        audio_paths = list(_audio_paths(sources, folder, [tokens, subtitles]))
    elif len(sources) > 1:
        raise UsageError(f"With several recordings, -o must be a folder, not {output}.")
    elif Path(output).suffix.lower() not in ("", ".wav"):
        raise UsageError(f"The translation is a WAV file, so it cannot be named {output}.")
    else:
        audio_paths = [Path(output)]
    if subtitles and _format(subtitles) not in ("srt", "vtt"):
        raise UsageError(f"Subtitles must be .srt or .vtt, not {subtitles}.")
    items = [
        Item(source, audio, _beside(audio, tokens), _beside(audio, subtitles))
        for source, audio in zip(sources, audio_paths, strict=True)
    ]
    _check_outputs(items)
    if tokens and _format(tokens) != "json" and tokens.is_file():
        raise UsageError(f"--tokens would replace {tokens}, which is not a .json file.")
    return items


def recordings_in(path: Path) -> Iterator[tuple[Path, Path]]:
    """Each recording, with its path below the folder that it was found in."""
    if not path.is_dir():
        yield path, Path(path.name)
        return
    for file in sorted(path.rglob("*")):
        below = file.relative_to(path)
        hidden = any(part.startswith(".") for part in below.parts)
        if file.is_file() and not hidden and not file.name.endswith(_ENDING) and _is_media(file):
            yield file, below


def _is_media(file: Path) -> bool:
    """By name or by content: notes are passed over, but a broken .mp3 is reported."""
    from hibiki_infer.audio.reader import probe
    from hibiki_infer.errors import InputError, NoAudio, NotAudio, TooLarge

    if (mimetypes.guess_type(file)[0] or "").startswith(("audio/", "video/")):
        return True
    try:
        probe(file)
    except (InputError, OSError) as error:
        return not isinstance(error, NoAudio | NotAudio | TooLarge)
    return True


def _names_a_folder(output: str, several: bool) -> bool:
    path = Path(output)
    return path.is_dir() or output.endswith(os.sep) or (several and path.suffix.lower() != ".wav")


def _audio_paths(
    sources: dict[Path, Path], folder: Path | None, extras: list[Path | None]
) -> Iterator[Path]:
    """Only in a folder that the user named is an earlier file replaced."""

    def is_new(audio: Path) -> bool:
        named_after = {_beside(audio, extra) for extra in extras} - set(extras)
        return not any(path and path.exists() for path in (audio, *named_after))

    places = [folder / below if folder else source for source, below in sources.items()]
    stems = Counter(place.with_suffix("") for place in places)
    taken = {_identity(source) for source in sources}
    for place in places:
        name = place.stem if stems[place.with_suffix("")] == 1 else place.name
        numbered = (name if number == 1 else f"{name}-{number}" for number in count(1))
        path = next(
            path
            for path in (place.with_name(stem + _ENDING) for stem in numbered)
            if _identity(path) not in taken and (folder or is_new(path))
        )
        taken.add(_identity(path))
        yield path


def _format(path: Path) -> str:
    return path.name.rpartition(".")[2].lower()


def _beside(audio: Path, choice: Path | None) -> Path | None:
    """A bare format, such as `srt`, stands for a file that is named after the audio."""
    if choice and str(choice) in ("json", "srt", "vtt"):
        return audio.with_suffix(f".{choice}")
    return choice


def _identity(path: Path) -> object:
    """The same for two names of one file, be they links or spellings that differ in case."""
    if path.exists():
        stat = path.stat()
        return stat.st_dev, stat.st_ino
    return path.resolve()


def _check_outputs(items: list[Item]) -> None:
    recordings = {_identity(item.source) for item in items}
    written = set()
    for path in (path for item in items for path in item.outputs):
        if _identity(path) in recordings:
            raise UsageError(f"{path} is an input, and will not be overwritten.")
        if path.is_dir():
            raise UsageError(f"{path} is a folder, and a file name is needed.")
        if _identity(path) in written:
            raise UsageError(
                f"{path} would be written twice. For a file beside each WAV, "
                "give only the format: --subtitles srt, --tokens json."
            )
        written.add(_identity(path))
