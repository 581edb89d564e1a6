"""The model that a run starts from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import mlx.core as mx

from hibiki_infer.checkpoint.config_file import model_config
from hibiki_infer.checkpoint.loader import half_precision, load_mimi, load_tokenizer
from hibiki_infer.checkpoint.sources import KYUTAI_ZERO, ModelFiles, model_files
from hibiki_infer.checkpoint.tensor_files import Tensors, language_model_tensors
from hibiki_infer.model.config import ModelConfig
from hibiki_infer.tokenizer import Tokenizer
from hibiki_lab.training.codes import Coder
from hibiki_lab.training.parameters import parameters_of

# Enough to keep a GPU busy, and few enough to fit beside the weights being trained.
ENGINE_ROWS = 32


@dataclass(frozen=True)
class StartingPoint:
    """A model's files and config, as a run needs them."""

    model: str
    base: str | None
    files: ModelFiles
    config: ModelConfig
    tokenizer: Tokenizer

    @property
    def half_precision(self) -> mx.Dtype:
        return half_precision(language_model_tensors(self.files.weights()))

    def parameters(self, dtype: mx.Dtype) -> Tensors:
        stored = language_model_tensors(self.files.weights())
        parameters = parameters_of(stored, self.config, dtype)
        mx.eval(stored)  # so that the GPU does not wait for the disk
        return parameters

    def coder(self) -> Coder:
        codebooks = max(self.config.source_codebooks, self.config.target_codebooks)
        return Coder(load_mimi(self.files.mimi(), codebooks, codebooks).encoder, self.config)


@contextmanager
def starting_point(model: str | None, base: str | None) -> Iterator[StartingPoint]:
    """Open the model to train: by default Kyutai's, as the one that is served is quantized."""
    model = KYUTAI_ZERO if model is None else model
    with model_files(model, base) as files:
        config = model_config(files.settings)
        yield StartingPoint(model, base, files, config, load_tokenizer(files.tokenizer(), config))
