"""The recordings that a command line names: files, folders of them, URLs and standard input."""

import mimetypes
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from hibiki_cli.errors import UsageError
from hibiki_cli.terminal import printable
from hibiki_common.formats import format_named
from hibiki_common.urls import file_name_in, is_url, without_secrets

# Their media types say audio or video, but they only name other files.
_PLAYLISTS = {".asx", ".m3u", ".m3u8", ".m4u", ".mxu", ".pls", ".ram", ".wax", ".wmx", ".wvx"}
_MOST_NAMED = 10


@dataclass(frozen=True)
class UrlInput:
    """A recording to download. As text, it has no query, which may be a signature."""

    url: str = field(repr=False)

    @property
    def name(self) -> str:
        # Another machine chose it, and it will be part of a path here.
        name = "".join(c if c.isprintable() else "_" for c in file_name_in(self.url) or "")
        return name.lstrip(".")[-60:] or "recording"

    def __str__(self) -> str:
        return without_secrets(self.url)


@dataclass(frozen=True)
class PipedInput:
    name = "standard input"

    def __str__(self) -> str:
        return self.name


type CommandInput = Path | UrlInput | PipedInput


def parse_input(text: str) -> CommandInput:
    if not text:  # an unset variable, which pathlib would read as the whole current folder
        raise UsageError("One of the inputs is an empty string.")
    if text == "-":
        return PipedInput()
    if not is_url(text):
        return Path(text)
    try:
        without_secrets(text)
    except ValueError:
        raise UsageError("One of the inputs is not a valid URL.") from None
    return UrlInput(text)


def recordings_in(path: Path) -> Iterator[tuple[Path, Path]]:
    """Each recording, with its path below the folder that it was found in."""
    if not path.is_dir():
        yield path, Path(path.name)
        return
    others = []
    for file in sorted(path.rglob("*")):
        below = file.relative_to(path)
        hidden = any(part.startswith(".") for part in below.parts)
        if not file.is_file() or hidden or _is_result(file):
            continue
        if _is_media(file):
            yield file, below
        elif not file.stem.endswith(".en"):
            others.append(str(below))
    if others:
        more = f" and {len(others) - _MOST_NAMED} more" if len(others) > _MOST_NAMED else ""
        names = ", ".join(others[:_MOST_NAMED]) + more
        print(printable(f"Passed over in {path}, as not audio or video: {names}"), file=sys.stderr)


def _is_result(file: Path) -> bool:
    return file.stem.endswith(".en") and format_named(file.name) is not None


def _is_media(file: Path) -> bool:
    """Tell media by name or content, so that notes are skipped but a broken .mp3 is reported."""
    from hibiki_infer.audio.limits import Limits
    from hibiki_infer.audio.reader import probe
    from hibiki_infer.errors import InputError, NoAudio, NotAudio

    if file.suffix.lower() in _PLAYLISTS:
        return False
    if (mimetypes.guess_type(file)[0] or "").startswith(("audio/", "video/")):
        return True
    try:
        probe(file, Limits(max_bytes=sys.maxsize))
    except (InputError, OSError) as error:
        return not isinstance(error, NoAudio | NotAudio)
    return True
