"""Classification metrics. y is [rows] of class indices; predictions and weights may have leading
axes.

With two classes, the second is the positive class. With more classes, a two-class metric is the
macro average of each class against the rest.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fivefold.arrays import Array
from fivefold.metrics.metric import builtin, mean


def _weight_per_class(index: Array, weights: Array, classes: int) -> Array:
    """Returns each class's total weight in `index`, turning [..., rows] into [..., classes]."""
    if classes == 2:
        second = np.einsum("...i,...i->...", index.astype(float), weights)
        first = np.einsum("...i,...i->...", 1.0 - index, weights)
        return np.stack([first, second], axis=-1)
    index, weights = np.broadcast_arrays(index, weights)
    lines = np.arange(index.size // index.shape[-1]).reshape(*index.shape[:-1], 1)
    counts = np.bincount((index + classes * lines).ravel(), weights.ravel(), classes * lines.size)
    return counts.reshape(*index.shape[:-1], classes)


def correct_actual_predicted_counts(
    y: Array, predictions: Array, weights: Array | None, classes: int
) -> list[Array]:
    """Returns three weighted counts for each class: true positives, rows that are of the class, and
    rows predicted as the class."""
    weights = np.ones(len(y)) if weights is None else weights
    correct = _weight_per_class(y, weights * (predictions == y), classes)
    actual = _weight_per_class(y, weights, classes)
    predicted = _weight_per_class(predictions, weights, classes)
    return list(np.broadcast_arrays(correct, actual, predicted))


def binary_or_macro_ratio(numerator: Array, denominator: Array, present: Array) -> Array:
    """Returns numerator / denominator (0 if undefined) for the positive one of two classes. With
    more classes, returns the mean ratio over the classes that are `present`."""
    ratios = np.where(denominator > 0, numerator / denominator, 0)
    return ratios[..., 1] if ratios.shape[-1] == 2 else mean(ratios, 1.0 * (present > 0))


@builtin("classification", higher_is_better=True)
def accuracy(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """The share of rows whose class is predicted correctly."""
    return mean(predictions == y, weights)


@builtin("classification", higher_is_better=True)
def balanced_accuracy(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """The mean recall of the classes in y."""
    correct, actual, _ = correct_actual_predicted_counts(y, predictions, weights, classes)
    return mean(np.where(actual > 0, correct / actual, 0), 1.0 * (actual > 0))


@builtin("classification", higher_is_better=True)
def precision(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """The share of predicted positives that are truly positive: TP / (TP + FP)."""
    correct, actual, predicted = correct_actual_predicted_counts(y, predictions, weights, classes)
    return binary_or_macro_ratio(correct, predicted, actual + predicted)


@builtin("classification", higher_is_better=True)
def recall(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """The share of positive rows that are predicted positive: TP / (TP + FN)."""
    correct, actual, predicted = correct_actual_predicted_counts(y, predictions, weights, classes)
    return binary_or_macro_ratio(correct, actual, actual + predicted)


@builtin("classification", higher_is_better=True)
def f1(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """The harmonic mean of precision and recall: 2 TP / (2 TP + FP + FN)."""
    correct, actual, predicted = correct_actual_predicted_counts(y, predictions, weights, classes)
    return binary_or_macro_ratio(2 * correct, actual + predicted, actual + predicted)


@builtin("classification", higher_is_better=True)
def mcc(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """The Matthews correlation coefficient; with more than two classes, Gorodkin's form of it."""
    correct, actual, predicted = correct_actual_predicted_counts(y, predictions, weights, classes)
    total = actual.sum(axis=-1, keepdims=True)
    correct, actual, predicted = correct / total, actual / total, predicted / total
    covariance = (correct - actual * predicted).sum(axis=-1)
    variances = (1 - (actual**2).sum(axis=-1)) * (1 - (predicted**2).sum(axis=-1))
    return np.where(variances > 1e-14, covariance / np.sqrt(variances), 0)


def true_class_probability(y: Array, probabilities: Array, classes: int) -> Array:
    """Returns the probability that was predicted for each row's true class."""
    if classes == 2:
        return np.where(y == 1, probabilities, 1 - probabilities)
    return probabilities[..., np.arange(len(y)), y]


@builtin("classification", higher_is_better=False, needs="probabilities")
def log_loss(y: Array, probabilities: Array, weights: Array | None, classes: int) -> Array:
    """Mean of −log p(y), with p floored at float64's epsilon."""
    given = np.maximum(true_class_probability(y, probabilities, classes), np.finfo(float).eps)
    return -mean(np.log(given), weights)


@builtin("classification", higher_is_better=False, needs="probabilities", reported=False)
def brier(y: Array, probabilities: Array, weights: Array | None, classes: int) -> Array:
    """The mean squared error of the positive class's probability. With more than two classes, the
    errors of all classes are summed."""
    if classes == 2:
        return mean((probabilities - y) ** 2, weights)
    squares = np.square(probabilities, dtype=float).sum(axis=-1)
    return mean(squares - 2 * true_class_probability(y, probabilities, classes) + 1, weights)


def _roc_counts(positive: Array, scores: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Returns the points of a ROC curve, from the highest threshold down: the weights of the
    positive and of the negative rows that score at least each distinct score, and those scores."""
    order = np.argsort(-scores)
    ranked, weights = scores[order], np.take(weights, order, axis=-1)
    last = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], True))
    true = np.take(np.cumsum(weights * positive[order], axis=-1), last, axis=-1)
    false = np.take(np.cumsum(weights * ~positive[order], axis=-1), last, axis=-1)
    return true, false, ranked[last]


def _compressed_roc_counts(positive: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
    """Returns the cumulative weights of the positive and the negative rows, with all thresholds
    between two positive rows' scores merged into one step.

    For one class of many, this gives far fewer steps than `_roc_counts`, and the same area under
    the curve.
    """
    levels = np.unique(-scores[positive])
    step = np.searchsorted(levels, -scores) + np.searchsorted(levels, -scores, "right")
    cells, shape = 2 * step + positive, (4 * len(levels) + 2, len(scores))
    if weights.ndim == 1:
        totals = np.bincount(cells, weights, shape[0])
    else:
        members = sparse.csc_array((np.ones(len(cells)), cells, np.arange(len(cells) + 1)), shape)
        totals = (members @ weights.T).T
    return totals[..., 1::2].cumsum(axis=-1), totals[..., ::2].cumsum(axis=-1)


def _area_under_roc_or_pr_curve(
    height: Callable[[Array, Array], Array],
    y: Array,
    scores: Array,
    weights: Array | None,
    classes: int,
) -> Array:
    """Returns the area under a curve whose x axis is recall, and whose y axis `height` computes
    from the true and false positives."""
    if scores.ndim > 1 + (classes > 2):
        each = weights if weights is not None and weights.ndim > 1 else [weights] * len(scores)
        return np.array(
            [
                _area_under_roc_or_pr_curve(height, y, s, w, classes)
                for s, w in zip(scores, each, strict=True)
            ]
        )
    weights = np.ones(len(y)) if weights is None else weights
    if classes == 2:
        curves = [_roc_counts(y == 1, scores, weights)[:2]]
    else:
        by_class, weights = np.ascontiguousarray(scores.T), np.asfortranarray(weights)
        curves = [_compressed_roc_counts(y == k, by_class[k], weights) for k in np.unique(y)]
    areas = []
    for true, false in curves:
        steps = np.diff(true, axis=-1, prepend=0)
        areas.append((steps * height(true, false)).sum(axis=-1) / true[..., -1])
    defined = ~np.isnan(areas)
    return np.where(defined, areas, 0).sum(axis=0) / defined.sum(axis=0)


@builtin("classification", higher_is_better=True, needs="scores")
def auc(y: Array, scores: Array, weights: Array | None, classes: int) -> Array:
    """The area under the ROC curve: the probability that a positive row scores higher than a
    negative row. A tie counts half."""

    def outscored(true: Array, false: Array) -> Array:
        return 1 - (false - np.diff(false, axis=-1, prepend=0) / 2) / false[..., -1:]

    return _area_under_roc_or_pr_curve(outscored, y, scores, weights, classes)


@builtin("classification", higher_is_better=True, needs="scores")
def average_precision(y: Array, scores: Array, weights: Array | None, classes: int) -> Array:
    """The mean, over positive rows, of the precision when that row's score is the threshold."""
    return _area_under_roc_or_pr_curve(
        lambda true, false: np.where(true > 0, true / (true + false), 0),
        y,
        scores,
        weights,
        classes,
    )


def confusion_matrix(
    y: Any, predictions: Any, sample_weight: Any = None, labels: Any = None
) -> Array:
    """Counts rows by [actual, predicted] class, in the order of `labels` (sorted by default). Rows
    with any other label are not counted."""
    labels = np.union1d(y, predictions) if labels is None else np.asarray(labels)
    order, count = np.argsort(labels), len(labels)
    listed = np.isin(y, labels) & np.isin(predictions, labels)
    actual, predicted = (
        order[np.searchsorted(labels, np.asarray(v)[listed], sorter=order)]
        for v in (y, predictions)
    )
    weights = None if sample_weight is None else np.asarray(sample_weight)[listed]
    return np.bincount(actual * count + predicted, weights, count**2).reshape(count, count)


def roc_curve(y: Any, scores: Any, sample_weight: Any = None) -> tuple[Array, Array, Array]:
    """Returns the false positive rates, the true positive rates and the thresholds. The greater
    label is the positive class."""
    y = np.asarray(y)
    weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
    true, false, thresholds = _roc_counts(y == np.unique(y)[-1], np.asarray(scores, float), weights)
    return (
        np.append(0, false / false[-1]),
        np.append(0, true / true[-1]),
        np.append(np.inf, thresholds),
    )
