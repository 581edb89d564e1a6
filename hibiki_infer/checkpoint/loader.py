"""Loads a model: its language model, its codec and its tokenizer."""

from dataclasses import dataclass
from pathlib import Path

import mlx.core as mx

from hibiki_infer import backend
from hibiki_infer.checkpoint import layouts
from hibiki_infer.checkpoint.config_file import model_config
from hibiki_infer.checkpoint.sources import DEFAULT_BY_BITS, DEFAULT_MODEL, model_files, model_name
from hibiki_infer.checkpoint.stored_weights import Quantization, StoredWeights
from hibiki_infer.checkpoint.tensor_files import Tensors, language_model_tensors, mimi_tensors
from hibiki_infer.codec.mimi import Mimi
from hibiki_infer.errors import ModelError
from hibiki_infer.model.config import ModelConfig
from hibiki_infer.model.language_model import LanguageModel
from hibiki_infer.model.weights import tensors_of
from hibiki_infer.tokenizer import Tokenizer

BITS = {"4bit": 4, "6bit": 6, "8bit": 8}


@dataclass(frozen=True)
class LoadedModel:
    name: str
    precision: str
    language_model: LanguageModel
    mimi: Mimi
    tokenizer: Tokenizer


def parse_quantization(name: str | None) -> Quantization | None:
    if name is not None and name not in BITS:
        raise ModelError(f"The quantization must be one of {', '.join(BITS)}, not {name!r}")
    return None if name is None else Quantization(BITS[name])


def load_model(
    model: str | None = None, quantization: str | None = None, base: str | None = None
) -> LoadedModel:
    wanted = parse_quantization(quantization)
    if model == "":
        raise ModelError("The model's name is an empty string")
    if model is None or model == DEFAULT_MODEL:
        model = DEFAULT_BY_BITS[wanted.bits] if wanted else DEFAULT_MODEL
    with model_files(model, base) as files:
        config = model_config(files.settings)
        # The small files first, so that a fault in them shows before gigabytes are fetched.
        tokenizer = load_tokenizer(files.tokenizer(), config)
        mimi = load_mimi(files.mimi(), config.source_codebooks, config.target_codebooks)
        language_model, precision = build_language_model(
            language_model_tensors(files.weights()), config, wanted
        )
        materialize(language_model)
    return LoadedModel(model_name(model), precision, language_model, mimi, tokenizer)


def load_tokenizer(path: Path, config: ModelConfig) -> Tokenizer:
    try:
        tokenizer = Tokenizer(path.read_bytes())
    except RuntimeError as error:
        raise ModelError(f"{path} is not a SentencePiece model") from error
    if len(tokenizer) != config.text_vocabulary:
        raise ModelError(f"{path} has {len(tokenizer)} pieces, not {config.text_vocabulary}")
    return tokenizer


def load_mimi(path: Path, source_codebooks: int, target_codebooks: int) -> Mimi:
    tensors = mimi_tensors(path)
    weights = StoredWeights(tensors, layouts.kyutai(tensors), mx.float32)
    mimi = Mimi(weights, source_codebooks, target_codebooks)
    weights.refuse_unused()
    del tensors, weights
    materialize(mimi)
    return mimi


def build_language_model(
    tensors: Tensors, config: ModelConfig, quantization: Quantization | None = None
) -> tuple[LanguageModel, str]:
    """The model and the name of its precision. Every tensor is checked; none is read yet."""
    dtype = working_precision(half_precision(tensors))
    weights = StoredWeights(tensors, layouts.detect(tensors, config), dtype, quantization)
    language_model = LanguageModel(weights, config)
    weights.refuse_unused()
    precision = f"{weights.bits}bit" if weights.bits else str(dtype).removeprefix("mlx.core.")
    return language_model, precision


def half_precision(tensors: Tensors) -> mx.Dtype:
    return mx.float16 if any(t.dtype == mx.float16 for t in tensors.values()) else mx.bfloat16


def working_precision(half: mx.Dtype) -> mx.Dtype:
    return mx.float32 if backend.device() == "cpu" else half


def materialize(module: object) -> None:
    """One tensor at a time, so that each stored form is freed before the next is read."""
    for name, tensor in tensors_of(module):
        mx.eval(tensor)
        require_finite(name, tensor)
        mx.clear_cache()


def require_finite(name: str, tensor: mx.array) -> None:
    if mx.issubdtype(tensor.dtype, mx.floating) and not mx.isfinite(tensor.max() + tensor.min()):
        raise ModelError(f"The weights are damaged: {name} holds NaN or infinity")
