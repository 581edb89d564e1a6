"""Mimi's causal convolutions, on `[streams, time, channels]`."""

from functools import reduce
from typing import Self

import mlx.core as mx

from hibiki_infer.backend import elementwise, exp
from hibiki_infer.codec.carry import Carry
from hibiki_infer.model.weights import Weights

DIM = 512
FILTERS = 64
ENCODER_STRIDES = (4, 5, 6, 8)


@elementwise
def elu(x: mx.array) -> mx.array:
    # In 16 bits, subtracting 1 would leave little of a small value.
    return mx.maximum(x, (exp(mx.minimum(x, 0).astype(mx.float32)) - 1).astype(x.dtype))


class CausalConv:
    """Any of Mimi's convolutions, as a single matmul: faster than MLX's own on some back ends.

    `kernel` is `[taps, inputs, outputs]`. A stride is `fold` input steps taken as one, and a
    transposed convolution's stride is one output step spread over `spread`.
    """

    def __init__(
        self, kernel: mx.array, bias: mx.array | None, fold: int = 1, spread: int = 1
    ) -> None:
        self.bias, self.fold, self.spread = bias, fold, spread
        self.overlap = len(kernel) - fold
        self.state_sizes = [self.overlap * kernel.shape[1]] if self.overlap else []
        kernel = kernel.reshape(len(kernel) // fold, -1, kernel.shape[2])
        self.taps, inputs, outputs = kernel.shape
        # The taps lie side by side on the narrower end, which moves the least memory.
        self.taps_on_input = inputs <= outputs
        self.matrix = mx.contiguous(
            kernel.flatten(0, 1) if self.taps_on_input else kernel.swapaxes(0, 1).flatten(1, 2)
        )

    @classmethod
    def load(
        cls, weights: Weights, name: str, inputs: int, outputs: int, taps: int, stride: int = 1
    ) -> Self:
        kernel = weights.tensor(f"{name}.conv.conv.weight", outputs, inputs, taps)
        return cls(kernel.T, weights.tensor(f"{name}.conv.conv.bias", outputs), fold=stride)

    @classmethod
    def transposed(cls, kernel: mx.array, bias: mx.array | None) -> Self:
        """From `[inputs, outputs, 2 * stride]`: each `stride` outputs depend on just two inputs."""
        inputs, outputs, taps = kernel.shape
        halves = kernel.reshape(inputs, outputs, 2, taps // 2)[:, :, ::-1]
        return cls(halves.transpose(2, 0, 3, 1).reshape(2, inputs, -1), bias, spread=taps // 2)

    def __call__(self, x: mx.array, carry: Carry) -> mx.array:
        return self.convolve(carry.extend(x, self.overlap) if self.overlap else x)

    def convolve(self, x: mx.array) -> mx.array:
        x = x.reshape(len(x), x.shape[1] // self.fold, -1)
        steps = x.shape[1] - self.taps + 1
        if self.taps_on_input:
            y = mx.concatenate([x[:, t : t + steps] for t in range(self.taps)], 2) @ self.matrix
        else:
            by_tap = mx.split(x @ self.matrix, self.taps, axis=2)
            y = reduce(mx.add, (part[:, t : t + steps] for t, part in enumerate(by_tap)))
        y = y.reshape(len(y), steps * self.spread, -1)
        return y if self.bias is None else y + self.bias


class ResidualBlock:
    def __init__(self, weights: Weights, name: str, channels: int) -> None:
        self.narrow = CausalConv.load(weights, f"{name}.block.1", channels, channels // 2, 3)
        self.widen = CausalConv.load(weights, f"{name}.block.3", channels // 2, channels, 1)

    @property
    def state_sizes(self) -> list[int]:
        return self.narrow.state_sizes

    def __call__(self, x: mx.array, carry: Carry) -> mx.array:
        return x + self.widen(elu(self.narrow(elu(x), carry)), carry)


class SEANet:
    """A chain in which every convolution but the first is preceded by an ELU."""

    def __init__(self, first: CausalConv, rest: list[CausalConv | ResidualBlock]) -> None:
        self.first, self.rest = first, rest

    @property
    def state_sizes(self) -> list[int]:
        return [size for layer in (self.first, *self.rest) for size in layer.state_sizes]

    def __call__(self, x: mx.array, carry: Carry) -> mx.array:
        x = self.first(x, carry)
        for layer in self.rest:
            x = layer(elu(x) if isinstance(layer, CausalConv) else x, carry)
        return x


def encoder_network(weights: Weights) -> SEANet:
    channels = FILTERS
    layers: list[CausalConv | ResidualBlock] = []
    for stage, stride in enumerate(ENCODER_STRIDES):
        layers.append(ResidualBlock(weights, f"encoder.model.{3 * stage + 1}", channels))
        name = f"encoder.model.{3 * stage + 3}"
        layers.append(CausalConv.load(weights, name, channels, 2 * channels, 2 * stride, stride))
        channels *= 2
    layers.append(CausalConv.load(weights, "encoder.model.14", channels, DIM, 3))
    return SEANet(CausalConv.load(weights, "encoder.model.0", 1, FILTERS, 7), layers)


def decoder_network(weights: Weights) -> SEANet:
    channels = FILTERS * 2 ** len(ENCODER_STRIDES)
    first = CausalConv.load(weights, "decoder.model.0", DIM, channels, 7)
    layers: list[CausalConv | ResidualBlock] = []
    for stage, stride in enumerate(reversed(ENCODER_STRIDES)):
        name = f"decoder.model.{3 * stage + 2}.convtr.convtr"
        kernel = weights.tensor(f"{name}.weight", channels, channels // 2, 2 * stride)
        channels //= 2
        layers.append(CausalConv.transposed(kernel, weights.tensor(f"{name}.bias", channels)))
        layers.append(ResidualBlock(weights, f"decoder.model.{3 * stage + 3}", channels))
    layers.append(CausalConv.load(weights, "decoder.model.14", channels, 1, 3))
    return SEANet(first, layers)
