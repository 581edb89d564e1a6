"""`hibiki doctor`: whether this machine can work, and what to fix if it cannot."""

from itertools import chain

import typer

from hibiki_cli.options import BaseOption, MaxRowsOption, ModelOption, QuantizationOption

COLORS = {"ok": "green", "skip": None, "warn": "yellow", "FAIL": "red"}


def doctor(
    model: ModelOption = None,
    base: BaseOption = None,
    quantization: QuantizationOption = None,
    max_rows: MaxRowsOption = None,
) -> None:
    """Check Redis, storage, the GPU, the model and memory, then translate a clip."""
    from hibiki_cli.commands.doctor.backends import check_backends
    from hibiki_cli.commands.doctor.machine import check_machine

    failed = False
    for finding in chain(check_backends(), check_machine(model, base, quantization, max_rows)):
        verdict = typer.style(f"{finding.verdict:4}", fg=COLORS[finding.verdict])
        typer.echo(f"{verdict}  {finding.subject:11}  {finding.detail}")
        if finding.fix:
            typer.echo(f"{'Fix':>17}  {finding.fix}")
        failed |= finding.verdict == "FAIL"
    if failed:
        raise typer.Exit(1)
