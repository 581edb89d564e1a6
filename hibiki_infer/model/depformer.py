"""The depformer: within one step, each target codebook in turn, given those before it."""

from functools import cache, partial

import mlx.core as mx
import numpy as np

from hibiki_infer.model.config import ModelConfig, StackConfig
from hibiki_infer.model.layer import stack
from hibiki_infer.model.sampler import Choose
from hibiki_infer.model.weights import DenseLinear, Weights

# MLX's attention kernels start a group of threads for each head, however few its keys.
# From this many rows, that costs more than giving them all of a row's heads as one.
ROWS_TO_MERGE_HEADS = 384


class StepAttention:
    """One layer's attention over the codebooks of a single step.

    Each head's key lies beside its value (see `_pair_keys_with_values`), so one copy stores both.
    """

    def __init__(self, config: StackConfig) -> None:
        self.config = config
        self.past: mx.array | None = None

    def __call__(self, qkv: mx.array) -> mx.array:
        sizes, rows = self.config, len(qkv)
        merged = rows >= ROWS_TO_MERGE_HEADS
        heads = (rows, 1, sizes.heads, -1) if merged else (rows, sizes.heads, 1, -1)
        queries, pairs = (part.reshape(heads) for part in mx.split(qkv, [sizes.dim], axis=1))
        if self.past is None:  # there is nothing else to attend to
            self.past = pairs
            return pairs[..., sizes.head_dim :].reshape(rows, sizes.dim)
        self.past = mx.concatenate([self.past, pairs], axis=2)
        keys, values = mx.split(self.past, 2, axis=3)
        mask = _own_head_mask(sizes.heads, keys.shape[2], keys.dtype) if merged else None
        read = mx.fast.scaled_dot_product_attention(
            queries, keys, values, scale=sizes.head_dim**-0.5, mask=mask
        )
        return read.reshape(rows, sizes.dim)


def _pair_keys_with_values(config: StackConfig, by_output: mx.array) -> mx.array:
    queries, keys, values = by_output.reshape(3, config.heads, config.head_dim, -1)
    pairs = mx.concatenate([keys, values], axis=1)
    return mx.concatenate([queries.flatten(0, 1), pairs.flatten(0, 1)])


@cache
def _own_head_mask(heads: int, keys: int, dtype: mx.Dtype) -> mx.array:
    is_own = np.arange(keys) % heads == np.arange(heads)[:, None]
    return mx.array(np.where(is_own, 0, -np.inf), dtype)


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
        pair = partial(_pair_keys_with_values, config.depformer)
        for attention in (each for layer in self.layers for each in layer.attentions):
            attention.in_proj = attention.in_proj.with_outputs_reordered(pair)
        self.codebooks = [Codebook(weights, config, i) for i in range(config.target_codebooks)]

    def __call__(
        self, hidden: mx.array, text_token: mx.array, previous: mx.array, choose: Choose
    ) -> mx.array:
        projected = [projection(hidden) for projection in self.projections]
        attentions = [StepAttention(self.config.depformer) for _ in self.layers]
        tokens = [text_token]
        for codebook, weight_set in zip(self.codebooks, self.config.schedule, strict=True):
            x = projected[weight_set] + codebook.embedding[tokens[-1]]
            for layer, attention in zip(self.layers, attentions, strict=True):
                x = layer(x, attention, weight_set)
            tokens.append(choose(len(tokens), codebook.logits(x)))
        return mx.stack(tokens[1:])
