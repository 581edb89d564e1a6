"""`hibiki service`: a worker that launchd starts at boot and keeps running."""

import getpass
import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from hibiki_cli.commands.daemon import launchd
from hibiki_cli.errors import UsageError
from hibiki_cli.options import BaseOption, MaxRowsOption, ModelOption, QuantizationOption

daemon = typer.Typer(help="Run a worker on this Mac under launchd.", no_args_is_help=True)

UserOption = Annotated[
    str | None, typer.Option(help="The account to run as, never root. By default, yours.")
]


@daemon.command()
def install(
    model: ModelOption = None,
    base: BaseOption = None,
    quantization: QuantizationOption = None,
    max_rows: MaxRowsOption = None,
    user: UserOption = None,
    check: Annotated[
        bool, typer.Option(help="Run `hibiki doctor` first, and change nothing if it fails.")
    ] = True,
    print_only: Annotated[
        bool, typer.Option("--print", help="Show the plist, on any system, and install nothing.")
    ] = False,
) -> None:
    """Install or replace the worker, with the settings now in force. It calls sudo itself.

    Usually: hibiki --env-file worker.env service install
    """
    from hibiki_worker.settings import WorkerSettings

    user = user or os.environ.get("SUDO_USER") or getpass.getuser()
    if print_only:
        # The plist depends on no secret, so none need be set.
        drain_seconds = WorkerSettings(storage_url="file:///").drain_seconds
        print(launchd.plist("YOUR_USER" if user == "root" else user, drain_seconds), end="")
        return

    launchd.require_launchd()
    if user == "root":
        raise UsageError("The worker must not run as root. Name an account with --user.")
    if not os.environ.get("HIBIKI_REDIS_URL"):
        raise UsageError(
            "HIBIKI_REDIS_URL is not set: hibiki --env-file worker.env service install"
        )
    drain_seconds = WorkerSettings().drain_seconds
    flags = {
        "HIBIKI_MODEL_ID": _absolute(model),
        "HIBIKI_BASE_MODEL": _absolute(base),
        "HIBIKI_QUANTIZATION": quantization,
        "HIBIKI_MAX_ROWS": max_rows,
    }
    variables = _worker_variables() | {name: str(value) for name, value in flags.items() if value}
    if check and subprocess.call([*launchd.HIBIKI, "doctor"], env=os.environ | variables):
        raise UsageError("Nothing was installed. Fix what failed, or pass --no-check.")
    launchd.install(user, variables, drain_seconds)
    print(f"Installed. The worker runs as {user}, and logs to {launchd.LOGS}.")


@daemon.command()
def uninstall() -> None:
    """Let the worker finish or hand back its jobs, then remove it and its secrets."""
    launchd.require_launchd()
    launchd.uninstall()
    print(f"Uninstalled. The logs in {launchd.LOGS} and the model are kept.")


@daemon.command()
def status() -> None:
    """Show whether the worker is running. Exits with 1 if it is not."""
    launchd.require_launchd()
    facts = launchd.describe()
    if facts is None:
        sys.exit("The worker is not installed, or not loaded: run `hibiki service install`.")
    for name, value in (facts | {"settings": launchd.SETTINGS, "logs": launchd.LOGS}).items():
        print(f"{name}: {value}")
    if facts.get("state") != "running":
        raise typer.Exit(1)


def _worker_variables() -> dict[str, str]:
    """What a worker reads from this environment. The API's keys stay behind."""
    from hibiki_worker.settings import WorkerSettings

    own = {f"HIBIKI_{name.upper()}" for name in WorkerSettings.model_fields}
    return {
        name: value
        for name, value in os.environ.items()
        if value and (name in own or name.startswith(("AWS_", "HF_", "MLX_")))
    }


def _absolute(model: str | None) -> str | None:
    """Make a local model's path absolute, since the daemon starts in another folder."""
    return str(Path(model).absolute()) if model and Path(model).exists() else model
