"""How a layer asks for its tensors, whatever holds them.

Each layer names the tensors it needs and their shapes, so the model is its own manifest.
Names are Kyutai's, with the attention weight sets split.
"""

from collections.abc import Iterator
from typing import Protocol

import mlx.core as mx


class DenseLinear:
    def __init__(self, weight: mx.array) -> None:
        self.weight, self.transposed = weight, weight.T

    def __call__(self, x: mx.array) -> mx.array:
        return x @ self.transposed


class QuantizedLinear:
    def __init__(self, packed: mx.array, scales: mx.array, biases: mx.array, inputs: int) -> None:
        self.packed, self.scales, self.biases = packed, scales, biases
        self.bits = 32 * packed.shape[1] // inputs
        self.group_size = inputs // scales.shape[1]
        self.expanded: DenseLinear | None = None
        """The same weights in 16 bits, where there is room for them and that is faster."""

    def __call__(self, x: mx.array) -> mx.array:
        if self.expanded:
            return self.expanded(x)
        return mx.quantized_matmul(
            x, self.packed, self.scales, self.biases, group_size=self.group_size, bits=self.bits
        )

    def dequantized(self, dtype: mx.Dtype) -> mx.array:
        scales, biases = self.scales.astype(dtype), self.biases.astype(dtype)
        return mx.dequantize(self.packed, scales, biases, self.group_size, self.bits)


Linear = DenseLinear | QuantizedLinear


class Weights(Protocol):
    def tensor(self, name: str, *shape: int) -> mx.array:
        """A plain tensor, even if it is stored quantized."""

    def linear(self, name: str, outputs: int, inputs: int) -> Linear:
        """The layer whose matrix is `name.weight`."""

    def outputs(self, name: str) -> int:
        """How wide that layer is, where the config does not say."""


def parts_of(layer: object, path: str = "") -> Iterator[tuple[str, object]]:
    """A layer and everything that it holds, however deep, by its path."""
    yield path.lstrip("."), layer
    parts = enumerate(layer) if isinstance(layer, list) else getattr(layer, "__dict__", {}).items()
    for name, part in parts:
        yield from parts_of(part, f"{path}.{name}")


def tensors_of(layer: object) -> Iterator[tuple[str, mx.array]]:
    return ((path, part) for path, part in parts_of(layer) if isinstance(part, mx.array))


def bytes_of(layer: object) -> int:
    """The memory that its tensors take. A transposed matrix shares its original's."""
    return sum(t.nbytes for path, t in tensors_of(layer) if not path.endswith("transposed"))
