"""Runs the real worker on an engine that a test can slow down or break: `launcher.py KIND GATE`.

The `scripted` engine answers "1 2 3" at once, unless the job's temperature is a signal. The
`clock` engine takes time. The others are the real engine on the digits model, with one fault
each.
"""

import json
import os
import resource
import signal
import sys
from functools import partial
from pathlib import Path
from threading import Event
from types import SimpleNamespace

from hibiki_infer.translator import Translator
from hibiki_worker.main import run
from hibiki_worker.settings import WorkerSettings
from tests.faults.clock import ClockEngine
from tests.library.stand_in import ScriptedEngine, recite

TEXT = "1 2 3"
# Temperatures. A held job waits until the file GATE exists.
HELD = 0.11
KILLS_WORKER = 0.22
RAISES = 0.33
# SIGUSR1 fills the worker's disk, as far as the worker can tell, and SIGUSR2 empties it.
FULL_DISK_BYTES = 20_000


def scripted(on_step):
    gate = SimpleNamespace(is_set=Path(sys.argv[2]).exists)

    def script(request):
        if request.sampling.temperature == KILLS_WORKER:
            os.kill(os.getpid(), signal.SIGKILL)
        reply = recite([1, 2, 3])
        reply.gate = gate if request.sampling.temperature == HELD else None
        return reply

    class Scripted(Translator):
        def translate(self, recording, **options):
            if options["temperature"] == RAISES:
                raise ZeroDivisionError
            return super().translate(recording, **options)

    return Scripted(ScriptedEngine(script, max_rows=64))


def clock(on_step):
    """The variable CLOCK holds the engine's arguments, as JSON."""
    return Translator(ClockEngine(gate=Path(sys.argv[2]), **json.loads(os.environ["CLOCK"])))


def digits_with(fault, on_step):
    return Translator.from_pretrained("digits", on_step=lambda rows, _: fault(rows))


def hang(rows):
    Event().wait()


def die(rows):
    raise RuntimeError("The GPU fell off the bus")


def run_out_of_memory(rows):
    if rows > 2:
        raise MemoryError


def nan_weights(on_step):
    from hibiki_infer.checkpoint.loader import load_model
    from hibiki_infer.engine.engine import Engine

    def load():
        model = load_model("digits", None, None)
        model.language_model.temporal.out_norm.alpha *= float("nan")
        return model

    return Translator(Engine(load))


def limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


ENGINES = {
    "scripted": scripted,
    "clock": clock,
    "hanging": partial(digits_with, hang),
    "dying": partial(digits_with, die),
    "short_of_memory": partial(digits_with, run_out_of_memory),
    "nan_weights": nan_weights,
}

if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, lambda *_: limit_files(FULL_DISK_BYTES))
    signal.signal(signal.SIGUSR2, lambda *_: limit_files(resource.RLIM_INFINITY))
    run(WorkerSettings(), ENGINES[sys.argv[1]])
