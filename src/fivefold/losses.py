"""Losses: how wrong a score is, row by row.

Scores are [rows] for one output and [rows, outputs] otherwise. Any NumPy function
`(scores, y) -> loss per row` is a loss; `objective.protocols.Loss` lists what a class may add.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fivefold.arrays import Array
from fivefold.autodiff.stable import cross_entropy, sigmoid, softmax, softplus
from fivefold.errors import InputError, check_share
from fivefold.objective.protocols import Invariance
from fivefold.objective.settings import check_size

__all__ = [
    "Absolute",
    "CrossEntropy",
    "Hinge",
    "Huber",
    "Poisson",
    "Quantile",
    "Squared",
    "ZeroOne",
    "softmax",
]

_CORNER = 0.05  # standard deviations of y: wide enough for Newton, too narrow to move the answer


def _over_outputs(losses: Array) -> Array:
    return losses if losses.ndim == 1 else np.sum(losses, axis=1)


def _ramp(x: Array, rounding: float) -> Array:
    """max(0, x), with a parabola in place of the corner for |x| below `rounding`."""
    ramp = np.maximum(x, 0)
    if rounding:
        return ramp + np.square(np.maximum(rounding - np.abs(x), 0)) / (4 * rounding)
    return ramp


def _signs(scores: Array, y: Array) -> Array:
    """Two classes as −1 and +1."""
    return (2 * y - 1).astype(scores.dtype)


def _one_hot(scores: Array, y: Array) -> Array:
    return y[:, None] == np.arange(scores.shape[1])


@dataclass(frozen=True)
class Squared:
    """(y − s)². The best constant is the mean."""

    quadratic: ClassVar[bool] = True
    invariance: ClassVar[Invariance] = "affine"

    def __call__(self, scores: Array, y: Array) -> Array:
        return _over_outputs(np.square(scores - y))

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Array]:
        return 2 * (scores - y), np.full_like(scores, 2)


@dataclass(frozen=True)
class Absolute:
    """|y − s|. The best constant is the median."""

    kinked: ClassVar[bool] = True
    invariance: ClassVar[Invariance] = "monotone"

    def __call__(self, scores: Array, y: Array, rounding: float = 0.0) -> Array:
        residual = scores - y
        return _over_outputs(
            2 * _ramp(residual, rounding) - residual if rounding else abs(residual)
        )

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Array]:
        return np.sign(scores - y), np.zeros_like(scores)

    def smoothed(self) -> "Huber":
        return Huber(_CORNER)

    def best_constant(self, y: Array, weights: Array | None) -> float:
        return float(np.quantile(y, 0.5, weights=weights, method="inverted_cdf"))


@dataclass(frozen=True)
class Huber:
    """r²/2 for a residual r within delta, and delta (|r| − delta/2) beyond: outliers pull less."""

    delta: float = 1.0

    def __post_init__(self) -> None:
        check_size("delta", self.delta)

    def __call__(self, scores: Array, y: Array) -> Array:
        residual = scores - y
        clipped = np.clip(residual, -float(self.delta), float(self.delta))
        return _over_outputs(clipped * (residual - clipped / 2))

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Array]:
        residual = scores - y
        slope = np.clip(residual, -float(self.delta), float(self.delta))
        return slope, (slope == residual).astype(slope.dtype)


@dataclass(frozen=True)
class Quantile:
    """level (y − s) when s is too low, (1 − level)(s − y) when too high: predicts a quantile."""

    level: float = 0.5
    kinked: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_share("level", self.level)

    def __call__(self, scores: Array, y: Array, rounding: float = 0.0) -> Array:
        residual = scores - y
        return _over_outputs(_ramp(residual, rounding) - float(self.level) * residual)

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Array]:
        return np.heaviside(scores - y, 0.5) - float(self.level), np.zeros_like(scores)


@dataclass(frozen=True)
class Poisson:
    """For counts: exp(s) − y s, where s is the log of the expected count."""

    invariance: ClassVar[Invariance] = "scale"
    log_link: ClassVar[bool] = True

    def __call__(self, scores: Array, y: Array) -> Array:
        return _over_outputs(np.exp(scores) - y * scores)

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Array]:
        expected = np.exp(scores)
        return expected - y, expected

    def predict(self, scores: Array) -> Array:
        return np.exp(scores)

    def check_targets(self, y: Array) -> None:
        if y.min() < 0:
            raise InputError(f"Poisson is for counts, but y holds {y.min():g}. Use Squared().")


@dataclass(frozen=True)
class CrossEntropy:
    """−log softmax(s)[y]. With two classes there is one score, and softmax is its sigmoid."""

    classifies: ClassVar[bool] = True

    def __call__(self, scores: Array, y: Array) -> Array:
        if scores.ndim == 1:
            return softplus(-_signs(scores, y) * scores)
        return cross_entropy(scores, y)

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Array]:
        """With many classes, the curvature is the diagonal of diag(p) − p pᵀ."""
        p = self.probabilities(scores)
        truth = y.astype(p.dtype) if scores.ndim == 1 else _one_hot(scores, y)
        return p - truth, p * (1 - p)

    def probabilities(self, scores: Array) -> Array:
        """Shaped like the scores: with two classes, the probability of the second."""
        return sigmoid(scores) if scores.ndim == 1 else softmax(scores)


@dataclass(frozen=True)
class Hinge:
    """Σ over j ≠ y of max(0, s_j − s_y + 1); with two classes, max(0, 1 ∓ s). The SVM's loss."""

    classifies: ClassVar[bool] = True
    kinked: ClassVar[bool] = True

    def __call__(self, scores: Array, y: Array, rounding: float = 0.0) -> Array:
        return _over_outputs(_ramp(self._shortfalls(scores, y), rounding))

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Array]:
        short = np.heaviside(self._shortfalls(scores, y), 0.5)
        if scores.ndim == 1:
            return -_signs(scores, y) * short, np.zeros_like(scores)
        return short - _one_hot(scores, y) * short.sum(axis=1, keepdims=True), np.zeros_like(scores)

    def _shortfalls(self, scores: Array, y: Array) -> Array:
        """By how much the true class fails to lead each rival by 1. It is not its own rival."""
        if scores.ndim == 1:
            return 1 - _signs(scores, y) * scores
        margins = np.where(_one_hot(scores, y), -1, 1).astype(scores.dtype)
        return scores - scores[np.arange(len(y)), y][:, None] + margins


@dataclass(frozen=True)
class ZeroOne:
    """1 if the top score's class is not y. It is flat, so no gradient can lead downhill."""

    classifies: ClassVar[bool] = True
    flat: ClassVar[bool] = True

    def __call__(self, scores: Array, y: Array) -> Array:
        chosen = scores > 0 if scores.ndim == 1 else np.argmax(scores, axis=1)
        return (chosen != y).astype(scores.dtype)
