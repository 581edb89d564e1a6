"""The parallel head: every target codebook of a step at once, in place of the depformer."""

import mlx.core as mx

from hibiki_infer.kernels.operations import PLAIN, Operations
from hibiki_infer.model.config import ModelConfig
from hibiki_infer.model.layer import run_layers, stack
from hibiki_infer.model.sampler import Choose
from hibiki_infer.model.weights import Weights


class ParallelHead:
    """Predicts all codebooks in one pass. Their own tensors lie end to end, to be used at once."""

    def __init__(self, weights: Weights, config: ModelConfig) -> None:
        self.config = config
        books, dim, codes = config.target_codebooks, config.depformer.dim, config.audio_vocabulary

        def matrix(name: str, rows: int) -> mx.array:
            return weights.tensor(f"parallel_head.{name}", rows, dim)

        self.projection = weights.linear("parallel_head.in", books * dim, config.temporal.dim)
        self.text_embedding = matrix("text_emb.weight", config.text_vocabulary + 1)
        self.previous_embedding = matrix("previous_emb.weight", books * (codes + 1))
        self.offsets = mx.arange(books) * (codes + 1)
        self.position_embedding = matrix("position_emb.weight", books)
        self.layers = stack(weights, "parallel_head", config.depformer, ["gating"])
        self.norm_weight, self.norm_bias = (
            matrix("norms.weight", books),
            matrix("norms.bias", books),
        )
        self.heads = (
            matrix("linears.weight", books * codes).reshape(books, codes, dim).swapaxes(1, 2)
        )

    def __call__(
        self,
        hidden: mx.array,
        text_token: mx.array,
        previous: mx.array,
        choose: Choose,
        operations: Operations = PLAIN,
    ) -> mx.array:
        by_codebook = (len(hidden), *self.position_embedding.shape)
        projected = self.projection(hidden).reshape(-1, by_codebook[-1])
        embedded = (
            self.previous_embedding[previous + self.offsets]
            + self.text_embedding[text_token[:, None]]
            + self.position_embedding
        ).flatten(0, 1)
        x = run_layers(self.layers, projected, embedded, self._attend, operations)
        x = mx.fast.layer_norm(x, None, None, 1e-5).reshape(by_codebook)
        x = x * self.norm_weight + self.norm_bias
        return choose(slice(1, None), x.swapaxes(0, 1) @ self.heads)

    def _attend(self, _layer: int, qkv: mx.array) -> mx.array:
        """Each codebook sees all the others."""
        sizes, books = self.config.depformer, self.config.target_codebooks
        heads = qkv.reshape(-1, books, 3 * sizes.heads, sizes.head_dim).swapaxes(1, 2)
        queries, keys, values = mx.split(heads, 3, axis=1)
        read = mx.fast.scaled_dot_product_attention(
            queries, keys, values, scale=sizes.head_dim**-0.5
        )
        return read.swapaxes(1, 2).reshape(-1, sizes.dim)
