"""What fine-tuning and distillation each make smaller."""

from collections.abc import Callable, Iterator
from functools import partial

import mlx.core as mx
from mlx.nn.losses import cross_entropy

from hibiki_infer.checkpoint.tensor_files import Tensors
from hibiki_infer.model.config import ModelConfig
from hibiki_infer.model.language_model import LanguageModel
from hibiki_infer.model.parallel_head import ParallelHead
from hibiki_lab.training.parameters import Parameters
from hibiki_lab.training.teacher_forcing import (
    Steps,
    codebook_logits,
    forced_logits,
    hidden_states,
)

Term = Callable[[Tensors], mx.array]
"""From the parameters to a loss that is summed over some steps."""
Loss = Callable[[Steps, float], Iterator[Term]]
"""From steps, and the share of the run that is done, to terms that are differentiated in turn."""

EARLY_TEXT_WEIGHT, LATE_TEXT_WEIGHT, LATE_FROM = 5, 2, 0.6
TEACHER_TEMPERATURE = 2
# A head sees each step alone, so its activations need never be those of a whole example.
HEAD_STEPS_AT_ONCE = 64


def translation_loss(config: ModelConfig, steps: Steps, progress: float) -> Iterator[Term]:
    text_weight = EARLY_TEXT_WEIGHT if progress < LATE_FROM else LATE_TEXT_WEIGHT

    def term(tensors: Tensors) -> mx.array:
        text, codes = forced_logits(LanguageModel(Parameters(tensors), config), steps)
        text_loss = (cross_entropy(text, steps.said[0]) * steps.has_begun[0]).sum()
        return text_weight * text_loss + _over_codebooks(
            cross_entropy(codes, steps.said[1:]), steps
        )

    yield term


def imitation_loss(teacher: LanguageModel, steps: Steps, _progress: float) -> Iterator[Term]:
    """A parallel head's loss: its divergence from the teacher, plus its cross-entropy."""
    hidden = hidden_states(teacher.temporal, steps)
    taught = codebook_logits(teacher.codebook_head, hidden, steps)
    mx.eval(hidden, taught)

    def term(some: slice, tensors: Tensors) -> mx.array:
        student, these = ParallelHead(Parameters(tensors), teacher.config), steps[some]
        learnt = codebook_logits(student, hidden[some].astype(mx.float32), these)
        wanted, given = _softened(taught[:, some].astype(mx.float32)), _softened(learnt)
        # The square keeps the divergence's gradients the same size at any temperature.
        divergence = TEACHER_TEMPERATURE**2 * (mx.exp(wanted) * (wanted - given)).sum(axis=-1)
        return _over_codebooks(divergence + cross_entropy(learnt, these.said[1:]), these)

    for start in range(0, len(hidden), HEAD_STEPS_AT_ONCE):
        yield partial(term, slice(start, start + HEAD_STEPS_AT_ONCE))


def _softened(logits: mx.array) -> mx.array:
    """Log probabilities. MLX's own function is compiled, which needs a C++ compiler on a CPU."""
    logits = logits / TEACHER_TEMPERATURE
    return logits - mx.logsumexp(logits, axis=-1, keepdims=True)


def _over_codebooks(losses: mx.array, steps: Steps) -> mx.array:
    return (losses * steps.has_begun[1:]).mean(axis=0).sum()
