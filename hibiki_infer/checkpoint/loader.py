"""Loads a model: its language model, its codec and its tokenizer."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import mlx.core as mx

from hibiki_infer import backend
from hibiki_infer.checkpoint import layouts
from hibiki_infer.checkpoint.advice import naming_ways_out, warn_if_too_slow
from hibiki_infer.checkpoint.config_file import model_config
from hibiki_infer.checkpoint.sources import DEFAULT_BY_BITS, DEFAULT_MODEL, model_files, model_name
from hibiki_infer.checkpoint.stored_weights import Quantization, ReadWeights, StoredWeights
from hibiki_infer.checkpoint.tensor_files import Tensors, language_model_tensors, mimi_tensors
from hibiki_infer.codec.mimi import Mimi
from hibiki_infer.errors import ModelError
from hibiki_infer.kernels.checks import checked_operations
from hibiki_infer.kernels.operations import Operations
from hibiki_infer.model.config import ModelConfig
from hibiki_infer.model.language_model import LanguageModel
from hibiki_infer.model.weights import DenseLinear, QuantizedLinear, parts_of, tensors_of
from hibiki_infer.tokenizer import Tokenizer

BITS = {"4bit": 4, "6bit": 6, "8bit": 8}
# Quantized weights are also kept expanded if that takes no more of a card's memory than this.
EXPANDED_SHARE = 0.25


@dataclass(frozen=True)
class LoadedModel:
    name: str
    precision: str
    language_model: LanguageModel
    mimi: Mimi
    tokenizer: Tokenizer
    operations: Operations
    # Why each kernel that is not among the operations was left out.
    unused_kernels: Mapping[str, str]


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
    with naming_ways_out(model), model_files(model, base) as files:
        config = model_config(files.settings)
        warn_if_too_slow(model, config)
        # The small files first, so that a fault in them shows before gigabytes are fetched.
        tokenizer = load_tokenizer(files.tokenizer(), config)
        mimi = load_mimi(files.mimi(), config.source_codebooks, config.target_codebooks)
        tensors = language_model_tensors(files.weights())
        language_model, precision = read_language_model(tensors, config, wanted)
    return prepare(model_name(model), precision, language_model, mimi, tokenizer)


def prepare(
    name: str, precision: str, language_model: LanguageModel, mimi: Mimi, tokenizer: Tokenizer
) -> LoadedModel:
    """Fits a model to this device: expands its weights if that pays, and picks its kernels."""
    expand_if_room(language_model)
    operations, unused_kernels = checked_operations(language_model, mimi)
    return LoadedModel(name, precision, language_model, mimi, tokenizer, operations, unused_kernels)


def expand_if_room(model: object) -> None:
    """Gives quantized layers 16-bit weights on CUDA, whose quantized matmul is slow."""
    layers = [part for _, part in parts_of(model) if isinstance(part, QuantizedLinear)]
    size = sum(layer.packed.nbytes * 16 // layer.bits for layer in layers)
    if backend.device() == "cuda" and size <= EXPANDED_SHARE * backend.device_memory_bytes():
        for layer in layers:
            layer.expanded = DenseLinear(layer.dequantized(layer.scales.dtype))
            mx.eval(layer.expanded.transposed)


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
    weights = ReadWeights(tensors, layouts.kyutai(tensors), mx.float32)
    mimi = Mimi(weights, source_codebooks, target_codebooks, working_precision(mx.float16))
    weights.refuse_unused()
    materialize(mimi)
    return mimi


def check_language_model(
    tensors: Tensors, config: ModelConfig, quantization: Quantization | None = None
) -> str:
    """Checks every tensor's name and shape, reading none. Gives the name of the precision."""
    dtype = working_precision(half_precision(tensors))
    weights = StoredWeights(tensors, layouts.detect(tensors, config), dtype, quantization)
    LanguageModel(weights, config)
    weights.refuse_unused()
    return f"{weights.bits}bit" if weights.bits else str(dtype).removeprefix("mlx.core.")


def read_language_model(
    tensors: Tensors, config: ModelConfig, quantization: Quantization | None = None
) -> tuple[LanguageModel, str]:
    """The model in memory, and the name of its precision. It empties `tensors`."""
    precision = check_language_model(tensors, config, quantization)
    dtype = working_precision(half_precision(tensors))
    weights = ReadWeights(tensors, layouts.detect(tensors, config), dtype, quantization)
    language_model = LanguageModel(weights, config)
    materialize(language_model)
    return language_model, precision


def half_precision(tensors: Tensors) -> mx.Dtype:
    return mx.float16 if any(t.dtype == mx.float16 for t in tensors.values()) else mx.bfloat16


def working_precision(half: mx.Dtype) -> mx.Dtype:
    return mx.float32 if backend.device() == "cpu" else half


def materialize(module: object) -> None:
    """Computes and checks a module's tensors one at a time, freeing what each was made from."""
    for name, tensor in tensors_of(module):
        mx.eval(tensor)
        require_finite(name, tensor)
        mx.clear_cache()


def require_finite(name: str, tensor: mx.array) -> None:
    if mx.issubdtype(tensor.dtype, mx.floating) and not mx.isfinite(tensor.max() + tensor.min()):
        raise ModelError(f"The weights are damaged: {name} holds NaN or infinity")
