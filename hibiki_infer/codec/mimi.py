"""Mimi's two directions. Each takes a block of any number of frames from each of many streams."""

from typing import Protocol

import mlx.core as mx
import numpy as np

from hibiki_infer.codec.carry import Carry
from hibiki_infer.codec.convolutions import DIM, CausalConv, decoder_network, encoder_network
from hibiki_infer.codec.quantizer import Quantizer
from hibiki_infer.codec.transformer import Transformer
from hibiki_infer.frames import FRAME_SAMPLES
from hibiki_infer.model.layer import Attend
from hibiki_infer.model.weights import DenseLinear, Weights


class Direction(Protocol):
    """`streams.MimiStreams` runs one, and keeps the state between its blocks."""

    dtype: mx.Dtype
    state_sizes: list[int]
    # How many entries of a block make a frame.
    frame_size: int

    def __call__(self, block: mx.array, carry: Carry, attend: Attend) -> mx.array: ...


class Encoder:
    frame_size = FRAME_SAMPLES

    def __init__(self, weights: Weights, quantizer: Quantizer, codebooks: int) -> None:
        self.network = encoder_network(weights)
        self.transformer = Transformer(weights, "encoder_transformer")
        kernel = weights.tensor("downsample.conv.conv.conv.weight", DIM, DIM, 4)
        self.downsample = CausalConv(kernel.T, None, fold=2)
        self.quantizer, self.codebooks = quantizer, codebooks
        self.dtype = kernel.dtype
        self.state_sizes = [*self.network.state_sizes, *self.downsample.state_sizes]

    def __call__(self, block: mx.array, carry: Carry, attend: Attend) -> mx.array:
        """From samples `[streams, frames * 1920]` to codes `[streams, frames, codebooks]`."""
        x = self.transformer(self.network(block[..., None], carry), attend)
        overlap = self.downsample.overlap
        extended = carry.extend(x, overlap)
        # This one convolution starts from copies of its first input, not from zeros.
        is_padding = carry.is_fresh & (mx.arange(extended.shape[1]) < overlap)
        latent = self.downsample.convolve(mx.where(is_padding[..., None], x[:, :1], extended))
        return self.quantizer.encode(latent, self.codebooks)


class Decoder:
    frame_size = 1

    def __init__(self, weights: Weights, quantizer: Quantizer) -> None:
        self.quantizer = quantizer
        depthwise = weights.tensor("upsample.convtr.convtr.convtr.weight", DIM, 1, 4)
        self.upsample = CausalConv.transposed(
            depthwise * mx.array(np.eye(DIM), depthwise.dtype)[..., None], None
        )
        self.transformer = Transformer(weights, "decoder_transformer")
        self.network = decoder_network(weights)
        self.dtype = depthwise.dtype
        self.state_sizes = [*self.upsample.state_sizes, *self.network.state_sizes]

    def __call__(self, block: mx.array, carry: Carry, attend: Attend) -> mx.array:
        """From codes `[streams, frames, codebooks]` to samples `[streams, frames * 1920]`."""
        x = self.upsample(self.quantizer.decode(block).astype(self.dtype), carry)
        return self.network(self.transformer(x, attend), carry).squeeze(2).astype(mx.float32)


class Mimi:
    """The encoder is float32: with less, it picks other codes. The decoder may have less."""

    def __init__(
        self,
        weights: Weights,
        source_codebooks: int,
        target_codebooks: int,
        decoder_dtype: mx.Dtype = mx.float32,
    ) -> None:
        quantizer = Quantizer(weights, max(source_codebooks, target_codebooks))
        self.encoder = Encoder(weights, quantizer, source_codebooks)
        self.decoder = Decoder(CastWeights(weights, decoder_dtype), quantizer)


class CastWeights:
    def __init__(self, weights: Weights, dtype: mx.Dtype) -> None:
        self._weights, self._dtype = weights, dtype
        self.outputs = weights.outputs

    def tensor(self, name: str, *shape: int) -> mx.array:
        return self._weights.tensor(name, *shape).astype(self._dtype)

    def linear(self, name: str, outputs: int, inputs: int) -> DenseLinear:
        return DenseLinear(self.tensor(f"{name}.weight", outputs, inputs))
