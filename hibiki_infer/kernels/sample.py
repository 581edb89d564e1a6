"""Top-k sampling, from a single random number for each token."""

import mlx.core as mx

from hibiki_infer.kernels.launch import Kernel

_KERNEL = Kernel("sample", "logits draws", "token")


def sample(logits: mx.array, draws: mx.array, top_k: int) -> mx.array:
    """A token for each row of `logits`. Its `draws` are a number in [0, 1) and a temperature."""
    draw, temperature = mx.split(draws, 2, axis=1)
    rank = max(logits.shape[1] - top_k, 0)
    kth_best = mx.partition(logits, rank, axis=1)[:, rank : rank + 1]
    scores = mx.where(logits >= kth_best, logits / temperature, -mx.inf)
    cumulative = mx.cumsum(mx.softmax(scores, axis=1), axis=1)
    return mx.argmax(cumulative > draw * cumulative[:, -1:], axis=1).astype(mx.int32)


def sample_kernel(logits: mx.array, draws: mx.array, top_k: int) -> mx.array:
    rows, vocabulary = logits.shape
    if vocabulary % 8 or logits.dtype.size != 2:
        raise ValueError("it needs 16-bit logits, in multiples of eight")
    top_k = min(top_k, vocabulary)
    return _KERNEL([logits, draws], [(rows,)], groups=rows, dtype=mx.int32, TOP_K=top_k)[0]
