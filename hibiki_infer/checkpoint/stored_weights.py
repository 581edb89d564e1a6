"""Hands a checkpoint's tensors to the model, strictly: all are used, each in its right shape."""

from collections import Counter
from dataclasses import dataclass

import mlx.core as mx

from hibiki_infer import backend
from hibiki_infer.checkpoint.layouts import Layout, Place, spelling
from hibiki_infer.checkpoint.tensor_files import Tensors
from hibiki_infer.errors import ModelError
from hibiki_infer.model.weights import DenseLinear, Linear, QuantizedLinear, tensors_of

SUPPORTED_BITS = (2, 3, 4, 5, 6, 8)
SUPPORTED_GROUP_SIZES = (32, 64, 128)


@dataclass(frozen=True)
class Quantization:
    bits: int
    group_size: int = 64

    def apply(self, matrix: mx.array) -> mx.array | QuantizedLinear:
        """A matrix too narrow for a whole group stays as it is."""
        if matrix.shape[1] % self.group_size:
            return matrix
        packed, scales, biases = mx.quantize(matrix, self.group_size, self.bits)
        return QuantizedLinear(packed, scales, biases, matrix.shape[1])


class StoredWeights:
    def __init__(
        self,
        tensors: Tensors,
        layout: Layout,
        dtype: mx.Dtype,
        quantization: Quantization | None = None,
    ) -> None:
        self._tensors = {spelling(name): tensor for name, tensor in tensors.items()}
        self._unused = {spelling(name): name for name in tensors}
        self._layout, self._dtype, self._quantization = layout, dtype, quantization
        self.bits: int | None = None
        """Of the quantized layers handed out so far."""

    def outputs(self, name: str) -> int:
        return self._stored(self._layout(f"{name}.weight").name).shape[0]

    def tensor(self, name: str, *shape: int) -> mx.array:
        found = self.find(name, *shape)
        return found.dequantized(self._dtype) if isinstance(found, QuantizedLinear) else found

    def linear(self, name: str, outputs: int, inputs: int) -> Linear:
        found = self.find(f"{name}.weight", outputs, inputs)
        if isinstance(found, mx.array) and self._quantization:
            found = self._quantization.apply(found)
        if isinstance(found, mx.array):
            return DenseLinear(found)
        if self._quantization and found.bits != self._quantization.bits:
            raise ModelError(
                f"The model is already quantized to {found.bits} bits, and a second quantization "
                f"would spoil it: start from unquantized weights for {self._quantization.bits} bits"
            )
        self.bits = found.bits
        # MLX's quantized matmul is very slow on a CPU.
        return DenseLinear(found.dequantized(self._dtype)) if backend.device() == "cpu" else found

    def find(self, name: str, *shape: int) -> mx.array | QuantizedLinear:
        """The tensor as it is stored: plain or quantized."""
        place = self._layout(name)
        for copy in place.copies:
            self._read(Place(copy), shape)
        return self._read(place, shape)

    def refuse_unused(self) -> None:
        if names := sorted(self._unused.values()):
            more = f" and {len(names) - 5} more" if len(names) > 5 else ""
            listed = ", ".join(names[:5])
            raise ModelError(f"The checkpoint has tensors that the model does not: {listed}{more}")

    def _read(self, place: Place, shape: tuple[int, ...]) -> mx.array | QuantizedLinear:
        stored = self._stored(place.name)
        if stored.dtype != mx.uint32 or len(shape) != 2:
            return self._part(place, place.name, shape).astype(self._dtype)
        outputs, inputs = shape
        stem = place.name.removesuffix("weight")
        words, groups = stored.shape[-1], self._stored(f"{stem}scales").shape[-1]
        if 32 * words / inputs not in SUPPORTED_BITS:
            raise ModelError(f"The tensor {place.name} {stored.shape} cannot pack {inputs} columns")
        if inputs / groups not in SUPPORTED_GROUP_SIZES:
            raise ModelError(f"The tensor {stem}scales cannot group {inputs} columns in {groups}")
        scales, biases = (
            self._part(place, stem + part, (outputs, groups)).astype(self._dtype)
            for part in ("scales", "biases")
        )
        packed = self._part(place, place.name, (outputs, words))
        return QuantizedLinear(packed, scales, biases, inputs)

    def _part(self, place: Place, name: str, shape: tuple[int, ...]) -> mx.array:
        stored, whole = self._stored(name), (place.parts * shape[0], *shape[1:])
        # A vector is stored as [dim] by some exporters and as [1, 1, dim] by others.
        if stored.shape != whole and (1, 1, *stored.shape) != whole:
            raise ModelError(f"The tensor {name} has the shape {stored.shape}, not {whole}")
        self._unused.pop(spelling(name), None)
        return stored.reshape(place.parts, *shape)[place.part]

    def _stored(self, name: str) -> mx.array:
        if spelling(name) not in self._tensors:
            raise ModelError(f"The checkpoint lacks the tensor {name}")
        return self._tensors[spelling(name)]


class ReadWeights(StoredWeights):
    """Reads each tensor from the disk before the GPU is given work on it, and then lets it go.

    Left to itself, MLX has the GPU wait for the disk, which macOS ends as a timeout if it is slow.
    """

    def __init__(
        self,
        tensors: Tensors,
        layout: Layout,
        dtype: mx.Dtype,
        quantization: Quantization | None = None,
    ) -> None:
        """It empties `tensors`, or they would all stay in memory beside what is made of them."""
        super().__init__(tensors, layout, dtype, quantization)
        tensors.clear()
        self._parts_read: Counter[str] = Counter()

    def tensor(self, name: str, *shape: int) -> mx.array:
        return _computed(super().tensor(name, *shape))

    def linear(self, name: str, outputs: int, inputs: int) -> Linear:
        return _computed(super().linear(name, outputs, inputs))

    def find(self, name: str, *shape: int) -> mx.array | QuantizedLinear:
        return self._read(self._layout(name), shape)  # its copies stay on the disk

    def _part(self, place: Place, name: str, shape: tuple[int, ...]) -> mx.array:
        mx.eval(self._stored(name))
        part = super()._part(place, name, shape)
        self._parts_read[name] += 1
        if self._parts_read[name] == place.parts:
            del self._tensors[spelling(name)]
        return part


def _computed[Layer](layer: Layer) -> Layer:
    mx.eval([tensor for _, tensor in tensors_of(layer)])
    mx.clear_cache()
    return layer
