"""The `hibiki` command. Its commands import what is slow only once they run."""

import os
import sys

import typer
from pydantic_core import ValidationError

from hibiki_cli.api import api
from hibiki_cli.bench import bench
from hibiki_cli.convert import convert
from hibiki_cli.doctor import doctor
from hibiki_cli.env_file import EnvFileOption
from hibiki_cli.errors import UsageError
from hibiki_cli.evaluate import evaluate
from hibiki_cli.serve import serve
from hibiki_cli.service import service
from hibiki_cli.status import status
from hibiki_cli.submit import submit
from hibiki_cli.train import distill, finetune
from hibiki_cli.translate import translate
from hibiki_cli.worker import worker
from hibiki_infer.errors import HibikiError
from hibiki_jobs.errors import JobsError

INTERRUPTED = 130

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (translate, serve, api, worker, submit, status, doctor, bench, convert):
    app.command()(command)
app.command("eval")(evaluate)
app.command()(finetune)
app.command()(distill)
app.add_typer(service, name="service")


@app.callback()
def _root(env_file: EnvFileOption = None) -> None:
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
    """Without the values, which may be secrets."""
    return "; ".join(
        "".join(f"HIBIKI_{str(name).upper().removeprefix('HIBIKI_')}: " for name in each["loc"][:1])
        + each["msg"].removeprefix("Value error, ")
        for each in error.errors()
    )
