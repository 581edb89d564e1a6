"""Text on its way to the user's terminal."""

import sys
from collections.abc import Iterable, Mapping, Sequence

_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60))
# A narrow terminal may wrap a line, but no name is cut short.
_TABLE_WIDTH = 1_000


def printable(text: str) -> str:
    """Replace control characters, so that a file's name cannot send the terminal commands."""
    return "".join(character if character.isprintable() else "?" for character in text)


def say(message: str) -> None:
    """Tell the user something that is no part of the command's output."""
    print(printable(message), file=sys.stderr)


def time_span(seconds: float) -> str:
    for unit, size in _UNITS:
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s"


def print_table(
    titles: Sequence[str], rows: Iterable[Sequence[str]], styles: Mapping[str, str] | None = None
) -> None:
    """Print columns of plain text. `styles` colours each cell whose whole text it names."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*titles, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell), (styles or {}).get(cell, "")) for cell in row))
    Console(width=_TABLE_WIDTH).print(table)
