"""Adds a layer's branch to the residual stream, and normalizes the sum for the next branch."""

import mlx.core as mx

from hibiki_infer.kernels.launch import Kernel

_KERNEL = Kernel("add_norm", "x branch alpha", "summed normed")


def rms_norm(x: mx.array, alpha: mx.array) -> mx.array:
    return mx.fast.rms_norm(x, alpha, 1e-8)


def add_norm(x: mx.array, branch: mx.array, alpha: mx.array) -> tuple[mx.array, mx.array]:
    """The sum `[rows, dim]`, and its RMSNorm with the gain `alpha`."""
    # Not `mx.addmm`: cuBLAS's 16-bit kernels for it crash when processes share a Hopper card.
    summed = x + branch
    return summed, rms_norm(summed, alpha)


def add_norm_kernel(x: mx.array, branch: mx.array, alpha: mx.array) -> tuple[mx.array, mx.array]:
    summed, normed = _KERNEL([x, branch, alpha], [x.shape, x.shape], groups=len(x))
    return summed, normed
