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
    correct_actual_predicted_counts,
    f1,
    log_loss,
    true_class_probability,
)
from fivefold.metrics.metric import BuiltinMetric, Metric, mean
from fivefold.metrics.regression import mae, mse, rmsle


@dataclass(frozen=True)
class ScorerVariant(BuiltinMetric):
    base_metric: BuiltinMetric = field(kw_only=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return _variant_by_name, (self.name,)

    @property
    def tuning_proxy(self) -> Metric:
        return self.base_metric

    def clip_score_to_range(self, score: float) -> float:
        return (
            max(score, 0.0) if self.name.endswith("ratio") else super().clip_score_to_range(score)
        )

    def for_classes(self, classes: Array | None) -> Metric:
        super().for_classes(classes)
        two = classes is not None and len(classes) == 2
        if self.name.endswith("ratio") and not two:
            raise InputError(f"{self.name} is for two classes. Choose another metric.")
        if self is top_k_accuracy and two:
            raise InputError("top_k_accuracy is for more than two classes. Use accuracy.")
        return auc if two and self.base_metric is auc else self


SCORER_VARIANTS: dict[str, ScorerVariant] = {}


def _variant_by_name(name: str) -> ScorerVariant:
    return SCORER_VARIANTS[name]


def register_variant(
    base_metric: BuiltinMetric, higher_is_better: bool
) -> Callable[[Callable[..., Array]], ScorerVariant]:
    def register(function: Callable[..., Array]) -> ScorerVariant:
        about: dict[str, Any] = {"higher_is_better": higher_is_better, "needs": base_metric.needs}
        metric = ScorerVariant(
            function, base_metric.kind, False, base_metric.domain, base_metric=base_metric, **about
        )
        return SCORER_VARIANTS.setdefault(metric.name, metric)

    return register


def _weighted_median(values: Array, weights: Array | None) -> Array:
    """Returns the weighted median over the last axis. If exactly half of the weight lies on each
    side of two adjacent values, the result is their midpoint."""
    if weights is None:
        return np.median(values, axis=-1)
    order, values, weights = np.broadcast_arrays(values.argsort(axis=-1), values, weights)
    below = np.take_along_axis(weights, order, axis=-1).cumsum(axis=-1)
    half = below[..., -1:] / 2
    middle = np.stack([(below >= half).argmax(axis=-1), (below > half).argmax(axis=-1)], axis=-1)
    return np.take_along_axis(values, np.take_along_axis(order, middle, -1), -1).mean(axis=-1)


def _class_shares(y: Array, weights: Array | None, classes: int) -> Array:
    """Returns each class's share of the total weight, [..., classes]."""
    actual = correct_actual_predicted_counts(y, y, weights, classes)[1]
    return actual / actual.sum(axis=-1, keepdims=True)


@register_variant(mse, higher_is_better=True)
def explained_variance(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """1 − variance of the errors / variance of y."""
    left, whole = (
        mean((v - mean(v, weights)[..., None]) ** 2, weights) for v in (y - predictions, y)
    )
    return 1 - left / whole


@register_variant(mae, higher_is_better=True)
def d2_absolute_error_score(
    y: Array, predictions: Array, weights: Array | None, classes: int
) -> Array:
    """1 − mae / the mae of always predicting y's median."""
    guess = _weighted_median(y, weights)[..., None]
    return 1 - mae.function(y, predictions, weights, 0) / mae.function(y, guess, weights, 0)


@register_variant(mse, higher_is_better=False)
def max_error(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    return (np.abs(y - predictions) * (True if weights is None else weights > 0)).max(axis=-1)


@register_variant(rmsle, higher_is_better=False)
def mean_squared_log_error(
    y: Array, predictions: Array, weights: Array | None, classes: int
) -> Array:
    return rmsle.function(y, predictions, weights, classes) ** 2


@register_variant(mae, higher_is_better=False)
def median_absolute_error(
    y: Array, predictions: Array, weights: Array | None, classes: int
) -> Array:
    return _weighted_median(np.abs(y - predictions), weights)


@register_variant(brier, higher_is_better=True)
def d2_brier_score(y: Array, probabilities: Array, weights: Array | None, classes: int) -> Array:
    """1 − the Brier score / the Brier score of always predicting the class frequencies."""
    guess = (1 - (_class_shares(y, weights, classes) ** 2).sum(axis=-1)) / (
        2 if classes == 2 else 1
    )
    return 1 - brier.function(y, probabilities, weights, classes) / guess


@register_variant(log_loss, higher_is_better=True)
def d2_log_loss_score(y: Array, probabilities: Array, weights: Array | None, classes: int) -> Array:
    """1 − the log loss / the entropy of the classes."""
    shares = _class_shares(y, weights, classes)
    return 1 + log_loss.function(y, probabilities, weights, classes) / xlogy(shares, shares).sum(-1)


@register_variant(f1, higher_is_better=True)
def positive_likelihood_ratio(
    y: Array, predictions: Array, weights: Array | None, classes: int
) -> Array:
    """Sensitivity / (1 − specificity), which is undefined if there are no false positives."""
    correct, actual, _ = correct_actual_predicted_counts(y, predictions, weights, classes)
    recalls = correct / actual
    return np.where(recalls[..., 0] < 1, recalls[..., 1] / (1 - recalls[..., 0]), np.nan)


@register_variant(f1, higher_is_better=False)
def negative_likelihood_ratio(
    y: Array, predictions: Array, weights: Array | None, classes: int
) -> Array:
    """(1 − sensitivity) / specificity."""
    correct, actual, _ = correct_actual_predicted_counts(y, predictions, weights, classes)
    recalls = correct / actual
    return np.where(recalls[..., 0] > 0, (1 - recalls[..., 1]) / recalls[..., 0], np.nan)


@register_variant(auc, higher_is_better=True)
def top_k_accuracy(y: Array, scores: Array, weights: Array | None, classes: int) -> Array:
    """The share of rows whose true class is among the two highest-scored classes. In a tie, the
    class with the higher index wins."""
    true_score = true_class_probability(y, scores, classes)[..., None]
    later = np.arange(classes) > y[:, None]
    return mean(
        ((scores > true_score) | ((scores == true_score) & later)).sum(axis=-1) < 2, weights
    )


@register_variant(auc, higher_is_better=True)
def roc_auc_ovr_weighted(y: Array, scores: Array, weights: Array | None, classes: int) -> Array:
    """The mean AUC of each class against the rest, weighted by the class's share of the rows."""
    shares = _class_shares(y, weights, classes)
    each = [shares[..., k] * auc.function(y == k, scores[..., k], weights, 2) for k in np.unique(y)]
    return np.sum(each, axis=0)


def _one_vs_one_auc(y: Array, scores: Array, weights: Array | None, shares: Array) -> Array:
    """Returns the mean AUC over ordered pairs of classes, weighting each pair by the sum of the two
    classes' `shares`."""
    total = count = np.zeros(())
    for k, other in permutations(np.unique(y), 2):
        rows, share = np.flatnonzero((y == k) | (y == other)), shares[..., k] + shares[..., other]
        pair_weights = None if weights is None else weights[..., rows]
        total = total + share * auc.function(y[rows] == k, scores[..., rows, k], pair_weights, 2)
        count = count + share
    return total / count


@register_variant(auc, higher_is_better=True)
def roc_auc_ovo(y: Array, scores: Array, weights: Array | None, classes: int) -> Array:
    return _one_vs_one_auc(y, scores, weights, np.ones(classes))


@register_variant(auc, higher_is_better=True)
def roc_auc_ovo_weighted(y: Array, scores: Array, weights: Array | None, classes: int) -> Array:
    return _one_vs_one_auc(y, scores, weights, _class_shares(y, weights, classes))
