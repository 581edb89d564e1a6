"""Runs one session of `hibiki live`: a thread sends the speech, and this one shows the English."""

import signal
import sys
from collections.abc import Iterator
from threading import Event, Lock, Thread
from typing import TextIO

from hibiki_cli.commands.live.interpreters import Interpreter
from hibiki_cli.commands.live.outputs import Play
from hibiki_cli.terminal import printable
from hibiki_infer.frames import Samples


class Captions:
    """Writes words as they come, a sentence to a line."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._line_is_open = False

    def add(self, text: str) -> None:
        if text := printable(text if self._line_is_open else text.lstrip()):
            print(text, end="", file=self._file, flush=True)
            self._line_is_open = True
            if text.endswith((".", "?", "!")):
                self.end_line()

    def end_line(self) -> None:
        if self._line_is_open:
            print(file=self._file, flush=True)
            self._line_is_open = False


class SpeechSender:
    """Sends the speech until it ends, fails or is stopped, and then finishes the session."""

    def __init__(self, speech: Iterator[Samples], interpreter: Interpreter) -> None:
        self.failure: Exception | None = None
        self._speech, self._interpreter = speech, interpreter
        self._sending = Lock()
        self._stopped = Event()
        # A daemon, because a read from a pipe cannot be interrupted.
        Thread(target=self._send_all, name="speech", daemon=True).start()

    def stop(self) -> None:
        with self._sending:
            if not self._stopped.is_set():
                self._stopped.set()
                self._interpreter.finish()

    def _send_all(self) -> None:
        try:
            for samples in self._speech:
                with self._sending:
                    if self._stopped.is_set():
                        return
                    self._interpreter.send(samples)
        except Exception as error:
            self.failure = error
        self.stop()


def interpret(
    speech: Iterator[Samples], interpreter: Interpreter, play: Play, captions: TextIO
) -> None:
    """The first Ctrl-C ends the speech and lets the English finish. A second one stops at once."""
    lines, sender = Captions(captions), SpeechSender(speech, interpreter)

    def on_interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        Thread(target=sender.stop, daemon=True).start()

    earlier_handler = signal.signal(signal.SIGINT, on_interrupt)
    try:
        for part in interpreter:
            play(part.audio)
            lines.add(part.text)
            for warning in part.warnings:
                lines.end_line()
                print(f"warning: {printable(warning)}", file=sys.stderr)
    finally:
        signal.signal(signal.SIGINT, earlier_handler)
        lines.end_line()
    if sender.failure:
        raise sender.failure
