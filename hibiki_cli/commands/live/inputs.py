"""Where the speech of `hibiki live` comes from. Each source gives 24 kHz mono as it arrives."""

import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from io import FileIO
from pathlib import Path

from hibiki_cli.commands.live.sound_card import open_microphone
from hibiki_cli.errors import UsageError
from hibiki_infer.audio.limits import DEFAULT_LIMITS
from hibiki_infer.audio.source import Source, open_source
from hibiki_infer.frames import FRAME_SAMPLES, SAMPLE_RATE, Samples
from hibiki_infer.live.pipe import read_pipe


def open_input(
    source: str | None, raw_rate: int | None, microphone: str | None, *, in_real_time: bool
) -> AbstractContextManager[Iterator[Samples]]:
    """With `in_real_time`, a recording comes no faster than it was spoken."""
    if source is None:
        return open_microphone(microphone)
    # A pipe's writer does not wait for the model to load, so its clock starts now.
    began: float | None = time.monotonic()
    if source == "-":
        if sys.stdin.isatty():
            raise UsageError("Nothing is piped in. Leave out the - to use the microphone.")
        blocks = read_pipe(FileIO(sys.stdin.fileno(), closefd=False), raw_rate, _warn_of_damage)
    elif raw_rate or not Path(source).is_file():
        blocks = read_pipe(FileIO(source), raw_rate, _warn_of_damage)
    else:
        began = None
        blocks = _read_file(open_source(source, None, DEFAULT_LIMITS, channels="mix"))
    return nullcontext(_in_frames(blocks, in_real_time, began))


def _warn_of_damage() -> None:
    print("warning: Some of the input could not be decoded, and was skipped.", file=sys.stderr)


def _read_file(recording: Source) -> Iterator[Samples]:
    yield from (block[0] for block in recording.blocks)
    for warning in recording.warnings:
        print(f"warning: {warning.message}", file=sys.stderr)


def _in_frames(
    blocks: Iterator[Samples], in_real_time: bool, began: float | None
) -> Iterator[Samples]:
    due = began or time.monotonic()
    for block in blocks:
        for start in range(0, len(block), FRAME_SAMPLES):
            if in_real_time:
                time.sleep(max(due - time.monotonic(), 0))
            yield (frame := block[start : start + FRAME_SAMPLES])
            due += len(frame) / SAMPLE_RATE
