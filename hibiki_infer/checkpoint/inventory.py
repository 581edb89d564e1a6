"""A checkpoint's tensors under the model's own names, whatever its layout."""

import mlx.core as mx

from hibiki_infer.checkpoint import layouts
from hibiki_infer.checkpoint.stored_weights import StoredWeights
from hibiki_infer.checkpoint.tensor_files import Tensors
from hibiki_infer.model.config import ModelConfig
from hibiki_infer.model.language_model import LanguageModel
from hibiki_infer.model.weights import Linear, QuantizedLinear


class Inventory(StoredWeights):
    """Notes every tensor that the model asks for, as it is stored. None is read yet."""

    def __init__(self, tensors: Tensors, config: ModelConfig, dtype: mx.Dtype) -> None:
        super().__init__(tensors, layouts.detect(tensors, config), dtype)
        self.found: dict[str, mx.array | QuantizedLinear] = {}
        self.in_layers: set[str] = set()
        LanguageModel(self, config)
        self.refuse_unused()

    def find(self, name: str, *shape: int) -> mx.array | QuantizedLinear:
        self.found[name] = super().find(name, *shape)
        return self.found[name]

    def linear(self, name: str, outputs: int, inputs: int) -> Linear:
        self.in_layers.add(f"{name}.weight")
        return super().linear(name, outputs, inputs)
