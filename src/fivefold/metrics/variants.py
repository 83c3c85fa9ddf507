"""The remaining scikit-learn scorers, under scikit-learn's names. Each is a variant of a built-in
metric, which the search optimises in the variant's place.

They are reimplemented here because a confidence interval scores thousands of resamples, which
scikit-learn would take one at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any

import numpy as np
from scipy.special import xlogy

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.metrics.classification import (
    auc,
    brier,
    class_counts,
    f1,
    given_to_truth,
    log_loss,
)
from fivefold.metrics.metric import Builtin, Metric, mean
from fivefold.metrics.regression import mae, mse, rmsle


@dataclass(frozen=True)
class Variant(Builtin):
    like: Builtin = field(kw_only=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return _registered, (self.name,)

    @property
    def proxy(self) -> Metric:
        return self.like

    def bounded(self, score: float) -> float:
        return max(score, 0.0) if self.name.endswith("ratio") else super().bounded(score)

    def for_classes(self, classes: Array | None) -> Metric:
        super().for_classes(classes)
        two = classes is not None and len(classes) == 2
        if self.name.endswith("ratio") and not two:
            raise InputError(f"{self.name} is for two classes. Choose another metric.")
        if self is top_k_accuracy and two:
            raise InputError("top_k_accuracy is for more than two classes. Use accuracy.")
        return auc if two and self.like is auc else self


VARIANTS: dict[str, Variant] = {}


def _registered(name: str) -> Variant:
    return VARIANTS[name]


def variant(like: Builtin, higher_is_better: bool) -> Callable[[Callable[..., Array]], Variant]:
    def register(function: Callable[..., Array]) -> Variant:
        about: dict[str, Any] = {"higher_is_better": higher_is_better, "needs": like.needs}
        metric = Variant(function, like.kind, False, like.domain, like=like, **about)
        return VARIANTS.setdefault(metric.name, metric)

    return register


def _median(values: Array, weights: Array | None) -> Array:
    """Returns the weighted median over the last axis. If exactly half of the weight lies on each
    side of two adjacent values, the result is their midpoint."""
    if weights is None:
        return np.median(values, axis=-1)
    order, values, weights = np.broadcast_arrays(values.argsort(axis=-1), values, weights)
    below = np.take_along_axis(weights, order, axis=-1).cumsum(axis=-1)
    half = below[..., -1:] / 2
    middle = np.stack([(below >= half).argmax(axis=-1), (below > half).argmax(axis=-1)], axis=-1)
    return np.take_along_axis(values, np.take_along_axis(order, middle, -1), -1).mean(axis=-1)


def _shares(y: Array, weights: Array | None, classes: int) -> Array:
    """Returns each class's share of the total weight, [..., classes]."""
    actual = class_counts(y, y, weights, classes)[1]
    return actual / actual.sum(axis=-1, keepdims=True)


@variant(mse, higher_is_better=True)
def explained_variance(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """1 − variance of the errors / variance of y."""
    left, whole = (
        mean((v - mean(v, weights)[..., None]) ** 2, weights) for v in (y - predictions, y)
    )
    return 1 - left / whole


@variant(mae, higher_is_better=True)
def d2_absolute_error_score(
    y: Array, predictions: Array, weights: Array | None, classes: int
) -> Array:
    """1 − mae / the mae of always predicting y's median."""
    guess = _median(y, weights)[..., None]
    return 1 - mae.function(y, predictions, weights, 0) / mae.function(y, guess, weights, 0)


@variant(mse, higher_is_better=False)
def max_error(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    return (np.abs(y - predictions) * (True if weights is None else weights > 0)).max(axis=-1)


@variant(rmsle, higher_is_better=False)
def mean_squared_log_error(
    y: Array, predictions: Array, weights: Array | None, classes: int
) -> Array:
    return rmsle.function(y, predictions, weights, classes) ** 2


@variant(mae, higher_is_better=False)
def median_absolute_error(
    y: Array, predictions: Array, weights: Array | None, classes: int
) -> Array:
    return _median(np.abs(y - predictions), weights)


@variant(brier, higher_is_better=True)
def d2_brier_score(y: Array, probabilities: Array, weights: Array | None, classes: int) -> Array:
    """1 − the Brier score / the Brier score of always predicting the class frequencies."""
    guess = (1 - (_shares(y, weights, classes) ** 2).sum(axis=-1)) / (2 if classes == 2 else 1)
    return 1 - brier.function(y, probabilities, weights, classes) / guess


@variant(log_loss, higher_is_better=True)
def d2_log_loss_score(y: Array, probabilities: Array, weights: Array | None, classes: int) -> Array:
    """1 − the log loss / the entropy of the classes."""
    shares = _shares(y, weights, classes)
    return 1 + log_loss.function(y, probabilities, weights, classes) / xlogy(shares, shares).sum(-1)


@variant(f1, higher_is_better=True)
def positive_likelihood_ratio(y: Array, calls: Array, weights: Array | None, classes: int) -> Array:
    """Sensitivity / (1 − specificity), which is undefined if there are no false positives."""
    found, actual, _ = class_counts(y, calls, weights, classes)
    recalls = found / actual
    return np.where(recalls[..., 0] < 1, recalls[..., 1] / (1 - recalls[..., 0]), np.nan)


@variant(f1, higher_is_better=False)
def negative_likelihood_ratio(y: Array, calls: Array, weights: Array | None, classes: int) -> Array:
    """(1 − sensitivity) / specificity."""
    found, actual, _ = class_counts(y, calls, weights, classes)
    recalls = found / actual
    return np.where(recalls[..., 0] > 0, (1 - recalls[..., 1]) / recalls[..., 0], np.nan)


@variant(auc, higher_is_better=True)
def top_k_accuracy(y: Array, scores: Array, weights: Array | None, classes: int) -> Array:
    """The share of rows whose true class is among the two highest-scored classes. In a tie, the
    class with the higher index wins."""
    own, later = given_to_truth(y, scores, classes)[..., None], np.arange(classes) > y[:, None]
    return mean(((scores > own) | ((scores == own) & later)).sum(axis=-1) < 2, weights)


@variant(auc, higher_is_better=True)
def roc_auc_ovr_weighted(y: Array, scores: Array, weights: Array | None, classes: int) -> Array:
    """The mean AUC of each class against the rest, weighted by the class's share of the rows."""
    shares = _shares(y, weights, classes)
    each = [shares[..., k] * auc.function(y == k, scores[..., k], weights, 2) for k in np.unique(y)]
    return np.sum(each, axis=0)


def _one_against_one(y: Array, scores: Array, weights: Array | None, shares: Array) -> Array:
    """Returns the mean AUC over ordered pairs of classes, weighting each pair by the sum of the two
    classes' `shares`."""
    total = count = np.zeros(())
    for k, other in permutations(np.unique(y), 2):
        rows, share = np.flatnonzero((y == k) | (y == other)), shares[..., k] + shares[..., other]
        theirs = None if weights is None else weights[..., rows]
        total = total + share * auc.function(y[rows] == k, scores[..., rows, k], theirs, 2)
        count = count + share
    return total / count


@variant(auc, higher_is_better=True)
def roc_auc_ovo(y: Array, scores: Array, weights: Array | None, classes: int) -> Array:
    return _one_against_one(y, scores, weights, np.ones(classes))


@variant(auc, higher_is_better=True)
def roc_auc_ovo_weighted(y: Array, scores: Array, weights: Array | None, classes: int) -> Array:
    return _one_against_one(y, scores, weights, _shares(y, weights, classes))
