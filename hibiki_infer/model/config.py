"""The sizes and defaults of one model."""

from dataclasses import dataclass

from hibiki_common.languages import STANDARD_LANGUAGES

# The temporal transformer's KV cache is shared out in pages of this many frames.
PAGE_POSITIONS = 64


@dataclass(frozen=True)
class StackConfig:
    dim: int
    layers: int
    heads: int
    kv_heads: int

    @property
    def head_dim(self) -> int:
        return self.dim // self.heads


@dataclass(frozen=True)
class Conditioner:
    """A learnt vector, added to every input, that asks for the best translation quality."""

    name: str
    rows: int
    dim: int
    index: int


@dataclass(frozen=True)
class SamplingDefaults:
    text_temperature: float = 0.8
    text_top_k: int = 250
    audio_temperature: float = 0.8
    audio_top_k: int = 250


@dataclass(frozen=True)
class ModelConfig:
    temporal: StackConfig
    depformer: StackConfig
    text_vocabulary: int
    audio_vocabulary: int
    # One for each stream: the text, the target's codebooks, then the source's.
    delays: tuple[int, ...]
    # The depformer's weight set for each target codebook.
    schedule: tuple[int, ...]
    context: int
    rope_base: float
    rope_adjacent_pairs: bool
    has_codebook_norms: bool
    # In place of the depformer, whose sizes it has.
    has_parallel_head: bool = False
    embedding_rank: int | None = None
    conditioner: Conditioner | None = None
    sampling: SamplingDefaults = SamplingDefaults()
    languages: tuple[str, ...] = STANDARD_LANGUAGES
    max_piece_seconds: float = 75.0
    # Random weights never say EOS, so their translations end this many frames after the source.
    fixed_tail: int | None = None

    @property
    def target_codebooks(self) -> int:
        return len(self.schedule)

    @property
    def generated_streams(self) -> int:
        return 1 + self.target_codebooks

    @property
    def source_codebooks(self) -> int:
        return len(self.delays) - self.generated_streams

    @property
    def weight_sets(self) -> int:
        return max(self.schedule) + 1

    @property
    def start_tokens(self) -> tuple[int, ...]:
        return (self.text_vocabulary, *[self.audio_vocabulary] * (len(self.delays) - 1))
