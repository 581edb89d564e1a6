"""`hibiki live`: speak, and hear English while you talk."""

import os
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from hibiki_cli.batch.options import SeedOption, TemperatureOption
from hibiki_cli.errors import UsageError
from hibiki_cli.options import BaseOption, ModelOption, QuantizationOption


def live(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[IN]", help="A recording, or - for standard input. By default, the microphone."
        ),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A WAV file, or - for raw PCM16 at 24 kHz. By default, the speakers.",
        ),
    ] = None,
    mute: Annotated[bool, typer.Option("--mute", help="Show captions only.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace OUT.")] = False,
    raw: Annotated[
        int | None,
        typer.Option(metavar="RATE", min=1, help="IN has no header: it is mono PCM16 at RATE Hz."),
    ] = None,
    microphone: Annotated[
        str | None, typer.Option(metavar="NAME", help="Part of an input device's name.")
    ] = None,
    speakers: Annotated[
        str | None, typer.Option(metavar="NAME", help="Part of an output device's name.")
    ] = None,
    url: Annotated[
        str | None,
        typer.Option(
            envvar="HIBIKI_URL",
            help="Interpret through this API, not here. Its key, if any, goes in HIBIKI_API_KEY.",
        ),
    ] = None,
    model: ModelOption = None,
    quantization: QuantizationOption = None,
    base: BaseOption = None,
    greedy: Annotated[
        bool | None,
        typer.Option("--greedy", envvar="HIBIKI_GREEDY", help="Always take the likeliest token."),
    ] = None,
    seed: SeedOption = None,
    temperature: TemperatureOption = None,
) -> None:
    """Interpret speech as it is spoken, from the microphone to the speakers, with captions."""
    from hibiki_cli.commands.live.inputs import open_input
    from hibiki_cli.commands.live.interpreters import Interpreter, LocalInterpreter
    from hibiki_cli.commands.live.outputs import open_output
    from hibiki_cli.commands.live.run import interpret

    if source and output and _is_same_file(source, output):
        raise UsageError(f"{output} is the input: give the English another name.")
    plays = output is None and not mute
    with ExitStack() as stack:
        # Both are opened first, so that a mistake shows before a model has been loaded.
        speech = stack.enter_context(open_input(source, raw, microphone, in_real_time=plays))
        play = stack.enter_context(open_output(output, speakers, mute=mute, overwrite=overwrite))
        interpreter: Interpreter
        if url:
            from hibiki_cli.commands.live.remote import RemoteInterpreter

            interpreter = RemoteInterpreter(
                url, model=model, greedy=greedy, seed=seed, temperature=temperature
            )
        else:
            from hibiki_infer import Translator

            translator = stack.enter_context(
                Translator.from_pretrained(model, quantization=quantization, base=base)
            )
            interpreter = LocalInterpreter(
                translator.live(greedy=bool(greedy), seed=seed, temperature=temperature)
            )
        stack.enter_context(closing(interpreter))
        if source is None:
            hint = " Wear headphones, or the English may be heard again." if plays else ""
            print(f"Listening. Ctrl-C stops.{hint}", file=sys.stderr)
        interpret(speech, interpreter, play, captions=sys.stderr if output == "-" else sys.stdout)


def _is_same_file(source: str, output: str) -> bool:
    if output == "-" or not Path(output).exists():
        return False
    read = os.fstat(sys.stdin.fileno()) if source == "-" else Path(source).stat()
    return os.path.samestat(read, Path(output).stat())
