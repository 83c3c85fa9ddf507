"""Numerically stable sigmoid, softplus, softmax, log-sum-exp and cross-entropy.

All are differentiable, and none overflows for large scores.
"""

import numpy as np

from fivefold.arrays import Array
from fivefold.autodiff.tracer import Pullback, primitive
from fivefold.errors import InputError
from fivefold.kernels import neural_net


@primitive
def sigmoid(z: Array) -> tuple[Array, Pullback]:
    """Returns 1 / (1 + exp(−z)), which turns a score into a probability."""
    with np.errstate(over="ignore"):  # 1 / infinity is the right answer
        p = 1 / (1 + np.exp(np.negative(z)))
    return p, lambda upstream: upstream * p * (1 - p)


@primitive
def softplus(z: Array) -> tuple[Array, Pullback]:
    """Returns log(1 + exp(z))."""
    return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))), lambda upstream: upstream * sigmoid(z)


@primitive
def softmax(scores: Array, axis: int | None = -1) -> tuple[Array, Pullback]:
    """Returns exp(s) / Σ exp(s) along an axis, which turns scores into probabilities."""
    p = np.exp(scores - np.max(scores, axis, keepdims=True))
    p /= p.sum(axis, keepdims=True)
    return p, lambda upstream: p * (upstream - (upstream * p).sum(axis, keepdims=True))


@primitive
def logsumexp(
    scores: Array, axis: int | None = None, keepdims: bool = False
) -> tuple[Array, Pullback]:
    """Returns log Σ exp(s), along an axis or over the whole array."""
    top = np.nan_to_num(np.max(scores, axis, keepdims=True))  # inf − inf would be NaN
    total = top + np.log(np.exp(scores - top).sum(axis, keepdims=True))
    return (
        total if keepdims else total.squeeze(axis)[()],
        lambda upstream: upstream.reshape(total.shape) * softmax(scores, axis),
    )


def cross_entropy(scores: Array, y: Array) -> Array:
    """Returns −log softmax(s)[y] for each row s of `scores`, which is [rows, classes]."""
    if scores.dtype.kind == "O":  # SymPy symbols, which the compiled kernel cannot take
        return np.log(np.exp(scores - scores[np.arange(len(y)), y][:, None]).sum(axis=1))
    return _fused_cross_entropy(scores if scores.dtype.kind == "f" else scores.astype(float), y)


@primitive
def _fused_cross_entropy(scores: Array, y: Array) -> tuple[Array, Pullback]:
    losses, slope = np.empty(len(scores), scores.dtype), np.empty(scores.shape, scores.dtype)
    if not neural_net.cross_entropy_and_slope(
        np.ascontiguousarray(scores), y.astype(np.intp), losses, slope
    ):
        raise InputError(f"y must hold one class index below {scores.shape[1]} for each row.")
    return losses, lambda upstream: upstream[:, None] * slope
