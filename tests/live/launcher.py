"""Runs the real worker on the echoing engine."""

from hibiki_infer.translator import Translator
from hibiki_worker.main import run
from hibiki_worker.settings import WorkerSettings
from tests.live.stand_in import EchoEngine

if __name__ == "__main__":
    run(WorkerSettings(), lambda _: Translator(EchoEngine(remembers=False)))
