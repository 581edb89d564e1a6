"""The temporal transformer: one step is one frame, for many rows at their own positions."""

from functools import partial
from itertools import accumulate

import mlx.core as mx

from hibiki_infer.frames import EOS, PADDING
from hibiki_infer.model.config import Conditioner, ModelConfig
from hibiki_infer.model.layer import RMSNorm, stack
from hibiki_infer.model.weights import Weights

KVCache = list[mx.array]
"""Keys then values for each layer, each `[rows, kv_heads, length, head_dim]`.

A row writes position p at p % length, so the length must exceed p or equal the context.
What lies past a row's position is masked, so a new row needs no clearing.
"""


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

    @property
    def dtype(self) -> mx.Dtype:
        return self.embedding.table.dtype

    def empty_cache(self, rows: int, length: int) -> KVCache:
        sizes = self.config.temporal
        shape = (rows, sizes.kv_heads, length, sizes.head_dim)
        return [mx.zeros(shape, self.dtype) for _ in range(2 * sizes.layers)]

    def __call__(
        self, tokens: mx.array, positions: mx.array, cache: KVCache
    ) -> tuple[mx.array, KVCache]:
        """From `tokens` `[rows, streams]` to the hidden state `[rows, dim]` and the next cache."""
        sizes, rows, length = self.config.temporal, len(tokens), cache[0].shape[2]
        row_positions = positions.reshape(rows, 1, 1, 1)
        slots = row_positions % length
        mask = mx.where(mx.arange(length) <= row_positions, 0.0, -mx.inf).astype(self.dtype)
        next_cache: KVCache = []

        def attend(old_keys: mx.array, old_values: mx.array, qkv: mx.array) -> mx.array:
            heads = qkv.reshape(rows, -1, 1, sizes.head_dim)
            queries_and_key, value = mx.split(heads, [sizes.heads + sizes.kv_heads], axis=1)
            rotated = self.rotate(queries_and_key, positions)
            queries, key = mx.split(rotated, [sizes.heads], axis=1)
            keys = mx.put_along_axis(old_keys, slots, key, axis=2)
            values = mx.put_along_axis(old_values, slots, value, axis=2)
            next_cache.extend((keys, values))
            # The queries that share a KV head go in as one sequence, so the cache is read once.
            queries = queries.reshape(rows, sizes.kv_heads, -1, sizes.head_dim)
            read = mx.fast.scaled_dot_product_attention(
                queries, keys, values, scale=sizes.head_dim**-0.5, mask=mask
            )
            return read.reshape(rows, sizes.dim)

        x = self.embedding(tokens)
        for layer, keys, values in zip(self.layers, cache[::2], cache[1::2], strict=True):
            x = layer(x, partial(attend, keys, values))
        return self.out_norm(x), next_cache

    def rotate(self, heads: mx.array, positions: mx.array | int) -> mx.array:
        return mx.fast.rope(
            heads,
            heads.shape[-1],
            traditional=self.config.rope_adjacent_pairs,
            base=self.config.rope_base,
            scale=1.0,
            offset=positions,
        )
