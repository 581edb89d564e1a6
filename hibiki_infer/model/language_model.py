"""Hibiki's language model, whole."""

from typing import Protocol

import mlx.core as mx

from hibiki_infer.kernels.operations import PLAIN, Operations
from hibiki_infer.model.config import ModelConfig
from hibiki_infer.model.depformer import Depformer
from hibiki_infer.model.layer import Layer
from hibiki_infer.model.parallel_head import ParallelHead
from hibiki_infer.model.sampler import Choose
from hibiki_infer.model.temporal import TemporalTransformer
from hibiki_infer.model.weights import DenseLinear, Weights


class CodebookHead(Protocol):
    layers: list[Layer]

    def __call__(
        self,
        hidden: mx.array,
        text_token: mx.array,
        previous: mx.array,
        choose: Choose,
        operations: Operations = PLAIN,
    ) -> mx.array:
        """A step's codes `[codebooks, rows]`. Those of the step before are `[rows, codebooks]`."""


class LanguageModel:
    def __init__(self, weights: Weights, config: ModelConfig) -> None:
        self.config = config
        self.temporal = TemporalTransformer(weights, config)
        self.text_head = DenseLinear(
            weights.tensor("text_linear.weight", config.text_vocabulary, config.temporal.dim)
        )
        head = ParallelHead if config.has_parallel_head else Depformer
        self.codebook_head: CodebookHead = head(weights, config)

    def generate(
        self, hidden: mx.array, fed: mx.array, choose: Choose, operations: Operations = PLAIN
    ) -> mx.array:
        """From a step's hidden state and the tokens it was fed to `[rows, generated streams]`."""
        text_token = choose(0, self.text_head(hidden))
        previous = fed[:, 1 : self.config.generated_streams]
        codes = self.codebook_head(hidden, text_token, previous, choose, operations)
        return mx.concatenate([text_token[None], codes]).T
