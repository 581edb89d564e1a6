"""Checks that the commands which write or score a model share."""

from contextlib import closing
from importlib import import_module
from pathlib import Path

from hibiki_cli.errors import UsageError


def require_scoring() -> None:
    try:
        import_module("hibiki_lab.evaluation.scores")
    except ModuleNotFoundError as error:
        raise UsageError(
            f"Scoring needs {error.name}: install with pip install '.[eval]'"
        ) from error


def check_on_silence(folder: Path) -> None:
    """Run the silence gate on a model that was just written, if this machine can."""
    from hibiki_infer.checkpoint.advice import is_too_slow_here
    from hibiki_infer.checkpoint.config_file import model_config, read_settings
    from hibiki_infer.engine.engine import Engine
    from hibiki_infer.errors import ModelTooLarge
    from hibiki_lab.evaluation.silence import silence_gate

    if is_too_slow_here(model_config(read_settings(folder / "config.json"))):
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
