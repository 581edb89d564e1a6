"""Options that several commands share."""

from typing import Annotated, Literal

import typer

from hibiki_cli.errors import UsageError
from hibiki_common.languages import parse_languages

ModelOption = Annotated[
    str | None,
    typer.Option(
        "--model",
        envvar="HIBIKI_MODEL_ID",
        help="A hub id (@revision allowed), a folder, a weights file, or 'digits'. "
        "By default, Hibiki-Zero 3B at 4 bits.",
    ),
]
BaseOption = Annotated[
    str | None,
    typer.Option(
        "--base",
        envvar="HIBIKI_BASE_MODEL",
        help="The model that gives a bare weights file its config, codec and tokenizer.",
    ),
]
QuantizationOption = Annotated[
    Literal["4bit", "6bit", "8bit"] | None,
    typer.Option("--quantization", envvar="HIBIKI_QUANTIZATION", help="The weights' precision."),
]
MaxRowsOption = Annotated[
    int | None,
    typer.Option(
        "--max-rows",
        envvar="HIBIKI_MAX_ROWS",
        min=1,
        help="The most pieces to translate at once, memory allowing. See `hibiki bench`.",
    ),
]
LanguagesOption = Annotated[
    str | None,
    typer.Option("--languages", help="The source languages, such as 'vi,fr', if not the model's."),
]


def language_codes(languages: str | None) -> tuple[str, ...] | None:
    try:
        return parse_languages(languages) if languages else None
    except ValueError:
        raise UsageError(f"--languages takes codes such as it,pt, not {languages!r}") from None
