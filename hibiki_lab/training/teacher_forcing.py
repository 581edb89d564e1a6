"""The model's own layers over whole examples at once, with every token given, not sampled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import mlx.core as mx
import numpy as np

from hibiki_infer.frames import Tokens
from hibiki_infer.model.config import ModelConfig
from hibiki_infer.model.language_model import CodebookHead, LanguageModel
from hibiki_infer.model.layer import run_layers
from hibiki_infer.model.temporal import TemporalTransformer


@dataclass(frozen=True)
class Steps:
    """Examples as the engine would run them. Only `fed` is padded; the rest lie end to end."""

    fed: mx.array  # [examples, longest, streams]
    real: mx.array  # [steps]: where each lies among those of `fed`
    said: mx.array  # [generated streams, steps]
    # False while a stream is still waiting out its delay.
    has_begun: mx.array  # [generated streams, steps]

    @classmethod
    def of(cls, examples: Sequence[Tokens], config: ModelConfig) -> Self:
        """Lay out undelayed `[frames, streams]` examples, with a step for each frame."""
        lengths = np.array([len(example) for example in examples])
        longest = max(map(len, examples))
        frames = np.stack([np.pad(e, [(0, longest - len(e)), (0, 0)]) for e in examples])
        steps, streams = np.arange(longest)[:, None], np.arange(len(config.delays))
        current, generated = steps - np.array(config.delays), config.generated_streams
        # A generated stream is fed what the step before said.
        heard = current - (streams < generated)
        fed = np.where(current > 0, frames[:, heard.clip(0), streams], config.start_tokens)
        is_real = lengths[:, None] > steps.T
        said = frames[:, current.clip(0), streams][is_real]
        has_begun = np.broadcast_to(current >= 0, frames.shape)[is_real]
        return cls(
            mx.array(fed.astype(np.int32)),
            mx.array(np.flatnonzero(is_real).astype(np.int32)),
            mx.array(said.T[:generated]),
            mx.array(has_begun.T[:generated]),
        )

    def __getitem__(self, some: slice) -> Self:
        said, has_begun = self.said[:, some], self.has_begun[:, some]
        return replace(self, real=self.real[some], said=said, has_begun=has_begun)


def forced_logits(model: LanguageModel, steps: Steps) -> tuple[mx.array, mx.array]:
    """The text's `[steps, vocabulary]` and the codebooks' `[codebooks, steps, vocabulary]`."""
    hidden = hidden_states(model.temporal, steps)
    return model.text_head(hidden), codebook_logits(model.codebook_head, hidden, steps)


def hidden_states(temporal: TemporalTransformer, steps: Steps) -> mx.array:
    """Run the temporal transformer over whole examples, giving `[steps, dim]`."""
    sizes, (examples, longest, _) = temporal.config.temporal, steps.fed.shape
    ago = mx.arange(longest)[:, None] - mx.arange(longest)
    in_window = (ago >= 0) & (ago < temporal.config.context)

    def attend(_layer: int, qkv: mx.array) -> mx.array:
        heads = qkv.reshape(examples, longest, -1, sizes.head_dim).swapaxes(1, 2)
        queries, keys, values = mx.split(heads, [sizes.heads, sizes.heads + sizes.kv_heads], axis=1)
        queries, keys = temporal.attention.rotate(queries, 0), temporal.attention.rotate(keys, 0)
        read = mx.fast.scaled_dot_product_attention(
            queries, keys, values, scale=sizes.head_dim**-0.5, mask=in_window
        )
        return read.swapaxes(1, 2).reshape(-1, sizes.dim)

    x = temporal.embedding(steps.fed.flatten(0, 1))
    x = run_layers(temporal.layers, x, mx.zeros_like(x), attend)
    return temporal.out_norm(x[steps.real])


def codebook_logits(head: CodebookHead, hidden: mx.array, steps: Steps) -> mx.array:
    """Run a codebook head with each step as a row of a batch, as it sees only one at a time."""
    logits = []

    def force(streams: int | slice, scores: mx.array) -> mx.array:
        logits.append(scores.reshape(-1, *scores.shape[-2:]))
        return steps.said[streams]

    previous = steps.fed.flatten(0, 1)[steps.real, 1 : len(steps.said)]
    head(hidden, steps.said[0], previous, force)
    return mx.concatenate(logits)
