"""The depformer: within one step, each target codebook in turn, given those before it."""

import mlx.core as mx

from hibiki_infer.kernels.operations import PLAIN, Operations
from hibiki_infer.model.config import ModelConfig, StackConfig
from hibiki_infer.model.layer import run_layers, stack
from hibiki_infer.model.sampler import Choose
from hibiki_infer.model.weights import DenseLinear, Weights


class StepAttention:
    """Each layer's attention over the codebooks of a single step, with their keys and values."""

    def __init__(self, sizes: StackConfig, operations: Operations) -> None:
        self._sizes, self._attend = sizes, operations.step_attention
        self._past: dict[int, mx.array] = {}

    def __call__(self, layer: int, qkv: mx.array) -> mx.array:
        if layer not in self._past:  # the first codebook has only itself to attend to
            self._past[layer] = qkv[:, None, self._sizes.dim :]
            return qkv[:, 2 * self._sizes.dim :]
        read, self._past[layer] = self._attend(qkv, self._past[layer], self._sizes.head_dim)
        return read


class Codebook:
    """What belongs to one codebook alone: the token before it going in, its logits coming out."""

    def __init__(self, weights: Weights, config: ModelConfig, index: int) -> None:
        dim, rank = config.depformer.dim, config.embedding_rank
        name = f"depformer_emb.{index - 1}" if index else "depformer_text_emb"
        tokens = 1 + (config.audio_vocabulary if index else config.text_vocabulary)
        table = weights.tensor(f"{name}.weight", tokens, rank or dim)
        if rank:
            table = table @ weights.tensor(f"{name}.low_rank.weight", dim, rank).T
        self.embedding = table
        self.norm = [
            weights.tensor(f"depformer_norms.{index}.{part}", dim)
            for part in ("weight", "bias")
            if config.has_codebook_norms
        ]
        self.head = DenseLinear(
            weights.tensor(f"linears.{index}.weight", config.audio_vocabulary, dim)
        )

    def logits(self, x: mx.array) -> mx.array:
        if self.norm:
            x = mx.fast.layer_norm(x, self.norm[0], self.norm[1], 1e-5)
        return self.head(x)


class Depformer:
    def __init__(self, weights: Weights, config: ModelConfig) -> None:
        self.config = config
        sets = range(config.weight_sets)
        self.projections = [
            weights.linear(f"depformer_in.{index}", config.depformer.dim, config.temporal.dim)
            for index in sets
        ]
        self.layers = stack(weights, "depformer", config.depformer, [f"gating.{i}" for i in sets])
        self.codebooks = [Codebook(weights, config, i) for i in range(config.target_codebooks)]

    def __call__(
        self,
        hidden: mx.array,
        text_token: mx.array,
        previous: mx.array,
        choose: Choose,
        operations: Operations = PLAIN,
    ) -> mx.array:
        projected = [projection(hidden) for projection in self.projections]
        attend = StepAttention(self.config.depformer, operations)
        tokens = [text_token]
        for codebook, weight_set in zip(self.codebooks, self.config.schedule, strict=True):
            inputs = (projected[weight_set], codebook.embedding[tokens[-1]])
            x = run_layers(self.layers, *inputs, attend, operations, weight_set)
            tokens.append(choose(len(tokens), codebook.logits(x)))
        return mx.stack(tokens[1:])
