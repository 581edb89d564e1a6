"""The depformer's attention, over the codebooks of a single step."""

import math

import mlx.core as mx

from hibiki_infer.kernels.launch import THREADS, Kernel

_KERNEL = Kernel("step_attention", "qkv past", "out kept")


def step_attention(qkv: mx.array, past: mx.array, head_dim: int) -> tuple[mx.array, mx.array]:
    """What the heads read `[rows, dim]`, and `past` with this codebook's entry added.

    `past` is `[rows, codebooks so far, 2 * dim]`: each entry's keys, then its values.
    """
    rows, dim = len(qkv), qkv.shape[1] // 3
    kept = mx.concatenate([past, qkv[:, None, dim:]], axis=1)
    keys, values = mx.split(kept.reshape(*kept.shape[:2], -1, head_dim).swapaxes(1, 2), 2, axis=1)
    queries = qkv[:, :dim].reshape(rows, -1, 1, head_dim)
    read = mx.fast.scaled_dot_product_attention(queries, keys, values, scale=head_dim**-0.5)
    return read.reshape(rows, dim), kept


def step_attention_kernel(
    qkv: mx.array, past: mx.array, head_dim: int
) -> tuple[mx.array, mx.array]:
    rows, count, width = past.shape
    shapes = [(rows, width // 2), (rows, count + 1, width)]
    groups = math.ceil(rows * width / 2 / 8 / THREADS)
    read, kept = _KERNEL([qkv, past], shapes, groups, HEAD_DIM=head_dim)
    return read, kept
