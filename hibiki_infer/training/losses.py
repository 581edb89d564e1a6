"""What fine-tuning and distillation each make smaller."""

import mlx.core as mx
from mlx.nn.losses import cross_entropy

from hibiki_infer.checkpoint.tensor_files import Tensors
from hibiki_infer.model.config import ModelConfig
from hibiki_infer.model.language_model import LanguageModel
from hibiki_infer.model.parallel_head import ParallelHead
from hibiki_infer.training.parameters import Parameters
from hibiki_infer.training.teacher_forcing import (
    Steps,
    codebook_logits,
    forced_logits,
    hidden_states,
)

EARLY_TEXT_WEIGHT, LATE_TEXT_WEIGHT, LATE_FROM = 5, 2, 0.6
TEACHER_TEMPERATURE = 2


def translation_loss(
    config: ModelConfig, tensors: Tensors, steps: Steps, progress: float
) -> mx.array:
    text, codes = forced_logits(LanguageModel(Parameters(tensors), config), steps)
    text_weight = EARLY_TEXT_WEIGHT if progress < LATE_FROM else LATE_TEXT_WEIGHT
    text_loss = (cross_entropy(text, steps.said[0]) * steps.has_begun[0]).mean()
    return text_weight * text_loss + _codebook_mean(cross_entropy(codes, steps.said[1:]), steps)


def imitation_loss(
    teacher: LanguageModel, tensors: Tensors, steps: Steps, _progress: float
) -> mx.array:
    """Of a parallel head: its divergence from the teacher's depformer, plus its cross-entropy."""
    hidden = hidden_states(teacher.temporal, steps)
    taught = codebook_logits(teacher.codebook_head, hidden, steps).astype(mx.float32)
    student = ParallelHead(Parameters(tensors), teacher.config)
    learnt = codebook_logits(student, hidden.astype(mx.float32), steps)
    wanted, given = _softened(taught), _softened(learnt)
    # The square keeps the divergence's gradients the same size at any temperature.
    divergence = TEACHER_TEMPERATURE**2 * (mx.exp(wanted) * (wanted - given)).sum(axis=-1)
    return _codebook_mean(divergence + cross_entropy(learnt, steps.said[1:]), steps)


def _softened(logits: mx.array) -> mx.array:
    """Log probabilities. MLX's own function is compiled, which needs a C++ compiler on a CPU."""
    logits = logits / TEACHER_TEMPERATURE
    return logits - mx.logsumexp(logits, axis=-1, keepdims=True)


def _codebook_mean(losses: mx.array, steps: Steps) -> mx.array:
    return (losses * steps.has_begun[1:]).mean()
