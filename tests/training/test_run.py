"""The trainer and the run around it, on a parity model."""

from functools import partial

import mlx.core as mx
import numpy as np
import pytest

from hibiki_infer.errors import ModelTooLarge, TrainingError
from hibiki_infer.model.language_model import LanguageModel
from hibiki_lab.training import run, trainer
from hibiki_lab.training.initial_head import initial_head
from hibiki_lab.training.losses import imitation_loss, translation_loss
from hibiki_lab.training.parameters import Parameters
from hibiki_lab.training.progress import StageProgress
from hibiki_lab.training.run import Run, Validation
from hibiki_lab.training.run_folder import RunFolder
from hibiki_lab.training.teacher_forcing import Steps, forced_logits
from hibiki_lab.training.trainer import Schedule, Trainer
from tests.training.small_models import random_example, small_model

SCHEDULE = Schedule(steps=6, learning_rate=1e-3, batch_size=2, seed=0)


def new_trainer(schedule=SCHEDULE):
    parameters, config, _ = small_model()
    return Trainer(parameters, partial(translation_loss, config), config, schedule), config


def train(path, report=lambda _: None, validation=None, recipe=None):
    folder, (fresh, config) = RunFolder(path), new_trainer()
    rows = [lambda random, n=n: random_example(config, n, random) for n in (4, 5, 6)]
    with folder.held():
        this = Run(folder, recipe or {}, SCHEDULE, report)
        this.train(fresh, rows, mx.float32, validation=validation)
    return this.record, folder.weights.read_bytes()


def dying_at(step):
    def report(update):
        if isinstance(update, StageProgress) and update.done == step:
            raise KeyboardInterrupt

    return report


def test_the_rate_warms_up_and_falls_to_three_tenths_from_halfway():
    rate = Schedule(1000, 1e-4, 1, 0).rate
    rates = [rate(step) for step in (0, 24, 49, 499, 500, 999)]
    assert rates == pytest.approx([2e-6, 5e-5, 1e-4, 1e-4, 3e-5, 3e-5])


def test_each_pass_takes_every_row_once_in_a_new_order():
    drawn = [row for step in range(5) for row in Schedule(5, 1, 4, 0).batch(step, rows=10)]
    assert sorted(drawn[:10]) == sorted(drawn[10:]) == list(range(10))
    assert drawn[:10] != drawn[10:]


def test_the_text_weighs_five_and_then_two():
    parameters, config, _ = small_model()
    steps = Steps.of([random_example(config, 8)], config)
    logits, _ = forced_logits(LanguageModel(Parameters(parameters), config), steps)
    text = (mx.logsumexp(logits, axis=1) - logits[mx.arange(8), steps.said[0]]).sum()
    early, late = (next(translation_loss(config, steps, done))(parameters) for done in (0.59, 0.6))
    assert float(early - late) == pytest.approx(3 * float(text), rel=1e-4)


def test_every_weight_learns():
    fitting, config = new_trainer()
    losses = [fitting.step([random_example(config, 6)]) for _ in range(4)]
    assert losses == sorted(losses, reverse=True)
    # Weight decay moves a weight too, so look at its gradients.
    state = fitting.state()
    assert [name for name in fitting.parameters if not state[f"v/{name}"].any()] == []


def test_a_head_learns_to_imitate_the_depformer():
    parameters, config, _ = small_model()
    loss = partial(imitation_loss, LanguageModel(Parameters(parameters), config))
    fitting = Trainer(initial_head(parameters, config), loss, config, SCHEDULE)
    losses = [fitting.step([random_example(config, 6)]) for _ in range(4)]
    assert losses == sorted(losses, reverse=True)
    assert all(fitting.state()[f"v/{name}"].any() for name in fitting.parameters)


def test_a_head_has_the_same_loss_however_many_steps_it_takes_at_once(monkeypatch):
    parameters, config, _ = small_model()
    teacher, head = LanguageModel(Parameters(parameters), config), initial_head(parameters, config)
    steps = Steps.of([random_example(config, 7), random_example(config, 4)], config)
    (whole,) = imitation_loss(teacher, steps, 0)
    monkeypatch.setattr("hibiki_lab.training.losses.HEAD_STEPS_AT_ONCE", 3)
    in_parts = [float(term(head)) for term in imitation_loss(teacher, steps, 0)]
    assert (len(in_parts), sum(in_parts)) == (4, pytest.approx(float(whole(head)), rel=1e-5))


def test_a_batch_in_parts_trains_as_it_does_whole(monkeypatch):
    moments = []
    for frames_at_once in (100, 1):
        monkeypatch.setattr(trainer, "FRAMES_AT_ONCE", frames_at_once)
        fitting, config = new_trainer()
        fitting.step([random_example(config, frames, frames) for frames in (4, 9, 6)])
        moments.append(np.array(fitting.state()["m/transformer.layers.0.gating.linear_in.weight"]))
    np.testing.assert_allclose(*moments, atol=1e-7)


def test_divergence_stops_the_run():
    fitting, config = new_trainer(Schedule(6, 1e30, 1, 0))
    with pytest.raises(TrainingError, match="diverged"):
        for _ in range(3):
            fitting.step([random_example(config, 4)])


def test_a_model_too_large_to_train_is_refused():
    with pytest.raises(ModelTooLarge, match="24000 GB"):
        trainer.require_memory({"never computed": mx.zeros((10**6, 10**6))})


def test_an_interrupted_run_ends_with_the_very_same_weights(tmp_path, monkeypatch):
    _, uninterrupted = train(tmp_path / "whole")
    monkeypatch.setattr(run, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(run, "TRAINING_SECONDS_PER_SAVING_SECOND", 0)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "cut", dying_at(3))
    (half_saved := tmp_path / "cut/training/.hibiki-0.part").write_bytes(b"torn")
    with pytest.raises(TrainingError, match="differs in its pairs"):
        train(tmp_path / "cut", recipe={"pairs": "others"})

    news = []
    assert train(tmp_path / "cut", news.append)[1] == uninterrupted
    assert [each.done for each in news if isinstance(each, StageProgress)] == [3, 4, 5, 6]
    assert not half_saved.exists()


def test_the_best_step_is_kept_across_an_interruption(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(run, "TRAINING_SECONDS_PER_SAVING_SECOND", 0)
    scores, scored = iter([30, 70, 50]), []

    def score(weights):
        scored.append(weights.read_bytes())
        return next(scores)

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, dying_at(6), Validation(score, every=2))
    record, kept = train(tmp_path, validation=Validation(score, every=2))
    assert (record.best_step, record.best_chrf) == (4, 70)
    assert [weights == kept for weights in scored] == [False, True, False]


def test_a_run_takes_no_folder_that_is_in_use(tmp_path):
    with RunFolder(tmp_path / "run").held(), pytest.raises(TrainingError, match="Another run"):
        train(tmp_path / "run")
    with pytest.raises(TrainingError, match="holds other files"):
        train(tmp_path)
