"""A training run from any step to its last: it trains, validates, and saves as it goes."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np

from hibiki_infer.backend import is_out_of_memory
from hibiki_infer.checkpoint.model_folder import write_tensors
from hibiki_infer.checkpoint.tensor_files import Tensors
from hibiki_infer.errors import ModelTooLarge
from hibiki_infer.frames import Tokens
from hibiki_lab.training.progress import Reporter, StageProgress
from hibiki_lab.training.run_folder import RunFolder
from hibiki_lab.training.trainer import Schedule, Trainer

Draw = Callable[[np.random.Generator], Tokens]
"""Gives one row's example, which may differ from one time to the next."""

SECONDS_BETWEEN_SAVES = 30
# The 3B's state is 37 GB, so a slow disk saves less often.
TRAINING_SECONDS_PER_SAVING_SECOND = 20


@dataclass(frozen=True)
class Validation:
    """How to score a candidate model, and after how many steps."""

    # From a weights file to its chrF.
    score: Callable[[Path], float]
    every: int


class Run:
    """A run that takes up what its folder holds, which must be of the same recipe and schedule."""

    def __init__(
        self, folder: RunFolder, recipe: dict[str, Any], schedule: Schedule, report: Reporter
    ) -> None:
        self.folder, self.schedule, self.report = folder, schedule, report
        self.record, self._saved = folder.resume(asdict(schedule) | recipe)

    @property
    def is_finished(self) -> bool:
        return self.record.steps_done == self.schedule.steps

    def train(
        self,
        trainer: Trainer,
        rows: Sequence[Draw],
        dtype: mx.Dtype,
        *,
        frozen: Tensors | None = None,
        validation: Validation | None = None,
    ) -> None:
        """Train to the last step, and write the `frozen` and trained tensors as `dtype`."""

        def write_model(path: Path) -> None:
            tensors = (frozen or {}) | trainer.parameters
            write_tensors(path, {name: tensor.astype(dtype) for name, tensor in tensors.items()})

        passes = self.schedule.steps * self.schedule.batch_size / len(rows)
        self.report(f"{len(rows)} examples, which the run goes through {passes:.1f} times")
        if self._saved:
            trainer.restore(self._saved, self.record.steps_done)
            self._saved = {}
            self.report(f"Resuming after step {trainer.steps_done}")
        total, next_save = self.schedule.steps, time.monotonic() + SECONDS_BETWEEN_SAVES
        while trainer.steps_done < total:
            loss = self._step(trainer, rows)
            self.record.steps_done = done = trainer.steps_done
            self.report(StageProgress("Training", done, total, loss))
            if validation and (done % validation.every == 0 or done == total):
                write_model(self.folder.candidate)
                self._keep_if_best(validation.score(self.folder.candidate))
            if done < total and (started := time.monotonic()) >= next_save:
                self.folder.save(self.record, trainer.state())
                spell = (time.monotonic() - started) * TRAINING_SECONDS_PER_SAVING_SECOND
                next_save = time.monotonic() + max(spell, SECONDS_BETWEEN_SAVES)
        if not validation:
            write_model(self.folder.weights)
        self.folder.save(self.record, {})

    def _step(self, trainer: Trainer, rows: Sequence[Draw]) -> float:
        step = trainer.steps_done
        # Spawned, or it would repeat the numbers that shuffled the rows.
        (random,) = np.random.default_rng([self.schedule.seed, step]).spawn(1)
        examples = [rows[index](random) for index in self.schedule.batch(step, len(rows))]
        try:
            return trainer.step(examples)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            raise ModelTooLarge("Training ran out of memory: use shorter recordings") from error

    def _keep_if_best(self, chrf: float) -> None:
        record = self.record
        if record.best_chrf is None or chrf >= record.best_chrf:
            record.best_step, record.best_chrf = record.steps_done, chrf
            self.folder.candidate.replace(self.folder.weights)
        self.folder.candidate.unlink(missing_ok=True)
        self.report(
            f"Step {record.steps_done}: chrF {chrf:.2f}. "
            f"Keeping step {record.best_step}, at {record.best_chrf:.2f}"
        )
