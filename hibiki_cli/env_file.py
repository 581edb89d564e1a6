"""`hibiki --env-file FILE`: settings from a file, so that secrets stay out of command lines."""

import os
from pathlib import Path
from typing import Annotated

import typer

from hibiki_cli.errors import UsageError

# The API reads these from the file itself, so that they can change while it runs.
_KEY_VARIABLES = ("HIBIKI_API_KEYS", "HIBIKI_OPERATOR_KEYS")


def _load(path: Path | None) -> None:
    if path is None:
        return
    from dotenv import dotenv_values

    try:
        variables = dotenv_values(path, interpolate=False, encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text: save it as UTF-8.") from None
    # A pipe cannot be read a second time.
    rereadable = path.is_file()
    os.environ["HIBIKI_ENV_FILE"] = str(path.absolute()) if rereadable else ""
    for name, value in variables.items():
        if value is not None and not (rereadable and name in _KEY_VARIABLES):
            os.environ.setdefault(name, value)


EnvFileOption = Annotated[
    Path | None,
    typer.Option(
        "--env-file",
        envvar="HIBIKI_ENV_FILE",
        exists=True,
        dir_okay=False,
        callback=_load,
        help="Read NAME=value settings from this file. Variables that are already set win.",
    ),
]
