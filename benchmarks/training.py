"""The parallel head and the training steps at full size, with random weights, on a GPU.

python -m benchmarks.training head | finetune | distill
"""

import json
import statistics
import sys
import time
from dataclasses import replace
from functools import partial

import numpy as np

from hibiki_infer import backend
from hibiki_infer.checkpoint.loader import materialize
from hibiki_infer.engine.engine import plan_for
from hibiki_infer.model.language_model import LanguageModel
from hibiki_infer.model.sampler import Sampler
from hibiki_lab.bench.measure import operations_per_step, time_steps
from hibiki_lab.bench.random_model import ZERO_3B, random_model
from hibiki_lab.training.initial_head import initial_head
from hibiki_lab.training.losses import imitation_loss, translation_loss
from hibiki_lab.training.parameters import Parameters, parameters_of
from hibiki_lab.training.trainer import Schedule, Trainer
from tests.engine.references import DATA

mx = backend.mx
BATCH_SIZE = 16
# 30 s of source with its delay and tail, and the longest that a row can be.
USUAL_FRAMES, MOST_FRAMES = 500, 1190


def head():
    """One row's codebooks alone, sampled; then whole steps. The two heads take turns."""
    for quantization in (None, "4bit"):
        configs = {"depformer": ZERO_3B, "parallel": replace(ZERO_3B, has_parallel_head=True)}
        models = {name: random_model(quantization, config) for name, config in configs.items()}
        timers = {name: codebook_timer(model) for name, model in models.items()}
        rounds = [{name: timer() for name, timer in timers.items()} for _ in range(100)]
        for name, model in models.items():
            codebooks = 1000 * statistics.median(each[name] for each in rounds)
            steps = [1000 * time_steps(model, plan_for(model, rows), 100) for rows in (1, 32)]
            print(
                f"{model.precision} {name}: codebooks {codebooks:.2f} ms, "
                f"a step {steps[0]:.1f} ms, at 32 rows {steps[1]:.1f} ms, "
                f"{operations_per_step(model, plan_for(model, 1))} operations",
                flush=True,
            )


def codebook_timer(loaded):
    model, operations = loaded.language_model, loaded.operations

    @backend.compiled
    def codebooks(hidden, text_token, previous, draws):
        sampler = Sampler(model.config.sampling, draws, operations)
        return model.codebook_head(hidden, text_token, previous, sampler, operations)

    books = model.config.target_codebooks
    inputs = (
        mx.random.normal((1, model.config.temporal.dim), model.temporal.dtype),
        mx.array([5]),
        mx.zeros((1, books), mx.int32),
        mx.full((1 + books, 1, 2), 0.8),
    )

    def seconds():
        started = time.perf_counter()
        mx.eval(codebooks(*inputs))
        return time.perf_counter() - started

    return seconds


def finetune():
    time_training(random_parameters(mx.float32), partial(translation_loss, ZERO_3B))


def distill():
    stored = random_parameters(mx.bfloat16)
    teacher = LanguageModel(Parameters(stored), ZERO_3B)
    materialize(teacher)
    time_training(initial_head(stored, ZERO_3B), partial(imitation_loss, teacher))


def random_parameters(dtype):
    shapes = json.loads((DATA / "zero-3b/tensors.json").read_text())
    stored = {name: mx.random.normal(shape, dtype, scale=0.02) for name, shape in shapes.items()}
    return parameters_of(stored, ZERO_3B, dtype)


def time_training(parameters, loss):
    """Each size runs twice on one batch. The second run is timed."""
    print(f"{sum(tensor.size for tensor in parameters.values()) / 1e6:.0f}M trained parameters")
    trainer = Trainer(parameters, loss, ZERO_3B, Schedule(20, 1e-4, BATCH_SIZE, seed=0))
    del parameters
    for rows, frames in ((BATCH_SIZE, USUAL_FRAMES), (2, MOST_FRAMES)):
        shape = (rows, frames, len(ZERO_3B.delays))
        examples = list(np.random.default_rng(0).integers(2048, size=shape, dtype=np.int32))
        first = trainer.step(examples)
        mx.reset_peak_memory()
        started = time.perf_counter()
        second = trainer.step(examples)
        print(
            f"{rows} examples of {frames} frames: {time.perf_counter() - started:.1f} s a step, "
            f"peak {mx.get_peak_memory() / 1e9:.1f} GB, loss {first:.3f} then {second:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    {check.__name__: check for check in (head, finetune, distill)}[sys.argv[1]]()
