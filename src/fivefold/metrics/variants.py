"""scikit-learn's scorers that have no twin here. It is imported when one of them first scores."""

import inspect
import warnings
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from threading import Lock
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.metrics.classification import auc, f1, log_loss
from fivefold.metrics.metric import Builtin, Metric
from fivefold.metrics.regression import mae, mse, r2, rmsle

# For each, one of ours that is much like it: for the same task, direction and kind of prediction.
BORROWED: dict[str, Builtin] = {
    "explained_variance": r2,
    "d2_absolute_error_score": mae,
    "max_error": mse,
    "mean_squared_log_error": rmsle,
    "median_absolute_error": mae,
    "d2_brier_score": log_loss,
    "d2_log_loss_score": log_loss,
    "negative_likelihood_ratio": f1,
    "positive_likelihood_ratio": f1,
    "roc_auc_ovo": auc,
    "roc_auc_ovo_weighted": auc,
    "roc_auc_ovr_weighted": auc,
    "top_k_accuracy": auc,
}
_QUIET = Lock()  # warning filters belong to the process, so threads take turns to change them


@cache
def _scorer(name: str) -> tuple[Any, dict[str, Any]]:
    """The scorer's function and its fixed arguments."""
    library = import_module("sklearn.metrics")
    scorer = library.get_scorer(name if name in library.get_scorer_names() else f"neg_{name}")
    return scorer._score_func, scorer._kwargs


def _score(name: str, y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    function, fixed = _scorer(name)
    takes = inspect.signature(function).parameters
    fixed = fixed | ({"labels": np.arange(classes)} if classes and "labels" in takes else {})
    if classes > 2 and BORROWED[name].needs != "predictions":
        predictions = predictions / predictions.sum(axis=-1, keepdims=True, dtype=float)

    def weighted(y: Array, given: Array, **weights: Any) -> float:
        try:
            return function(y, given, **fixed, **weights)
        except ValueError:  # as when a class is absent: the score is undefined
            return np.nan

    def one(y: Array, given: Array, sample_weight: Array | None = None) -> float:
        return weighted(y, given, sample_weight=sample_weight)

    weighs = "sample_weight" in takes and fixed.get("multi_class") != "ovo"
    metric = Metric(one if weighs else weighted, needs=BORROWED[name].needs)
    with _QUIET, warnings.catch_warnings(action="ignore"):
        return metric.score(y, predictions, weights, classes)


@dataclass(frozen=True)
class Borrowed(Builtin):
    """It scores one candidate at a time, so the search steers by the metric that it is like."""

    def __reduce__(self) -> tuple[Any, ...]:
        return borrowed, (self.name,)

    @property
    def proxy(self) -> Metric:
        return BORROWED[self.name]

    def bounded(self, score: float) -> float:
        return max(score, 0.0) if self.name.endswith("ratio") else super().bounded(score)

    def for_classes(self, classes: Array | None) -> Metric:
        super().for_classes(classes)
        two = classes is not None and len(classes) == 2
        if self.name.endswith("ratio") and not two:
            raise InputError(f"{self.name} is for two classes. Choose another metric.")
        if self.name == "top_k_accuracy" and two:
            raise InputError("top_k_accuracy is for more than two classes. Use accuracy.")
        return auc if two and self.proxy is auc else self


@cache
def borrowed(name: str) -> Borrowed:
    like = BORROWED[name]
    higher = name.startswith("d2_") or (like.higher_is_better and not name.startswith("negative"))
    function, kind = partial(_score, name), like.kind
    return Borrowed(
        function, kind, False, like.domain, higher_is_better=higher, needs=like.needs, name=name
    )
