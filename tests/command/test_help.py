"""`hibiki --help` and `--version`."""

import re
import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest
import typer
from typer.testing import CliRunner

from hibiki_cli.examples import EXAMPLES
from hibiki_cli.main import app


def commands_in(command, path=()):
    yield path, command
    for name, each in getattr(command, "commands", {}).items():
        yield from commands_in(each, (*path, name))


COMMANDS = dict(commands_in(typer.main.get_command(app)))


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_help_has_examples_and_whole_names_and_no_python_types(path):
    shown = CliRunner().invoke(app, [*path, "--help"], terminal_width=78).output
    assert "Examples:" in shown, "add one to hibiki_cli/examples.py"
    assert not re.search(r"…|[a-z,]\.\.\.$|list\[|Path|range>", shown, re.MULTILINE)
    for parameter in COMMANDS[path].params:
        assert (parameter.envvar or "") in shown


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_example_uses_only_flags_that_exist(example):
    words = shlex.split(example)
    words = words[words.index("hibiki") + 1 :]
    named = [command for path, command in COMMANDS.items() if set(path) <= set(words)]
    known = {flag for each in named for p in each.params for flag in (*p.opts, *p.secondary_opts)}
    assert len(named) > 1
    assert {word for word in words if re.match(r"--?\w", word)} <= known


def test_the_version_is_shown_without_loading_anything_slow():
    command = [sys.executable, "-X", "importtime", "-m", "hibiki_cli", "--version"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert run.stdout == f"hibiki {version('hibiki-mlx')}\n"
    assert not re.findall(r"\| +(numpy|mlx|av|fastapi|httpx2|redis)$", run.stderr, re.MULTILINE)
