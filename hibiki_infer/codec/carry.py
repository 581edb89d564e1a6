"""The inputs that Mimi's convolutions carry from one block of a stream to the next."""

import math
from itertools import accumulate

import mlx.core as mx


class Carry:
    """One block's access to the past: each causal layer prepends what it kept last time.

    A stream's state is one flat vector, all zeros at first, so that any streams can be
    stacked into a batch. `sizes` lists its parts in the order in which the layers run.
    """

    def __init__(self, state: mx.array, sizes: list[int], is_fresh: mx.array) -> None:
        self.is_fresh = is_fresh  # [streams, 1]: whether this is the stream's first block
        self._past = iter(mx.split(state, list(accumulate(sizes[:-1])), axis=1))
        self._kept: list[mx.array] = []

    def extend(self, x: mx.array, steps: int) -> mx.array:
        """`x` `[streams, ..., time, channels]`, preceded by the `steps` that came before it."""
        past = next(self._past).reshape(*x.shape[:-2], steps, x.shape[-1])
        extended = mx.concatenate([past, x], axis=-2)
        self._kept.append(extended[..., -steps:, :].reshape(len(x), math.prod(past.shape[1:])))
        return extended

    def next_state(self) -> mx.array:
        return mx.concatenate(self._kept, axis=1)
