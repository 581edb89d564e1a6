"""Top-k sampling for a batch in which each row has its own temperature and random stream."""

from collections.abc import Callable

import mlx.core as mx

from hibiki_infer.kernels.operations import PLAIN, Operations
from hibiki_infer.model.config import SamplingDefaults

Choose = Callable[[int | slice, mx.array], mx.array]
"""From a stream's index and its logits `[rows, vocabulary]` to its tokens `[rows]`.

With a slice of the streams, both have a first axis for those.
"""

# So cold that only the best logit is left. A power of two divides exactly, and so makes no ties.
GREEDY_TEMPERATURE = 2.0**-64


class Sampler:
    """Chooses one step's tokens. Each takes a single random number, so the host can draw them."""

    def __init__(
        self, defaults: SamplingDefaults, draws: mx.array, operations: Operations = PLAIN
    ) -> None:
        """`draws` is `[streams, rows, 2]`: a number in [0, 1), and a temperature above 0."""
        self._defaults, self._sample = defaults, operations.sample
        self._draws = list(mx.split(draws.flatten(0, 1), len(draws)))

    def __call__(self, streams: int | slice, logits: mx.array) -> mx.array:
        top_k = self._defaults.text_top_k if streams == 0 else self._defaults.audio_top_k
        if isinstance(streams, int):
            return self._sample(logits, self._draws[streams], top_k)
        tokens = self._sample(logits.flatten(0, 1), mx.concatenate(self._draws[streams]), top_k)
        return tokens.reshape(logits.shape[:2])
