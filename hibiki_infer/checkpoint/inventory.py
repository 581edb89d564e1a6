"""A checkpoint's tensors under the model's own names, whatever its layout."""

import math
from pathlib import Path

import mlx.core as mx

from hibiki_infer.checkpoint import layouts
from hibiki_infer.checkpoint.config_file import model_config
from hibiki_infer.checkpoint.sources import model_files
from hibiki_infer.checkpoint.stored_weights import StoredWeights
from hibiki_infer.checkpoint.tensor_files import Tensors, language_model_tensors
from hibiki_infer.model.config import ModelConfig
from hibiki_infer.model.language_model import LanguageModel
from hibiki_infer.model.weights import Linear, QuantizedLinear


class Inventory(StoredWeights):
    """Notes every tensor that the model asks for, as it is stored. None is read yet."""

    def __init__(self, tensors: Tensors, config: ModelConfig, dtype: mx.Dtype) -> None:
        super().__init__(tensors, layouts.detect(tensors, config), dtype)
        self.found: dict[str, mx.array | QuantizedLinear] = {}
        self.in_layers: set[str] = set()
        self.parameters = 0
        LanguageModel(self, config)
        self.refuse_unused()

    def find(self, name: str, *shape: int) -> mx.array | QuantizedLinear:
        self.found[name] = super().find(name, *shape)
        self.parameters += math.prod(shape)
        return self.found[name]

    def linear(self, name: str, outputs: int, inputs: int) -> Linear:
        self.in_layers.add(f"{name}.weight")
        return super().linear(name, outputs, inputs)


def count_parameters(folder: Path) -> int:
    with model_files(str(folder)) as files:
        tensors = language_model_tensors(files.weights())
        return Inventory(tensors, model_config(files.settings), mx.float32).parameters
