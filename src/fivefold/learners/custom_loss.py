"""Wraps a user-defined loss function so that every model family can train on it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from fivefold.arrays import Array
from fivefold.autodiff import grad, sigmoid, softmax
from fivefold.errors import InputError
from fivefold.metrics.metric import UndefinedMetricError
from fivefold.objective.setting_checks import function_or_class_name
from fivefold.runtime.predictors import scores_to_class_indices

_ZERO_TOLERANCE = 1e-6  # as a share of the scale; a smaller y is a zero plus float32 rounding
_MAX_ABS_CONSTANT_SCORE = 8  # in standard deviations of the target, or in logits
_MIN_CURVATURE_SHARE = 0.05  # of the mean curvature; prevents huge steps where the loss is flat
_SECANT_SPAN_FACTOR = 1.1  # times the residual, so that the span includes the loss's kink


@dataclass(frozen=True, eq=False)
class CustomLoss:
    """A user-defined loss: `function(centre + scale × prediction, centre + scale × y) / unit`.

    Learners thus work on a standardised target, while the function sees the target's original
    units. A prediction is the raw score, or its exponential with `log_link`. For classification,
    the function is given the logits.
    """

    name: str
    function: Callable[[Any, Array], Any] | None = field(default=None, repr=False)  # not saved
    classifies: bool = False
    log_link: bool = False
    centre: float = 0.0
    scale: float = 1.0
    unit: float = 1.0

    def losses_in_original_units(self, predictions: Any, y: Array) -> Any:
        """Returns each row's loss, for predictions and y in the target's original units."""
        if self.function is None:
            raise InputError(f"The loss {self.name} was not saved. Give it again, as loss.")
        return self.function(predictions, y)

    def check_finite(self, predictions: Array, y: Array) -> None:
        values = np.asarray(self.losses_in_original_units(predictions, y))
        if len(bad := np.flatnonzero(~np.isfinite(values))):
            raise UndefinedMetricError(
                f"The loss {self.name} gives {values[bad[0]]} for a prediction of "
                f"{np.round(predictions[bad[0]], 4)} where y is {y[bad[0]]:g}. Make it a finite "
                "number for any prediction."
            )

    def __call__(self, scores: Any, y: Array) -> Any:
        if self.classifies:
            return self.losses_in_original_units(scores, y) / self.unit
        y = self.centre + self.scale * y
        y = np.where(np.abs(y) < _ZERO_TOLERANCE * self.scale, 0, y)
        predictions = np.exp(scores) if self.log_link else scores
        return self.losses_in_original_units(self.centre + self.scale * predictions, y) / self.unit

    def predict(self, scores: Array) -> Array:
        if self.classifies:
            return scores_to_class_indices(scores)
        return np.exp(scores) if self.log_link else scores

    def probabilities(self, scores: Array) -> Array:
        return sigmoid(scores) if scores.ndim == 1 else softmax(scores)

    def slope(self, scores: Array, y: Array) -> Array:
        return grad(lambda traced: np.sum(self(traced, y)))(scores)

    def implied_class_costs(self, classes: int) -> Array:
        """Returns the relative cost that the loss gives to each class, with the smallest as 1.

        A class's cost is the size of the loss's gradient when all classes are equally probable.
        Logits fitted under this loss correspond to the probabilities times these costs.
        """
        slopes = self.slope(np.zeros(2 if classes == 2 else (classes, classes)), np.arange(classes))
        costs = np.abs(slopes if classes == 2 else np.diag(slopes))
        usable = costs.all() and np.isfinite(costs).all()
        return (costs / costs.min()).round(6) if usable else np.ones(classes)

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Array]:
        """Returns the loss's slope and, in place of its curvature, a secant of the slope over a
        span.

        A piecewise-linear loss has no curvature at a point, but has some over a span that includes
        its kink. For regression the span reaches just past the residual, or the mean residual if
        that is larger, which turns Newton's method into iteratively reweighted least squares. For
        logs and logits the span reaches 1 each way. For a quadratic loss, any span gives the exact
        curvature.
        """
        reach = np.ones_like(scores)
        if not (self.classifies or self.log_link):
            residuals = np.abs(scores - y)
            reach = _SECANT_SPAN_FACTOR * np.maximum(
                residuals, max(residuals.mean(), _ZERO_TOLERANCE)
            )
        if scores.ndim == 2:  # moving every class's logit together would change nothing
            reach[:, np.arange(scores.shape[1]) % 2 == 1] = -1
        points = np.concatenate([scores, scores - reach, scores + reach])
        slope, below, above = np.split(self.slope(points, np.concatenate([y] * 3)), 3)
        return slope, np.abs((above - below) / (2 * reach))

    def rescaled(self, centre: float, scale: float, z: Array) -> "CustomLoss":
        """Returns this loss for the standardised target z, with `unit` set to make the loss as
        steep as squared error, so that the usual penalty strengths apply."""
        scaled = replace(self, centre=centre, scale=scale, unit=1.0)
        steepness = np.sqrt(np.mean(np.square(scaled.slope(np.zeros(len(z)), z))))
        return replace(scaled, unit=float(steepness / 2) or 1.0)


def with_usable_curvature(loss: Any) -> Any:
    """Returns a smooth loss unchanged. A loss with a kink is wrapped to give it a secant curvature
    for Newton's method, with the same best prediction."""
    return (
        CustomLoss(function_or_class_name(loss), loss) if getattr(loss, "kinked", False) else loss
    )


def floor_curvature(curvature: Array) -> tuple[Array, float]:
    """Returns the curvature, raised to at least a share of its mean, and that mean."""
    typical = float(curvature.mean()) or 1.0
    return np.maximum(curvature, _MIN_CURVATURE_SHARE * typical), typical


def best_constant_scores(loss: Any, y: Array, weights: Array | None, outputs: int) -> Array:
    """Returns the constant scores, [outputs], that boosting starts from. y must be of about unit
    scale."""
    if outputs > 1:
        return np.zeros(outputs)

    def mean_loss(score: float) -> float:
        return float(np.average(loss(np.full(len(y), score), y), weights=weights))

    bounds = -_MAX_ABS_CONSTANT_SCORE, _MAX_ABS_CONSTANT_SCORE
    return np.array([minimize_scalar(mean_loss, bounds=bounds, options={"xatol": 1e-3}).x])
