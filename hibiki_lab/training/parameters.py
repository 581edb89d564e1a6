"""The tensors that are trained, and the model built on them."""

import mlx.core as mx

from hibiki_infer.checkpoint.inventory import Inventory
from hibiki_infer.checkpoint.tensor_files import Tensors
from hibiki_infer.errors import ModelError
from hibiki_infer.model.config import ModelConfig
from hibiki_infer.model.weights import DenseLinear


class Parameters:
    """Hands trained tensors to the model. It is cheap and differentiable, so each step uses it."""

    def __init__(self, tensors: Tensors) -> None:
        self._tensors = tensors

    def tensor(self, name: str, *shape: int) -> mx.array:
        return self._tensors[name]

    def linear(self, name: str, outputs: int, inputs: int) -> DenseLinear:
        return DenseLinear(self._tensors[f"{name}.weight"])

    def outputs(self, name: str) -> int:
        return len(self._tensors[f"{name}.weight"])


def parameters_of(stored: Tensors, config: ModelConfig, dtype: mx.Dtype) -> Tensors:
    """A checkpoint's tensors under the model's own names. All are checked; none is read yet."""
    found = Inventory(stored, config, dtype).found
    plain = {name: tensor for name, tensor in found.items() if isinstance(tensor, mx.array)}
    if len(plain) < len(found):
        raise ModelError("The model is quantized: train its unquantized weights, then convert them")
    return plain
