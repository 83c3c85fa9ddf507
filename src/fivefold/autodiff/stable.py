"""Functions of exponentials, written so that no score is large enough to overflow them."""

import numpy as np

from fivefold.arrays import Array
from fivefold.autodiff.tracer import Pullback, primitive
from fivefold.errors import InputError
from fivefold.kernels import dense


@primitive
def sigmoid(z: Array) -> tuple[Array, Pullback]:
    """1 / (1 + exp(−z)): a score as a probability."""
    with np.errstate(over="ignore"):  # 1 / infinity is the right answer
        p = 1 / (1 + np.exp(np.negative(z)))
    return p, lambda upstream: upstream * p * (1 - p)


@primitive
def softplus(z: Array) -> tuple[Array, Pullback]:
    """log(1 + exp(z))."""
    return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z))), lambda upstream: upstream * sigmoid(z)


@primitive
def softmax(scores: Array, axis: int | None = -1) -> tuple[Array, Pullback]:
    """exp(s) / Σ exp(s) along an axis: scores as probabilities."""
    p = np.exp(scores - np.max(scores, axis, keepdims=True))
    p /= p.sum(axis, keepdims=True)
    return p, lambda upstream: p * (upstream - (upstream * p).sum(axis, keepdims=True))


@primitive
def logsumexp(
    scores: Array, axis: int | None = None, keepdims: bool = False
) -> tuple[Array, Pullback]:
    """log Σ exp(s), along an axis or over everything."""
    top = np.nan_to_num(np.max(scores, axis, keepdims=True))  # infinity less itself would be NaN
    total = top + np.log(np.exp(scores - top).sum(axis, keepdims=True))
    return (
        total if keepdims else total.squeeze(axis)[()],
        lambda upstream: upstream.reshape(total.shape) * softmax(scores, axis),
    )


def cross_entropy(scores: Array, y: Array) -> Array:
    """−log softmax(s)[y] for each row of scores, [rows, classes]."""
    if scores.dtype.kind == "O":  # symbols, which no kernel takes
        return np.log(np.exp(scores - scores[np.arange(len(y)), y][:, None]).sum(axis=1))
    return _fused_cross_entropy(scores if scores.dtype.kind == "f" else scores.astype(float), y)


@primitive
def _fused_cross_entropy(scores: Array, y: Array) -> tuple[Array, Pullback]:
    losses, slope = np.empty(len(scores), scores.dtype), np.empty(scores.shape, scores.dtype)
    if not dense.cross_entropy(np.ascontiguousarray(scores), y.astype(np.intp), losses, slope):
        raise InputError(f"y must hold one class index below {scores.shape[1]} for each row.")
    return losses, lambda upstream: upstream[:, None] * slope
