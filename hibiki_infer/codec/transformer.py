"""The transformer on each side of Mimi, which runs at two positions a frame."""

import mlx.core as mx

from hibiki_infer.codec.convolutions import DIM
from hibiki_infer.kernels.paged_attention import AttentionConfig
from hibiki_infer.model.layer import Attend
from hibiki_infer.model.weights import DenseLinear, Weights

LAYERS = 8
HEADS = 8
HEAD_DIM = DIM // HEADS
WIDTH = 2048
POSITIONS_PER_FRAME = 2
WINDOW = 250
BLOCK_FRAMES = 25


def attention_config(block_frames: int = BLOCK_FRAMES) -> AttentionConfig:
    """A stream has a single page, which holds the window of every position of a block."""
    page = WINDOW + block_frames * POSITIONS_PER_FRAME
    return AttentionConfig(HEADS, HEADS, HEAD_DIM, WINDOW, page, 1e4, rope_adjacent_pairs=True)


def gelu(x: mx.array) -> mx.array:
    return x * (1 + mx.erf(x * 0.5**0.5)) / 2


class LayerNorm:
    def __init__(self, weights: Weights, name: str) -> None:
        self.weight = weights.tensor(f"{name}.weight", DIM)
        self.bias = weights.tensor(f"{name}.bias", DIM)

    def __call__(self, x: mx.array) -> mx.array:
        return mx.fast.layer_norm(x, self.weight, self.bias, 1e-5)


class MimiLayer:
    def __init__(self, weights: Weights, name: str) -> None:

        def scaled(matrix: str, inputs: int, scale: str) -> DenseLinear:
            """A branch's last matrix, with the layer scale multiplied in."""
            factors = weights.tensor(f"{name}.{scale}.scale", DIM)[:, None]
            return DenseLinear(factors * weights.tensor(f"{name}.{matrix}.weight", DIM, inputs))

        self.norm1 = LayerNorm(weights, f"{name}.norm1")
        self.in_proj = weights.linear(f"{name}.self_attn.in_projs.0", 3 * DIM, DIM)
        self.out_proj = scaled("self_attn.out_projs.0", DIM, "layer_scale_1")
        self.norm2 = LayerNorm(weights, f"{name}.norm2")
        self.linear1 = weights.linear(f"{name}.linear1", WIDTH, DIM)
        self.linear2 = scaled("linear2", WIDTH, "layer_scale_2")


class Transformer:
    def __init__(self, weights: Weights, name: str) -> None:
        self.layers = [MimiLayer(weights, f"{name}.transformer.layers.{i}") for i in range(LAYERS)]

    def __call__(self, block: mx.array, attend: Attend) -> mx.array:
        """`block` is `[streams, positions, DIM]`."""
        x = block.flatten(0, 1)
        for index, layer in enumerate(self.layers):
            x = x + layer.out_proj(attend(index, layer.in_proj(layer.norm1(x))))
            x = x + layer.linear2(gelu(layer.linear1(layer.norm2(x))))
        return x.reshape(block.shape)
