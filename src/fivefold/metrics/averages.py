"""Macro and weighted averages of precision, F1 and the Jaccard index, under scikit-learn's names.

These metrics average over every class, even when there are only two classes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.metrics.classification import by_class, class_counts, f1, precision
from fivefold.metrics.metric import BUILTIN, Builtin, Metric, builtin, mean

Ratio = Callable[[Array, Array, Array], tuple[Array, Array]]
_RATIOS: dict[str, Ratio] = {
    "precision": lambda found, actual, called: (found, called),
    "f1": lambda found, actual, called: (2 * found, actual + called),
    "jaccard": lambda found, actual, called: (found, actual + called - found),
}
# With more than two classes, these built-in metrics are already macro averages.
_MACRO_ALREADY = {"precision_macro": precision, "f1_macro": f1}


@builtin("classification", higher_is_better=True, reported=False)
def jaccard(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """The Jaccard index: TP / (TP + FP + FN)."""
    found, actual, called = class_counts(y, predictions, weights, classes)
    return by_class(found, actual + called - found, actual + called)


@builtin("classification", higher_is_better=True, reported=False)
def jaccard_micro(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """The Jaccard index, TP / (TP + FP + FN), with each count summed over the classes."""
    right = mean(predictions == y, weights)
    return right / (2 - right)


@dataclass(frozen=True)
class Average(Builtin):
    def for_classes(self, classes: Array | None) -> Metric:
        super().for_classes(classes)
        many = classes is not None and len(classes) > 2
        return _MACRO_ALREADY.get(self.name, self) if many else self


def _average(name: str, ratio: Ratio, weighted: bool) -> Average:
    def score(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
        found, actual, called = class_counts(y, predictions, weights, classes)
        top, bottom = ratio(found, actual, called)
        shares = actual if weighted else 1.0 * (actual + called > 0)
        return mean(np.where(bottom > 0, top / bottom, 0), shares)

    return Average(score, "classification", reported=False, name=name)


AVERAGES = [
    _average(f"{name}_{how}", ratio, how == "weighted")
    for name, ratio in _RATIOS.items()
    for how in ("macro", "weighted")
]
BUILTIN.update({metric.name: metric for metric in AVERAGES})
