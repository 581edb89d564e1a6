"""Runs recordings side by side, with progress bars, and tells the user how each one went."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Protocol

import typer
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as ProgressBars

from hibiki_cli.batch.plan import STDOUT, Item
from hibiki_cli.terminal import printable
from hibiki_common.files import replacing
from hibiki_infer.errors import InputError, TranslationError

# Called with a recording's stage, and the fraction of that stage that is done.
type ShowProgress = Callable[[str, float], None]

# The stage by which the bar for the whole batch moves.
TRANSLATING = "translating"
_MOST_BARS = 16
_SECONDS_TO_STOP = 10


class ItemFailed(Exception):
    """One recording's trouble, after which the others go on."""


_ITEM_ERRORS = (ItemFailed, InputError, TranslationError, OSError)


@dataclass(frozen=True)
class ItemResult:
    """What to say of a recording that succeeded: a line on stdout, and the rest on stderr."""

    stdout: str | None = None
    warnings: Iterable[str] = ()
    details: str | None = None


class Processor(Protocol):
    """Translates one recording and writes its outputs. It is called from several threads."""

    def process(self, item: Item, show: ShowProgress) -> ItemResult: ...

    def stop(self) -> None:
        """Make the calls that are under way end soon, and leave no work running."""


class BatchRunner:
    def __init__(self, items: list[Item], weigh: Callable[[Item], float]) -> None:
        """Check every item now, before slow work starts, and exit if none can be run.

        `weigh` gives a recording's share of the work, and raises for one that is unfit.
        """
        self._failed = False
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._weights: dict[Item, float] = {}
        for item in items:
            if item.finished:
                self.say(f"skipped: {item.source}: already translated to {_listed(item.kept)}")
                continue
            try:
                weight = weigh(item)
                for path in item.outputs.values():
                    _make_room_for(path)
                self._weights[item] = weight
            except _ITEM_ERRORS as error:
                self._fail(item, error)
        if skipped := sum(item.finished for item in items):
            self.say(f"Skipped {skipped} of {len(items)}. Add --overwrite to translate them again.")
        if not self._weights:
            raise typer.Exit(int(self._failed))
        self._bars = ProgressBars(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.fields[stage]}"),
            console=self._console,
            transient=True,
            redirect_stdout=Console().is_terminal,
            disable=not self._console.is_terminal,
        )
        self._overall = self._bars.add_task(
            "All", total=sum(self._weights.values()), stage="", visible=len(self._weights) > 1
        )

    def run(self, processor: Processor, at_once: int) -> None:
        """Process the items and print their lines in order. Exits with 1 if any failed."""
        pool = ThreadPoolExecutor(at_once)
        futures = []
        with self._bars:
            try:
                for item in self._weights:
                    futures.append(pool.submit(self._process, processor, item))
                for future in futures:
                    if (line := future.result()) is not None:
                        print(line, flush=True)
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                processor.stop()
                # They remove their half-written files as they end.
                wait([future for future in futures if future.running()], _SECONDS_TO_STOP)
                raise
        pool.shutdown()
        if self._failed:
            raise typer.Exit(1)

    def say(self, message: str) -> None:
        self._console.print(printable(message), soft_wrap=True)

    def _process(self, processor: Processor, item: Item) -> str | None:
        has_room = len(self._bars.task_ids) <= _MOST_BARS
        bar = self._bars.add_task(printable(item.source.name), total=1, stage="", visible=has_room)
        counted = 0.0

        def show(stage: str, fraction: float) -> None:
            nonlocal counted
            self._bars.update(bar, completed=fraction, stage=stage)
            if stage == TRANSLATING:
                self._bars.advance(self._overall, (fraction - counted) * self._weights[item])
                counted = fraction

        try:
            result = processor.process(item, show)
        except _ITEM_ERRORS as error:
            self._fail(item, error)
            return None
        finally:
            show(TRANSLATING, 1)
            self._bars.remove_task(bar)
        if item.outputs:
            self.say(f"{item.source} -> {_listed(item.outputs.values())}")
        if item.kept:
            self.say(
                f"warning: {item.source}: kept {_listed(item.kept)}, which may not match this "
                "translation. Add --overwrite to replace what is there."
            )
        for warning in result.warnings:
            self.say(f"warning: {item.source}: {warning}")
        if result.details:
            self.say(f"  {result.details}")
        # One line for each recording, though a transcript has one for each speaker's turn.
        return result.stdout and result.stdout.replace("\n", " ")

    def _fail(self, item: Item, error: Exception) -> None:
        self._failed = True
        cause = str(error)
        if isinstance(error, OSError) and error.strerror:
            elsewhere = error.filename and Path(error.filename) != item.source
            cause = f"{error.strerror}: {error.filename}" if elsewhere else error.strerror
        self.say(f"error: {item.source}: {cause}")


@contextmanager
def open_output(path: Path) -> Iterator[BinaryIO]:
    """Opens standard output, or a file that appears only once it is whole."""
    if path is STDOUT:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with replacing(path) as file:
            yield file


def _listed(paths: Iterable[Path]) -> str:
    return ", ".join("standard output" if path is STDOUT else str(path) for path in paths)


def _make_room_for(output: Path) -> None:
    if output is STDOUT:
        return
    output.parent.mkdir(parents=True, exist_ok=True)
    if not output.exists() and not os.access(output.parent, os.W_OK):
        raise PermissionError(f"Cannot write to {output.parent}")
