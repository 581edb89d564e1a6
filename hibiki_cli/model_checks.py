"""Checks that the commands which write or score a model share."""

from contextlib import closing
from importlib import import_module
from pathlib import Path

from hibiki_cli.errors import UsageError

# Past this, a CPU would take many minutes over the silence gate.
_MOST_PARAMETERS_ON_A_CPU = 200_000_000


def require_scoring() -> None:
    try:
        import_module("hibiki_infer.evaluation.scores")
    except ModuleNotFoundError as error:
        raise UsageError(
            f"Scoring needs {error.name}: install with pip install '.[eval]'"
        ) from error


def check_on_silence(folder: Path) -> None:
    from hibiki_infer import backend
    from hibiki_infer.checkpoint.inventory import count_parameters
    from hibiki_infer.engine.engine import Engine
    from hibiki_infer.errors import ModelTooLarge
    from hibiki_infer.evaluation.silence import silence_gate

    if backend.device() == "cpu" and count_parameters(folder) > _MOST_PARAMETERS_ON_A_CPU:
        print("Silence gate: not run, as a model of this size needs a GPU. `hibiki eval` runs it.")
        return
    try:
        with closing(Engine.load(folder, max_rows=1)) as engine:
            gate = silence_gate(engine)
    except ModelTooLarge as error:
        print(f"Silence gate: not run. {error}")
        return
    print(f"Silence gate: {gate}")
    if not gate.passed:
        raise UsageError(f"The model in {folder} makes noise out of silence: do not serve it")
