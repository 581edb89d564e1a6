from dataclasses import replace

import mlx.core as mx
import numpy as np
import pytest

from hibiki_infer.engine.messages import Request, Sampling
from hibiki_infer.engine.row import Row
from hibiki_infer.model.language_model import LanguageModel
from hibiki_infer.model.sampler import Sampler
from hibiki_lab.training.initial_head import initial_head, without_depformer
from hibiki_lab.training.parameters import Parameters
from hibiki_lab.training.teacher_forcing import Steps, forced_logits
from tests.engine.rows import batch_of
from tests.training.small_models import random_example, small_model


@pytest.mark.parametrize("name", ["zero", "hibiki-2b"])
def test_forced_logits_are_kyutais(name):
    parameters, config, expected = small_model(name)
    count = len(expected["frames"])
    example = np.hstack([expected["frames"], expected["source"][:count]]).astype(np.int32)
    # Beside a longer example, so that it is padded.
    steps = Steps.of([example, random_example(config, count + 5)], config)
    text, codes = forced_logits(LanguageModel(Parameters(parameters), config), steps)

    has_begun = np.array(steps.has_begun)[1:, :count].T
    errors = np.array(codes).swapaxes(0, 1)[:count] - expected["audio_logits"][:count]
    assert (~has_begun).sum() == sum(config.delays[: config.generated_streams])
    assert np.abs(errors[has_begun]).max() < 2e-4
    assert np.abs(np.array(text)[:count] - expected["text_logits"][:count]).max() < 2e-4


@pytest.mark.parametrize("name", ["zero", "hibiki-2b"])
def test_the_engine_runs_a_parallel_head_as_it_was_trained(name):
    parameters, config, expected = small_model(name)
    tensors = without_depformer(parameters) | initial_head(parameters, config)
    config = replace(config, has_parallel_head=True, fixed_tail=25)
    model = LanguageModel(Parameters(tensors), config)
    sources = [expected["source"][:30], expected["source"][30:]]
    silence = np.zeros(30 * 1920, np.float32)
    rows = [Row(Request(silence, Sampling(0), None), config, lead_in=each) for each in sources]
    batch = batch_of(model, rows)
    for _ in range(30):
        batch.queue_step(rows)()

    examples = [
        np.hstack([row.output(0, 28), each[:28]]) for row, each in zip(rows, sources, strict=True)
    ]
    steps = Steps.of([example.astype(np.int32) for example in examples], config)
    text, codes = forced_logits(model, steps)
    best = mx.concatenate([text.argmax(-1)[None], codes.argmax(-1)])
    assert ((best == steps.said) | ~steps.has_begun).all()


def test_codebooks_sampled_together_are_those_sampled_in_turn():
    _, config, _ = small_model()
    sampler = Sampler(config.sampling, mx.random.uniform(shape=(5, 2, 2)))
    logits = mx.random.normal((4, 2, 300))
    in_turn = [sampler(1 + book, logits[book]).tolist() for book in range(4)]
    assert sampler(slice(1, None), logits).tolist() == in_turn
