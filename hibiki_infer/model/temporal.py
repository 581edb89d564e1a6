"""The temporal transformer: one step is one frame, for many rows at their own positions."""

from itertools import accumulate

import mlx.core as mx

from hibiki_infer.frames import EOS, PADDING
from hibiki_infer.kernels.operations import PLAIN, Operations
from hibiki_infer.kernels.paged_attention import AttentionConfig, Slots
from hibiki_infer.model.config import PAGE_POSITIONS, Conditioner, ModelConfig
from hibiki_infer.model.kv_cache import KVCache
from hibiki_infer.model.layer import RMSNorm, run_layers, stack
from hibiki_infer.model.weights import Weights


class StreamEmbedding:
    """Every stream's table end to end, so that a step looks them all up at once."""

    def __init__(self, weights: Weights, config: ModelConfig) -> None:
        dim = config.temporal.dim
        text = weights.tensor("text_emb.weight", config.text_vocabulary + 1, dim)
        audio = [
            weights.tensor(f"emb.{index}.weight", config.audio_vocabulary + 1, dim)
            for index in range(len(config.delays) - 1)
        ]
        # An early EOS is read back as padding, which makes it harmless.
        text = mx.concatenate([text[:EOS], text[PADDING : PADDING + 1], text[EOS + 1 :]])
        self.table = mx.concatenate([text, *audio])
        self.offsets = mx.array([0, *accumulate(len(table) for table in [text, *audio[:-1]])])
        conditioner = config.conditioner
        self.condition = _condition(weights, conditioner, dim) if conditioner else None

    def __call__(self, tokens: mx.array) -> mx.array:
        x = self.table[tokens + self.offsets].sum(axis=-2)
        return x if self.condition is None else x + self.condition


def _condition(weights: Weights, conditioner: Conditioner, dim: int) -> mx.array:
    name = f"condition_provider.conditioners.{conditioner.name}"
    weights.tensor(f"{name}.learnt_padding", 1, 1, dim)  # stored, but only training reads it
    table = weights.tensor(f"{name}.embed.weight", conditioner.rows, conditioner.dim)
    projection = weights.tensor(f"{name}.output_proj.weight", dim, conditioner.dim)
    return projection @ table[conditioner.index]


class TemporalTransformer:
    def __init__(self, weights: Weights, config: ModelConfig) -> None:
        self.config = config
        self.embedding = StreamEmbedding(weights, config)
        self.layers = stack(weights, "transformer", config.temporal, ["gating"])
        self.out_norm = RMSNorm(weights, "out_norm", config.temporal.dim)
        self.attention = AttentionConfig(
            heads=config.temporal.heads,
            kv_heads=config.temporal.kv_heads,
            head_dim=config.temporal.head_dim,
            window=config.context,
            page=PAGE_POSITIONS,
            rope_base=config.rope_base,
            rope_adjacent_pairs=config.rope_adjacent_pairs,
        )

    @property
    def dtype(self) -> mx.Dtype:
        return self.embedding.table.dtype

    def empty_cache(self) -> KVCache:
        return KVCache(self.attention, len(self.layers), self.dtype)

    def __call__(
        self, x: mx.array, cache: list[mx.array], slots: Slots, operations: Operations = PLAIN
    ) -> mx.array:
        """From embedded tokens to the hidden state, both `[rows, dim]`. It adds to `cache`."""

        def attend(layer: int, qkv: mx.array) -> mx.array:
            return operations.temporal_attention(qkv, cache[layer], slots)

        return self.out_norm(run_layers(self.layers, x, mx.zeros_like(x), attend, operations))
