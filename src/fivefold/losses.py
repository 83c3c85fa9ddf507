"""Losses: how wrong a score is, row by row.

Scores are [rows] for one output and [rows, outputs] otherwise. Any NumPy function
`(scores, y) -> loss per row` is a loss; `objective.protocols.Loss` lists what a class may add.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fivefold.arrays import Array
from fivefold.autodiff.stable import cross_entropy, sigmoid, softmax, softplus
from fivefold.errors import InputError, check_share
from fivefold.objective.protocols import Invariance
from fivefold.objective.setting_checks import check_positive

__all__ = [
    "Absolute",
    "CrossEntropy",
    "Gamma",
    "Hazard",
    "Hinge",
    "Huber",
    "Poisson",
    "Quantile",
    "Squared",
    "Tweedie",
    "ZeroOne",
    "softmax",
]

# In standard deviations of y: wide enough for Newton's method, too narrow to move the optimum.
_SMOOTHING_HUBER_DELTA = 0.05


def _sum_over_outputs(losses: Array) -> Array:
    return losses if losses.ndim == 1 else np.sum(losses, axis=1)


def _smoothed_relu(x: Array, rounding: float) -> Array:
    """max(0, x), with a parabola in place of the corner for |x| below `rounding`."""
    ramp = np.maximum(x, 0)
    if rounding:
        return ramp + np.square(np.maximum(rounding - np.abs(x), 0)) / (4 * rounding)
    return ramp


def _labels_as_signs(scores: Array, y: Array) -> Array:
    """Two classes coded as −1 and +1."""
    return (2 * y - 1).astype(scores.dtype)


def _one_hot(scores: Array, y: Array) -> Array:
    return y[:, None] == np.arange(scores.shape[1])


@dataclass(frozen=True)
class Squared:
    """(y − s)². The best constant is the mean."""

    quadratic: ClassVar[bool] = True
    invariance: ClassVar[Invariance] = "affine"
    degree: ClassVar[float] = 2

    def __call__(self, scores: Array, y: Array) -> Array:
        return _sum_over_outputs(np.square(scores - y))

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Array]:
        return 2 * (scores - y), np.full_like(scores, 2)


@dataclass(frozen=True)
class Absolute:
    """|y − s|. The best constant is the median."""

    kinked: ClassVar[bool] = True
    invariance: ClassVar[Invariance] = "monotone"

    def __call__(self, scores: Array, y: Array, rounding: float = 0.0) -> Array:
        residual = scores - y
        return _sum_over_outputs(
            2 * _smoothed_relu(residual, rounding) - residual if rounding else abs(residual)
        )

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Array]:
        return np.sign(scores - y), np.zeros_like(scores)

    def smoothed(self) -> "Huber":
        """A Huber loss that approximates this loss without its kink, for Newton's method."""
        return Huber(_SMOOTHING_HUBER_DELTA)

    def best_constant(self, y: Array, weights: Array | None) -> float:
        return Quantile(0.5).best_constant(y, weights)


@dataclass(frozen=True)
class Huber:
    """r²/2 for a residual r within delta, and delta (|r| − delta/2) beyond: outliers pull less."""

    delta: float = 1.0

    def __post_init__(self) -> None:
        check_positive("delta", self.delta)

    def __call__(self, scores: Array, y: Array) -> Array:
        residual = scores - y
        clipped = np.clip(residual, -float(self.delta), float(self.delta))
        return _sum_over_outputs(clipped * (residual - clipped / 2))

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Array]:
        residual = scores - y
        slope = np.clip(residual, -float(self.delta), float(self.delta))
        return slope, (slope == residual).astype(slope.dtype)

    def rescaled(self, centre: float, scale: float, z: Array) -> "Huber":
        return Huber(self.delta / scale)


@dataclass(frozen=True)
class Quantile:
    """level (y − s) when s is too low, (1 − level)(s − y) when too high: predicts a quantile."""

    level: float = 0.5
    kinked: ClassVar[bool] = True
    invariance: ClassVar[Invariance] = "monotone"

    def __post_init__(self) -> None:
        check_share("level", self.level)

    def __call__(self, scores: Array, y: Array, rounding: float = 0.0) -> Array:
        residual = scores - y
        return _sum_over_outputs(_smoothed_relu(residual, rounding) - float(self.level) * residual)

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Array]:
        return np.heaviside(scores - y, 0.5) - float(self.level), np.zeros_like(scores)

    def best_constant(self, y: Array, weights: Array | None) -> float:
        return float(np.quantile(y, self.level, weights=weights, method="inverted_cdf"))


class _LogLinkLoss:
    """The base of losses for amounts that are never negative, where the score s is the log of the
    expected amount."""

    invariance: ClassVar[Invariance] = "scale"
    log_link: ClassVar[bool] = True

    def predict(self, scores: Array) -> Array:
        return np.exp(scores)

    def check_targets(self, y: Array) -> None:
        if y.min() < 0:
            raise InputError(
                f"{type(self).__name__} is for counts and amounts, but y holds {y.min():g}. "
                "Use Squared()."
            )


@dataclass(frozen=True)
class Poisson(_LogLinkLoss):
    """The loss for counts: exp(s) − y s, where s is the log of the expected count."""

    def __call__(self, scores: Array, y: Array) -> Array:
        return _sum_over_outputs(np.exp(scores) - y * scores)

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Array]:
        expected = np.exp(scores)
        return expected - y, expected


@dataclass(frozen=True)
class Gamma(_LogLinkLoss):
    """The loss for amounts above zero whose spread grows with their size: y exp(−s) + s."""

    degree: ClassVar[float] = 0

    def __call__(self, scores: Array, y: Array) -> Array:
        return _sum_over_outputs(y * np.exp(-scores) + scores)

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Array]:
        ratio = y * np.exp(-scores)
        return 1 - ratio, ratio

    def check_targets(self, y: Array) -> None:
        if y.min() <= 0:
            raise InputError(
                f"Gamma is for amounts above zero, but y holds {y.min():g}. Use Tweedie()."
            )


