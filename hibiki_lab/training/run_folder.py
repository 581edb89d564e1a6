"""The folder of a training run: a model like any other, and what a resumed run needs."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

import mlx.core as mx

from hibiki_common.files import PARTIAL_NAMES
from hibiki_infer.checkpoint.model_folder import WEIGHTS_NAME, write_tensors
from hibiki_infer.checkpoint.tensor_files import Tensors
from hibiki_infer.errors import TrainingError

FORMAT_VERSION = 1


@dataclass
class RunRecord:
    """How far a run has got, and what it was started with."""

    # Everything that the weights depend on, by the name that a user knows it by.
    recipe: dict[str, Any]
    steps_done: int = 0
    best_step: int | None = None
    best_chrf: float | None = None
    format_version: int = FORMAT_VERSION


class RunFolder:
    """The places of a run's files, and the lock that keeps a second run out."""

    def __init__(self, path: Path) -> None:
        self.path, self.weights = path, path / WEIGHTS_NAME
        self.workspace = path / "training"
        self.codes = self.workspace / "codes"
        self.candidate = self.workspace / "candidate.safetensors"
        self._state, self._lock = self.workspace / "state.safetensors", self.workspace / "lock"

    @contextmanager
    def held(self) -> Iterator[None]:
        if self.path.exists() and not self._lock.exists() and any(self.path.iterdir()):
            raise TrainingError(f"{self.path} holds other files: name a new or empty folder")
        self.workspace.mkdir(parents=True, exist_ok=True)
        with self._lock.open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise TrainingError(f"Another run is training in {self.path}") from error
            for left_by_a_kill in self.path.rglob(PARTIAL_NAMES):
                left_by_a_kill.unlink()
            yield

    def resume(self, recipe: dict[str, Any]) -> tuple[RunRecord, Tensors]:
        """Read the last saved record and its lazy tensors, or else start a record at step 0."""
        if not self._state.exists():
            return RunRecord(recipe), {}
        loaded = mx.load(str(self._state), return_metadata=True)
        state, metadata = cast(tuple[Tensors, dict[str, str]], loaded)
        saved = json.loads(metadata["record"])
        if saved["format_version"] > FORMAT_VERSION:
            raise TrainingError(f"The run in {self.path} was made by a newer release")
        if changed := [name for name in recipe if recipe[name] != saved["recipe"].get(name)]:
            raise TrainingError(
                f"{self.path} holds a run that differs in its {', '.join(changed)}: "
                "repeat that run's command to resume it, or name a new folder"
            )
        return RunRecord(**saved), state

    def save(self, record: RunRecord, state: Tensors) -> None:
        """Save the record and the tensors in one file, so that they are always of one step."""
        write_tensors(self._state, state, {"record": json.dumps(asdict(record))})
