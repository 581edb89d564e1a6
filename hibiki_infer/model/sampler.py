"""Top-k sampling for a batch in which each row has its own temperature and random stream."""

from collections.abc import Callable

import mlx.core as mx

from hibiki_infer.model.config import SamplingDefaults

Choose = Callable[[int | slice, mx.array], mx.array]
"""From a stream's index and its logits `[rows, vocabulary]` to its tokens `[rows]`.

With a slice of the streams, both have a first axis for those.
"""

# So cold that only the best logit is left. A power of two divides exactly, and so makes no ties.
GREEDY_TEMPERATURE = 2.0**-64


class Sampler:
    """Chooses one step's tokens. Each takes a single random number, so the host can draw them."""

    def __init__(self, defaults: SamplingDefaults, temperatures: mx.array, draws: mx.array) -> None:
        """`temperatures` is `[rows, (text, audio)]`; `draws` is `[rows, streams]`, in [0, 1)."""
        self.defaults = defaults
        self.temperatures = mx.split(mx.maximum(temperatures, GREEDY_TEMPERATURE), 2, axis=1)
        self.draws = list(mx.split(draws, draws.shape[1], axis=1))

    def __call__(self, streams: int | slice, logits: mx.array) -> mx.array:
        is_audio = streams != 0
        top_k = self.defaults.audio_top_k if is_audio else self.defaults.text_top_k
        draws = self.draws[streams] if isinstance(streams, int) else mx.stack(self.draws[streams])
        rank = max(logits.shape[-1] - top_k, 0)
        kth_best = mx.partition(logits, rank, axis=-1)[..., rank : rank + 1]
        scores = mx.where(logits >= kth_best, logits / self.temperatures[is_audio], -mx.inf)
        cumulative = mx.cumsum(mx.softmax(scores, axis=-1), axis=-1)
        return mx.argmax(cumulative > draws * cumulative[..., -1:], axis=-1)
