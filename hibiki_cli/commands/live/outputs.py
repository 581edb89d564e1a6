"""Where the English audio of `hibiki live` goes."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from pathlib import Path

import soundfile

from hibiki_cli.commands.live.sound_card import open_speakers
from hibiki_cli.errors import UsageError
from hibiki_infer.frames import SAMPLE_RATE

type Play = Callable[[bytes], None]


def open_output(
    output: str | None, speakers: str | None, *, mute: bool, overwrite: bool
) -> AbstractContextManager[Play]:
    """Gives a function that takes PCM16 at 24 kHz."""
    if output is None:
        return nullcontext(lambda _: None) if mute else open_speakers(speakers)
    if output == "-":
        if sys.stdout.isatty():
            raise UsageError("-o - writes raw audio: pipe it to a program, or name a WAV file.")
        return nullcontext(_write_out)
    return _open_wav(Path(output), overwrite)


def _write_out(audio: bytes) -> None:
    sys.stdout.buffer.write(audio)
    sys.stdout.buffer.flush()


@contextmanager
def _open_wav(path: Path, overwrite: bool) -> Iterator[Play]:
    """What was said cannot be had again, so the file is kept however the session ends."""
    if path.suffix.lower() != ".wav":
        raise UsageError(f"The English is saved as a WAV file, so name it .wav, not {path.name}.")
    if path.exists() and not overwrite:
        raise UsageError(f"{path} exists. Give --overwrite to replace it.")
    if not path.parent.is_dir():
        raise UsageError(f"There is no folder {path.parent}.")
    with ExitStack() as stack:
        # A session that never starts must not have emptied the file.
        @cache
        def wav() -> soundfile.SoundFile:
            file = stack.enter_context(path.open("wb"))
            return stack.enter_context(
                soundfile.SoundFile(file, "w", SAMPLE_RATE, 1, "PCM_16", format="WAV")
            )

        yield lambda audio: wav().buffer_write(audio, "int16")
