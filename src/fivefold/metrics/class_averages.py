"""Macro and weighted averages of precision, F1 and the Jaccard index, under scikit-learn's names.

These metrics average over every class, even when there are only two classes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.metrics.classification import (
    binary_or_macro_ratio,
    correct_actual_predicted_counts,
    f1,
    precision,
)
from fivefold.metrics.metric import BUILTIN_METRICS, BuiltinMetric, Metric, builtin, mean

CountRatio = Callable[[Array, Array, Array], tuple[Array, Array]]
_COUNT_RATIOS: dict[str, CountRatio] = {
    "precision": lambda correct, actual, predicted: (correct, predicted),
    "f1": lambda correct, actual, predicted: (2 * correct, actual + predicted),
    "jaccard": lambda correct, actual, predicted: (correct, actual + predicted - correct),
}
# With more than two classes, these built-in metrics are already macro averages.
_MULTICLASS_EQUIVALENTS = {"precision_macro": precision, "f1_macro": f1}


@builtin("classification", higher_is_better=True, reported=False)
def jaccard(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """The Jaccard index: TP / (TP + FP + FN)."""
    correct, actual, predicted = correct_actual_predicted_counts(y, predictions, weights, classes)
    return binary_or_macro_ratio(correct, actual + predicted - correct, actual + predicted)


@builtin("classification", higher_is_better=True, reported=False)
def jaccard_micro(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """The Jaccard index, TP / (TP + FP + FN), with each count summed over the classes."""
    right = mean(predictions == y, weights)
    return right / (2 - right)


@dataclass(frozen=True)
class ClassAveragedMetric(BuiltinMetric):
    def for_classes(self, classes: Array | None) -> Metric:
        super().for_classes(classes)
        many = classes is not None and len(classes) > 2
        return _MULTICLASS_EQUIVALENTS.get(self.name, self) if many else self


def _make_averaged_metric(name: str, ratio: CountRatio, weighted: bool) -> ClassAveragedMetric:
    def score(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
        correct, actual, predicted = correct_actual_predicted_counts(
            y, predictions, weights, classes
        )
        numerator, denominator = ratio(correct, actual, predicted)
        shares = actual if weighted else 1.0 * (actual + predicted > 0)
        return mean(np.where(denominator > 0, numerator / denominator, 0), shares)

    return ClassAveragedMetric(score, "classification", reported=False, name=name)


CLASS_AVERAGED_METRIC_LIST = [
    _make_averaged_metric(f"{name}_{how}", ratio, how == "weighted")
    for name, ratio in _COUNT_RATIOS.items()
    for how in ("macro", "weighted")
]
BUILTIN_METRICS.update({metric.name: metric for metric in CLASS_AVERAGED_METRIC_LIST})
