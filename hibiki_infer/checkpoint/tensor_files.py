"""Opens safetensors files lazily, with their tensors under Kyutai's names."""

import re
from pathlib import Path
from typing import cast

import mlx.core as mx

from hibiki_infer.codec.transformer import HEAD_DIM
from hibiki_infer.errors import ModelError

Tensors = dict[str, mx.array]

# From the names that the transformers library gives Mimi's tensors.
_MIMI_RENAMES = {
    r"^(decoder)\.layers\.(2|5|8|11)\.conv": r"\1.model.\2.convtr.convtr",
    r"^(encoder|decoder)\.layers\.(.+)\.conv": r"\1.model.\2.conv.conv",
    r"^downsample\.conv": "downsample.conv.conv.conv",
    r"^upsample\.conv": "upsample.convtr.convtr.convtr",
    r"(?<=_transformer\.)layers": "transformer.layers",
    r"semantic_\w+": "rvq_first",
    r"acoustic_\w+": "rvq_rest",
    r"(layers\.\d+)\.codebook": r"vq.\1._codebook",
    r"embed_sum$": "embedding_sum",
    r"initialized$": "_initialized",
    r"input_layernorm": "norm1",
    r"post_attention_layernorm": "norm2",
    r"self_attn_layer_scale": "layer_scale_1",
    r"mlp_layer_scale": "layer_scale_2",
    r"mlp\.fc": "linear",
    r"\.o_proj": ".out_proj",
}


def _open(path: Path) -> Tensors:
    try:
        return cast(Tensors, mx.load(str(path), format="safetensors"))
    except (RuntimeError, ValueError) as error:
        raise ModelError(f"{path} is not a whole safetensors file: {error}") from error


def language_model_tensors(paths: list[Path]) -> Tensors:
    tensors: Tensors = {}
    for path in paths:
        stored = _open(path)
        # Soniqo calls both stacks `layers`. Only the depformer numbers its gatings.
        is_depformer = any(re.match(r"layers\.\d+\.gating\.\d", name) for name in stored)
        stack = "depformer" if is_depformer else "transformer"
        tensors |= {re.sub(r"^(?=layers\.)", f"{stack}.", n): t for n, t in stored.items()}
    return tensors


def mimi_tensors(path: Path) -> Tensors:
    stored = _open(path)
    if not any(".q_proj." in name for name in stored):
        return stored
    tensors = {}
    for name, tensor in stored.items():
        for pattern, replacement in _MIMI_RENAMES.items():
            name = re.sub(pattern, replacement, name)
        tensors[name] = tensor
    for attention in {name.rsplit(".", 2)[0] for name in tensors if ".self_attn." in name}:
        try:
            q, k, v = (tensors.pop(f"{attention}.{part}_proj.weight") for part in "qkv")
        except KeyError as error:
            raise ModelError(f"The checkpoint lacks the tensor {error.args[0]}") from error
        mx.eval(q, k, v)  # so that the GPU does not wait for the disk
        tensors[f"{attention}.in_proj_weight"] = mx.concatenate([_paired(q), _paired(k), v])
    return tensors


def _paired(projection: mx.array) -> mx.array:
    """Reorder a head's outputs from RoPE on its two halves to RoPE on adjacent pairs."""
    halves = projection.reshape(-1, 2, HEAD_DIM // 2, projection.shape[1])
    return halves.swapaxes(1, 2).reshape(projection.shape)
