"""Hibiki-Zero 3B's shapes with random weights: as much work as the real one, and no download."""

import math
from collections.abc import Sequence

import mlx.core as mx

from hibiki_common.words import Word
from hibiki_infer.checkpoint.loader import (
    LoadedModel,
    materialize,
    parse_quantization,
    prepare,
    working_precision,
)
from hibiki_infer.checkpoint.stored_weights import Quantization
from hibiki_infer.codec.mimi import Mimi
from hibiki_infer.frames import FRAME_RATE, Tokens
from hibiki_infer.model.config import ModelConfig, StackConfig
from hibiki_infer.model.language_model import LanguageModel
from hibiki_infer.model.weights import DenseLinear, Linear
from hibiki_infer.tokenizer import Tokenizer

_CODEBOOK_DELAYS = (0, *[2] * 15)
ZERO_3B = ModelConfig(
    temporal=StackConfig(dim=2048, layers=28, heads=16, kv_heads=8),
    depformer=StackConfig(dim=1024, layers=6, heads=16, kv_heads=16),
    text_vocabulary=48_000,
    audio_vocabulary=2048,
    delays=(0, *_CODEBOOK_DELAYS, *_CODEBOOK_DELAYS),
    schedule=(*range(8), *[8] * 8),
    context=3000,
    rope_base=20_000.0,
    rope_adjacent_pairs=False,
    has_codebook_norms=True,
    fixed_tail=25,
)


class RandomWeights:
    def __init__(self, dtype: mx.Dtype, quantization: Quantization | None = None) -> None:
        self._dtype, self._quantization = dtype, quantization

    def outputs(self, name: str) -> int:
        return 16384 if name.startswith("transformer") else 8192

    def tensor(self, name: str, *shape: int) -> mx.array:
        if math.prod(shape) == shape[-1]:
            return mx.ones(shape, self._dtype)
        return mx.random.normal(shape, self._dtype, scale=math.prod(shape[1:]) ** -0.5)

    def linear(self, name: str, outputs: int, inputs: int) -> Linear:
        matrix = self.tensor(name, outputs, inputs)
        found = self._quantization.apply(matrix) if self._quantization else matrix
        return DenseLinear(found) if isinstance(found, mx.array) else found


class NumberTokenizer(Tokenizer):
    """Reads every fifth token as a word, which is about the pace of speech."""

    def __init__(self) -> None:
        pass

    def words(self, text_tokens: Tokens | Sequence[int]) -> list[Word]:
        return [
            Word(str(text_tokens[frame]), frame / FRAME_RATE, (frame + 1) / FRAME_RATE)
            for frame in range(0, len(text_tokens), 5)
        ]


def random_model(quantization: str | None, config: ModelConfig = ZERO_3B) -> LoadedModel:
    # As published: Soniqo's quantized builds compute in float16, and Kyutai's in bfloat16.
    dtype = mx.float16 if quantization else mx.bfloat16
    language_model = LanguageModel(RandomWeights(dtype, parse_quantization(quantization)), config)
    mimi = Mimi(
        RandomWeights(mx.float32),
        config.source_codebooks,
        config.target_codebooks,
        working_precision(mx.float16),
    )
    materialize(language_model)
    materialize(mimi)
    precision = quantization or "bfloat16"
    return prepare("random weights", precision, language_model, mimi, NumberTokenizer())
