"""The `hibiki` command. Its commands import what is slow only once they run."""

import os
import sys
from typing import Annotated

import typer
from pydantic_core import ValidationError

from hibiki_cli.commands.api import api
from hibiki_cli.commands.bench import bench
from hibiki_cli.commands.convert import convert
from hibiki_cli.commands.daemon.command import daemon
from hibiki_cli.commands.doctor.command import doctor
from hibiki_cli.commands.drain import drain, resume
from hibiki_cli.commands.evaluate import evaluate
from hibiki_cli.commands.jobs.command import jobs
from hibiki_cli.commands.live.command import live
from hibiki_cli.commands.serve.command import serve
from hibiki_cli.commands.status.command import status
from hibiki_cli.commands.submit.command import submit
from hibiki_cli.commands.train.command import distill, finetune
from hibiki_cli.commands.translate.command import translate
from hibiki_cli.commands.worker import worker
from hibiki_cli.env_file import EnvFileOption
from hibiki_cli.errors import UsageError
from hibiki_cli.examples import FIRST_STEPS
from hibiki_cli.help import as_epilog, lay_out_help
from hibiki_infer.errors import HibikiError
from hibiki_jobs.errors import JobsError

INTERRUPTED = 130

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    epilog=as_epilog(FIRST_STEPS),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (translate, live, serve, api, worker, submit, status, doctor, bench, convert):
    app.command()(command)
app.add_typer(jobs, name="jobs")
app.command()(drain)
app.command()(resume)
app.command("eval")(evaluate)
app.command()(finetune)
app.command()(distill)
app.add_typer(daemon, name="service")
lay_out_help(app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"hibiki {version('hibiki-mlx')}")
        raise typer.Exit


@app.callback()
def _root(
    env_file: EnvFileOption = None,
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """Translate French, Spanish, Portuguese or German speech into English speech and text."""


def main() -> None:
    try:
        app()
    except SystemExit as exit_:
        if exit_.code != INTERRUPTED:
            raise
        # Everything is cleaned up, but a model may still be loading and cannot be stopped.
        sys.stdout.flush()
        os._exit(INTERRUPTED)
    except ValidationError as error:
        sys.exit(f"error: bad setting: {_problems(error)}")
    except (UsageError, HibikiError, JobsError, OSError) as error:
        sys.exit(f"error: {error}")


def _problems(error: ValidationError) -> str:
    """Name each bad setting and its fault, but not its value, which may be a secret."""
    return "; ".join(
        "".join(f"HIBIKI_{str(name).upper().removeprefix('HIBIKI_')}: " for name in each["loc"][:1])
        + each["msg"].removeprefix("Value error, ")
        for each in error.errors()
    )
