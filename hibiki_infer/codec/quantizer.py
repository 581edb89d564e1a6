"""Mimi's residual vector quantizer: latents to codes and back."""

import mlx.core as mx

from hibiki_infer.codec.convolutions import DIM
from hibiki_infer.model.weights import DenseLinear, Weights

CODEBOOKS = 32
CODEBOOK_SIZE = 2048
CODE_DIM = 256


def _codebook(weights: Weights, name: str) -> mx.array:
    weights.tensor(f"{name}._initialized", 1)  # stored, but only training reads it
    usage = weights.tensor(f"{name}.cluster_usage", CODEBOOK_SIZE)
    total = weights.tensor(f"{name}.embedding_sum", CODEBOOK_SIZE, CODE_DIM)
    return total / mx.maximum(usage, 1e-5)[:, None]


class ResidualQuantizer:
    def __init__(self, weights: Weights, name: str, stored: int, used: int) -> None:
        self.input_proj = DenseLinear(
            weights.tensor(f"{name}.input_proj.weight", CODE_DIM, DIM, 1).squeeze(2)
        )
        self.output_proj = DenseLinear(
            weights.tensor(f"{name}.output_proj.weight", DIM, CODE_DIM, 1).squeeze(2)
        )
        codebooks = [_codebook(weights, f"{name}.vq.layers.{i}._codebook") for i in range(stored)]
        self.codebooks = mx.concatenate(codebooks[:used])
        # Split once: indexing would copy a codebook at every use.
        self.each = list(mx.split(self.codebooks, used))
        self.half_norms = [mx.square(codebook).sum(axis=1) / 2 for codebook in self.each]

    def encode(self, latent: mx.array, count: int) -> list[mx.array]:
        residual, codes = self.input_proj(latent), []
        for codebook, half_norms in zip(self.each[:count], self.half_norms, strict=False):
            # The nearest vector, without the term of the distance that is the same for all.
            codes.append(mx.argmax(residual @ codebook.T - half_norms, axis=-1).astype(mx.int32))
            residual = residual - codebook[codes[-1]]
        return codes

    def decode(self, codes: mx.array) -> mx.array:
        offsets = mx.arange(codes.shape[-1]) * CODEBOOK_SIZE
        return self.output_proj(self.codebooks[codes + offsets].sum(axis=-2))


class Quantizer:
    """The first codebook, which holds the meaning, quantizes the latent apart from the rest."""

    def __init__(self, weights: Weights, codebooks: int) -> None:
        self.first = ResidualQuantizer(weights, "quantizer.rvq_first", 1, 1)
        self.rest = ResidualQuantizer(weights, "quantizer.rvq_rest", CODEBOOKS - 1, codebooks - 1)

    def encode(self, latent: mx.array, codebooks: int) -> mx.array:
        codes = self.first.encode(latent, 1) + self.rest.encode(latent, codebooks - 1)
        return mx.stack(codes, axis=-1)

    def decode(self, codes: mx.array) -> mx.array:
        return self.first.decode(codes[..., :1]) + self.rest.decode(codes[..., 1:])
