"""Writes the files of a self-contained model folder."""

import json
import struct
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import mlx.core as mx
import numpy as np

from hibiki_common.files import replacing
from hibiki_infer.checkpoint.config_file import FORMAT_VERSION, Settings, model_config
from hibiki_infer.checkpoint.loader import require_finite
from hibiki_infer.checkpoint.sources import ModelFiles
from hibiki_infer.checkpoint.tensor_files import Tensors, mimi_tensors
from hibiki_infer.model.config import ModelConfig

WEIGHTS_NAME = "hibiki.safetensors"
MIMI_NAME = "mimi.safetensors"
TOKENIZER_NAME = "tokenizer.model"

_DTYPE_NAMES = {mx.float32: "F32", mx.float16: "F16", mx.bfloat16: "BF16", mx.uint32: "U32"}


@dataclass(frozen=True)
class Traits:
    """What a fine-tune knows better than the config that it was started from."""

    languages: tuple[str, ...] | None = None
    max_piece_seconds: float | None = None
    text_temperature: float | None = None


SAME_TRAITS = Traits()


def write_companions(folder: Path, files: ModelFiles, traits: Traits, changes: Settings) -> None:
    """Write all but the weights: Mimi, the tokenizer, and the config with those changes."""
    with replacing(folder / TOKENIZER_NAME) as file:
        file.write(files.tokenizer().read_bytes())
    write_tensors(folder / MIMI_NAME, mimi_tensors(files.mimi()))
    names = {"moshi_name": WEIGHTS_NAME, "mimi_name": MIMI_NAME, "tokenizer_name": TOKENIZER_NAME}
    settings = files.settings | names | _traits(model_config(files.settings), traits) | changes
    with replacing(folder / "config.json") as file:
        file.write(json.dumps(settings, indent=2).encode() + b"\n")


def origin(model: str, base: str | None) -> Settings:
    return {"model": model, "base": base, "by": f"hibiki-mlx {version('hibiki-mlx')}"}


def _traits(config: ModelConfig, traits: Traits) -> Settings:
    sampling = config.sampling
    if traits.text_temperature is not None:
        sampling = replace(sampling, text_temperature=traits.text_temperature)
    return {
        "format_version": FORMAT_VERSION,
        "languages": {"source": traits.languages or config.languages, "target": "en"},
        "max_piece_seconds": traits.max_piece_seconds or config.max_piece_seconds,
        "lm_gen_config": {
            "temp": sampling.audio_temperature,
            "top_k": sampling.audio_top_k,
            "temp_text": sampling.text_temperature,
            "top_k_text": sampling.text_top_k,
        },
    }


def write_tensors(path: Path, tensors: Tensors, metadata: dict[str, str] | None = None) -> None:
    """Writes safetensors, emptying `tensors` as it goes. MLX's writer holds them all at once."""
    header: dict[str, object] = {"__metadata__": metadata} if metadata else {}
    offset = 0
    for name in tensors:
        dtype, shape, size = tensors[name].dtype, tensors[name].shape, tensors[name].nbytes
        span = [offset, offset + size]
        offset += size
        header[name] = {"dtype": _DTYPE_NAMES[dtype], "shape": shape, "data_offsets": span}
    encoded = json.dumps(header).encode()
    encoded += b" " * (-len(encoded) % 8)
    with replacing(path, durably=True) as file:
        file.write(struct.pack("<Q", len(encoded)) + encoded)
        for name in list(tensors):
            tensor = tensors.pop(name)
            require_finite(name, tensor)
            file.write(np.asarray(mx.contiguous(tensor).view(mx.uint8)).data)
            mx.clear_cache()