@dataclass(frozen=True)
class Tweedie(_LogLinkLoss):
    """The loss for amounts that are often zero: μ^(2−p) / (2−p) − y μ^(1−p) / (1−p), with μ =
    exp(s).

    The `power` p lies between 1 (the Poisson loss) and 2 (the gamma loss).
    """

    power: float = 1.5

    def __post_init__(self) -> None:
        check_positive("power", self.power)
        if not 1 < self.power < 2:
            raise InputError(f"power must lie between 1 and 2, not {self.power!r}.")

    @property
    def degree(self) -> float:
        return 2 - float(self.power)

    def __call__(self, scores: Array, y: Array) -> Array:
        a, b = self.degree, self.degree - 1
        return _sum_over_outputs(np.exp(a * scores) / a - y * np.exp(b * scores) / b)

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Array]:
        a, b = self.degree, self.degree - 1
        expected, seen = np.exp(a * scores), y * np.exp(b * scores)
        return expected - seen, a * expected - b * seen


@dataclass(frozen=True)
class Hazard(_LogLinkLoss):
    """The loss for a time to an event: exp(s) t − d s, where s is the log of the hazard.

    A row was observed for a time t, and d is 1 if the event then occurred. y is t if the event
    occurred, and −t if the row is censored. If y has a column for each time interval, as `targets`
    makes it, the hazard is constant within each interval: the piecewise exponential model.
    """

    def __call__(self, scores: Array, y: Array) -> Array:
        return _sum_over_outputs(np.exp(scores) * np.abs(y) - (y > 0) * scores)

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Array]:
        expected = np.exp(scores) * np.abs(y)
        return expected - (y > 0), expected

    def check_targets(self, y: Array) -> None:
        """Accepts any y, as a negative value marks a censored row."""

    @staticmethod
    def targets(durations: Any, events: Any, edges: Any = ()) -> Array:
        """Builds y from how long each row was observed and whether its event occurred.

        The increasing `edges` separate the time intervals, each of which includes its end. y is
        [rows] if there are no edges, and otherwise [rows, edges + 1].
        """
        times, bounds = np.asarray(durations, float), np.concatenate([[0], edges, [np.inf]])
        if not ((times >= 0).all() and np.isin(events, (0, 1)).all()):
            raise InputError("durations must be 0 or more, and events 0 or 1.")
        if np.shape(events) != (len(times),) or not (np.diff(bounds) > 0).all():
            raise InputError("Give an event for each duration, and edges that rise from above 0.")
        spent = np.clip(times[:, None] - bounds[:-1], 0, np.diff(bounds))
        is_last_interval = np.searchsorted(bounds[1:], times)[:, None] == np.arange(len(bounds) - 1)
        ended = is_last_interval & np.asarray(events, bool)[:, None]
        y = np.where(ended, np.maximum(spent, np.finfo(np.float32).tiny), -spent)
        return y if len(bounds) > 2 else y[:, 0]


@dataclass(frozen=True)
class CrossEntropy:
    """−log softmax(s)[y]. With two classes there is one score, and softmax is its sigmoid."""

    classifies: ClassVar[bool] = True

    def __call__(self, scores: Array, y: Array) -> Array:
        if scores.ndim == 1:
            return softplus(-_labels_as_signs(scores, y) * scores)
        return cross_entropy(scores, y)

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Array]:
        """With many classes, the curvature is the diagonal of diag(p) − p pᵀ."""
        p = self.probabilities(scores)
        truth = y.astype(p.dtype) if scores.ndim == 1 else _one_hot(scores, y)
        return p - truth, p * (1 - p)

    def probabilities(self, scores: Array) -> Array:
        """The class probabilities, shaped like the scores: with two classes, only the second
        class's."""
        return sigmoid(scores) if scores.ndim == 1 else softmax(scores)


@dataclass(frozen=True)
class Hinge:
    """Σ over j ≠ y of max(0, s_j − s_y + 1); with two classes, max(0, 1 ∓ s). The SVM's loss."""

    classifies: ClassVar[bool] = True
    kinked: ClassVar[bool] = True

    def __call__(self, scores: Array, y: Array, rounding: float = 0.0) -> Array:
        return _sum_over_outputs(_smoothed_relu(self._margin_violations(scores, y), rounding))

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Array]:
        short = np.heaviside(self._margin_violations(scores, y), 0.5)
        if scores.ndim == 1:
            return -_labels_as_signs(scores, y) * short, np.zeros_like(scores)
        return short - _one_hot(scores, y) * short.sum(axis=1, keepdims=True), np.zeros_like(scores)

    def _margin_violations(self, scores: Array, y: Array) -> Array:
        """How far the true class's score falls short of leading each other class's by 1. The true
        class's own entry is negative, so it adds no loss."""
        if scores.ndim == 1:
            return 1 - _labels_as_signs(scores, y) * scores
        margins = np.where(_one_hot(scores, y), -1, 1).astype(scores.dtype)
        return scores - scores[np.arange(len(y)), y][:, None] + margins


@dataclass(frozen=True)
class ZeroOne:
    """1 if the class with the top score is not y, else 0. The loss is flat, so gradient methods
    cannot minimise it."""

    classifies: ClassVar[bool] = True
    flat: ClassVar[bool] = True

    def __call__(self, scores: Array, y: Array) -> Array:
        chosen = scores > 0 if scores.ndim == 1 else np.argmax(scores, axis=1)
        return (chosen != y).astype(scores.dtype)
