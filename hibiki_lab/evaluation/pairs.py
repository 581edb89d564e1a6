"""Reads a JSON Lines file of recordings and their English texts."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hibiki_infer.audio.limits import DEFAULT_LIMITS
from hibiki_infer.audio.reader import probe
from hibiki_infer.errors import DatasetError, InputError

MOST_PROBLEMS_SHOWN = 10


@dataclass(frozen=True)
class Pair:
    """A recording and its reference English."""

    line: int
    source: Path
    text: str


@dataclass(frozen=True)
class Line:
    """One row of the file, whose paths are relative to `folder`."""

    number: int
    folder: Path
    fields: dict[str, Any]

    def string(self, field: str) -> str:
        value = self.fields.get(field)
        if not (isinstance(value, str) and value.strip()):
            raise ValueError(f'"{field}" is missing, empty or not a string')
        return value

    def recording(self, field: str) -> Path:
        path = self.folder / self.string(field)
        with blaming(self.string(field)):
            probe(path, DEFAULT_LIMITS)
        return path

    def pair(self) -> Pair:
        return Pair(self.number, text=self.string("text"), source=self.recording("source"))


def read_pairs(path: Path) -> list[Pair]:
    return read_rows(path, Line.pair)


def read_rows[Made](path: Path, parse: Callable[[Line], Made]) -> list[Made]:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise DatasetError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    filled = [number for number, line in enumerate(lines, 1) if line.strip()]
    if not filled:
        raise DatasetError(f"{path} has no rows")
    return check_every(
        ((f"line {number}", number) for number in filled),
        lambda number: parse(Line(number, path.parent, _fields(lines[number - 1]))),
        of=path,
    )


def check_every[Given, Made](
    labelled: Iterable[tuple[str, Given]],
    make: Callable[[Given], Made],
    of: Path,
    kind: str = "row",
) -> list[Made]:
    """Call `make` on each, then raise once for all its `ValueError`s, so no run ends halfway."""
    made, problems = [], []
    for label, each in labelled:
        try:
            made.append(make(each))
        except ValueError as error:
            problems.append(f"{label}: {error}")
    if problems:
        shown = "; ".join(problems[:MOST_PROBLEMS_SHOWN])
        raise DatasetError(f"{of} has {len(problems)} bad {kind}(s): {shown}")
    return made


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn a recording that cannot be read into a `ValueError`, which is a fault of its row."""
    try:
        yield
    except (InputError, OSError) as error:
        raise ValueError(f"{name!r}: {getattr(error, 'strerror', error)}") from error


def _fields(line: str) -> dict[str, Any]:
    try:
        fields = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"not one JSON object ({error.msg}, column {error.colno})") from error
    if not isinstance(fields, dict):
        raise ValueError("not one JSON object")
    return fields
