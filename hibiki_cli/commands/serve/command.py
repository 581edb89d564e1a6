"""`hibiki serve`: the whole service on one machine."""

from pathlib import Path
from typing import Annotated

import typer

from hibiki_cli.commands.api import HostOption, PortOption
from hibiki_cli.options import BaseOption, MaxRowsOption, ModelOption, QuantizationOption

DataDirOption = Annotated[
    Path,
    typer.Option(
        envvar="HIBIKI_DATA_DIR", file_okay=False, help="Where jobs and their audio are kept."
    ),
]


def serve(
    model: ModelOption = None,
    base: BaseOption = None,
    quantization: QuantizationOption = None,
    max_rows: MaxRowsOption = None,
    host: HostOption = "127.0.0.1",
    port: PortOption = 8000,
    data_dir: DataDirOption = Path("~/.hibiki"),
) -> None:
    """Run the API, a worker, a private Redis and folder storage, until Ctrl-C."""
    from hibiki_cli.commands.serve.supervisor import run_local_service

    flags = {"model": model, "base": base, "quantization": quantization, "max-rows": max_rows}
    worker_flags = [f"--{name}={value}" for name, value in flags.items() if value is not None]
    run_local_service(data_dir.expanduser().resolve(), host, port, worker_flags)
