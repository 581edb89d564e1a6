"""A parallel head's first weights, which are the depformer's."""

import mlx.core as mx

from hibiki_infer.checkpoint.tensor_files import Tensors
from hibiki_infer.model.config import ModelConfig
from hibiki_infer.model.depformer import Codebook
from hibiki_lab.training.parameters import Parameters

# Of each layer: its name in the head, and in the depformer's first weight set.
_LAYER_TENSORS = {
    "norm1.alpha": "norm1.alpha",
    "norm2.alpha": "norm2.alpha",
    "self_attn.in_projs.0.weight": "self_attn.in_projs.0.weight",
    "self_attn.out_projs.0.weight": "self_attn.out_projs.0.weight",
    "gating.linear_in.weight": "gating.0.linear_in.weight",
    "gating.linear_out.weight": "gating.0.linear_out.weight",
}


def initial_head(stored: Tensors, config: ModelConfig) -> Tensors:
    """Build a parallel head from each codebook's own parts and the first codebook's layers."""
    books, dim = range(config.target_codebooks), config.depformer.dim
    text, *embeddings = (Codebook(Parameters(stored), config, book).embedding for book in books)

    def norms(part: str, absent: mx.array) -> mx.array:
        return mx.stack([stored.get(f"depformer_norms.{book}.{part}", absent) for book in books])

    head = {
        "in.weight": mx.concatenate([stored[f"depformer_in.{w}.weight"] for w in config.schedule]),
        "text_emb.weight": text,
        # The depformer never reads its last codebook, and so has no table for it.
        "previous_emb.weight": mx.concatenate([*embeddings, mx.zeros_like(embeddings[0])]),
        "position_emb.weight": mx.zeros((len(books), dim)),
        "norms.weight": norms("weight", mx.ones(dim)),
        "norms.bias": norms("bias", mx.zeros(dim)),
        "linears.weight": mx.concatenate([stored[f"linears.{book}.weight"] for book in books]),
    }
    for layer in (f"layers.{index}" for index in range(config.depformer.layers)):
        for ours, theirs in _LAYER_TENSORS.items():
            head[f"{layer}.{ours}"] = stored[f"depformer.{layer}.{theirs}"]
    return {f"parallel_head.{name}": tensor.astype(mx.float32) for name, tensor in head.items()}


def without_depformer(stored: Tensors) -> Tensors:
    return {name: stored[name] for name in stored if not name.startswith(("depformer", "linears."))}
