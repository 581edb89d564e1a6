"""Lays out `--help` as plain text in which nothing is cut short, with examples."""

import re
from collections import defaultdict
from inspect import getdoc
from typing import TYPE_CHECKING

import typer
from typer.core import TyperArgument, TyperCommand

from hibiki_cli.examples import EXAMPLES

if TYPE_CHECKING:
    from typer._click import Context, HelpFormatter


class PlainCommand(TyperCommand):
    """A command whose help names no Python types."""

    def collect_usage_pieces(self, ctx: "Context") -> list[str]:
        return [re.sub("[{}]", "", piece) for piece in super().collect_usage_pieces(ctx)]

    def format_options(self, ctx: "Context", formatter: "HelpFormatter") -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if not (record := parameter.get_help_record(ctx)):
                continue
            names, meaning = record
            if isinstance(parameter, TyperArgument):
                sections["Arguments"].append((names.split()[0], meaning))
            else:
                names = re.sub(r"<list\[(.*)\]>", r"<\1>", names).replace(" range>", ">")
                title = getattr(parameter, "rich_help_panel", None) or "Options"
                sections[title].append((names, meaning))
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)


def lay_out_help(app: typer.Typer, prefix: str = "") -> None:
    """Give each of the app's commands that layout, its examples and its whole summary."""
    for command in app.registered_commands:
        assert command.callback
        command.cls = PlainCommand
        command.short_help = (getdoc(command.callback) or "").partition("\n\n")[0]
        command.epilog = examples_of(prefix + (command.name or command.callback.__name__))
    for group in app.registered_groups:
        assert group.typer_instance
        group.short_help = group.typer_instance.info.help
        group.epilog = examples_of(f"{group.name}")
        lay_out_help(group.typer_instance, f"{group.name} ")


def examples_of(command: str) -> str | None:
    """The examples that run `command` or one of its subcommands, as the text that ends its help."""
    pattern = rf"hibiki (--env-file \S+ )?{command}( |$)"
    return as_epilog([line for line in EXAMPLES if re.search(pattern, line)])


def as_epilog(examples: list[str]) -> str | None:
    # A paragraph that starts with a backspace is not wrapped.
    return "\n  ".join(["\b\nExamples:", *examples]) if examples else None
