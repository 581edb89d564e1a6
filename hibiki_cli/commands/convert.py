"""`hibiki convert`: any model, as a self-contained folder at the precision wanted."""

import signal
from pathlib import Path
from typing import Annotated, Literal

import typer

from hibiki_cli.errors import UsageError
from hibiki_cli.model_checks import check_on_silence
from hibiki_cli.options import BaseOption, LanguagesOption, language_codes


def convert(
    model: Annotated[str, typer.Argument(help="A hub id, a folder, a weights file, or 'digits'.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new or empty folder.")],
    quantization: Annotated[
        Literal["4bit", "6bit", "8bit", "none"], typer.Option(help="'none' keeps 16 bits.")
    ] = "4bit",
    group_size: Annotated[
        Literal["32", "64"] | None,
        typer.Option(help="Weights that share a scale. By default 64, or 32 for 4-bit moshi-mlx."),
    ] = None,
    layout: Annotated[
        Literal["kyutai", "moshi-mlx"], typer.Option(help="moshi-mlx is what moshi-swift reads.")
    ] = "kyutai",
    base: BaseOption = None,
    languages: LanguagesOption = None,
    max_piece_seconds: Annotated[
        float | None, typer.Option(min=5, max=120, help="The longest speech it was trained on.")
    ] = None,
    text_temperature: Annotated[
        float | None, typer.Option(min=0, max=2, help="Its default temperature for text.")
    ] = None,
) -> None:
    """Write a model as a folder that needs nothing else, then check it on silence."""
    from hibiki_infer.checkpoint.conversion import convert_model
    from hibiki_infer.checkpoint.loader import BITS
    from hibiki_infer.checkpoint.model_folder import Traits
    from hibiki_infer.checkpoint.stored_weights import Quantization

    if quantization == "none" and group_size:
        raise UsageError("--group-size goes with a quantization, not with 'none'")
    usual_group = 32 if (layout, quantization) == ("moshi-mlx", "4bit") else 64
    wanted = None
    if quantization != "none":
        wanted = Quantization(BITS[quantization], int(group_size or usual_group))
    # A folder is replaced whole, so "." would no longer name it afterwards.
    output = output.resolve()
    # So that a half-written folder is removed, as it is on Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    traits = Traits(language_codes(languages), max_piece_seconds, text_temperature)
    convert_model(model, output, wanted, layout=layout, base=base, traits=traits)
    size = sum(path.stat().st_size for path in output.iterdir())
    print(f"Wrote {output} ({size / 1e9:.2f} GB)", flush=True)
    check_on_silence(output)
