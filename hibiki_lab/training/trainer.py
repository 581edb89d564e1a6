"""AdamW on float32 weights, with the schedule that fine-tuning and distillation share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import mlx.core as mx
import numpy as np
from mlx.optimizers import AdamW, clip_grad_norm

from hibiki_infer import backend
from hibiki_infer.checkpoint.tensor_files import Tensors
from hibiki_infer.errors import ModelTooLarge, TrainingError
from hibiki_infer.frames import Tokens
from hibiki_infer.model.config import ModelConfig
from hibiki_lab.training.losses import Loss
from hibiki_lab.training.teacher_forcing import Steps

WARM_UP_SHARE = 0.05
LONGEST_WARM_UP = 500
SECOND_HALF_RATE = 0.3
LARGEST_GRADIENT_NORM = 1.0
# Activations grow with the frames, so a batch goes through in parts of about this many.
FRAMES_AT_ONCE = 512
MOMENTS = ("m", "v")
# The weights, their gradients and the two moments.
COPIES = 4
ROOM_FOR_ACTIVATIONS = 1.5
# Each step has other shapes, so freed buffers would pile up unused.
BUFFER_CACHE_SHARE = 0.1


@dataclass(frozen=True)
class Schedule:
    """The learning rate and the rows of each step."""

    steps: int
    learning_rate: float
    batch_size: int
    seed: int

    def rate(self, step: int) -> float:
        warm_up = min(max(WARM_UP_SHARE * self.steps, 1), LONGEST_WARM_UP)
        late = SECOND_HALF_RATE if 2 * step >= self.steps else 1
        return self.learning_rate * min((step + 1) / warm_up, 1) * late

    def batch(self, step: int, rows: int) -> list[int]:
        """Pick a step's rows from the seed and the step alone, so a resumed run picks the same."""
        places = range(step * self.batch_size, (step + 1) * self.batch_size)
        return [int(_shuffled(rows, self.seed, place // rows)[place % rows]) for place in places]


@lru_cache(2)
def _shuffled(rows: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(rows)


class Trainer:
    """Holds the weights and the optimizer's state, and takes steps."""

    def __init__(
        self, parameters: Tensors, loss: Loss, config: ModelConfig, schedule: Schedule
    ) -> None:
        self.parameters, self.steps_done = parameters, 0
        self._loss, self._config, self._schedule = loss, config, schedule
        self._optimizer = AdamW(schedule.learning_rate, betas=[0.9, 0.95], bias_correction=True)
        self._optimizer.init(parameters)

    def step(self, examples: Sequence[Tokens]) -> float:
        """Update the weights on one batch, and return its loss."""
        # At each step, because the engine that validates sets a limit of its own.
        mx.set_cache_limit(int(BUFFER_CACHE_SHARE * backend.device_memory_bytes()))
        loss, gradients = self._gradients(examples)
        gradients, norm = clip_grad_norm(gradients, LARGEST_GRADIENT_NORM)
        if not mx.isfinite(norm):
            raise TrainingError(
                f"Training diverged at step {self.steps_done + 1}: lower the learning rate"
            )
        self._optimizer.learning_rate = self._schedule.rate(self.steps_done)
        self.parameters = self._optimizer.apply_gradients(gradients, self.parameters)
        del gradients  # so that each is freed as soon as it has been applied
        mx.eval(self.parameters, self._optimizer.state)
        self.steps_done += 1
        return loss

    def state(self) -> Tensors:
        return self.parameters | {
            f"{moment}/{name}": self._optimizer.state[name][moment]
            for name in self.parameters
            for moment in MOMENTS
        }

    def restore(self, state: Tensors, steps_done: int) -> None:
        self.steps_done = steps_done
        self.parameters = {name: state[name] for name in self.parameters}
        self._optimizer.state["step"] = mx.array(steps_done, mx.uint64)
        for name in self.parameters:
            self._optimizer.state[name] = {moment: state[f"{moment}/{name}"] for moment in MOMENTS}

    def _gradients(self, examples: Sequence[Tokens]) -> tuple[float, Tensors]:
        progress, frames = self.steps_done / self._schedule.steps, sum(map(len, examples))
        mean_loss, means = mx.array(0.0), dict.fromkeys(self.parameters, mx.array(0.0))
        for part in _parts(examples):
            for term in self._loss(Steps.of(part, self._config), progress):
                loss, gradients = mx.value_and_grad(term)(self.parameters)
                means = {name: mean + gradients.pop(name) / frames for name, mean in means.items()}
                mean_loss += loss / frames
                mx.eval(mean_loss, means)
        return float(mean_loss), means


def require_memory(trained: Tensors, frozen: Tensors | None = None) -> None:
    """Refuse a run that will not fit, since a Mac would sooner swap for hours than fail."""
    held = [*trained.values()] * COPIES + [*(frozen or {}).values()]
    needed = ROOM_FOR_ACTIVATIONS * sum(tensor.nbytes for tensor in held)
    if needed > (present := backend.device_memory_bytes()):
        raise ModelTooLarge(
            f"Training this model needs {needed / 1e9:.0f} GB or more, "
            f"and this machine has {present / 1e9:.0f} GB"
        )


def _parts(examples: Sequence[Tokens]) -> Iterator[list[Tokens]]:
    """Split a batch into parts of like length, since each part is padded to its longest."""
    left = sorted(examples, key=len, reverse=True)
    while left:
        count = max(FRAMES_AT_ONCE // len(left[0]), 1)
        yield left[:count]
        left = left[count:]
