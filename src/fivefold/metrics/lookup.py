"""Looks up a metric by its fivefold name or its scikit-learn name."""

import re

from fivefold.errors import InputError, unknown_name_error
from fivefold.metrics.costs import cost_metric
from fivefold.metrics.metric import BUILTIN_METRICS, Metric, ParametrisedMetric
from fivefold.metrics.sklearn_scorers import SCORER_VARIANTS

# scikit-learn negates errors so that higher is always better. We do not, so "neg_" is dropped.
_SKLEARN_SYNONYMS = {
    "brier_score": "brier",
    "f1_micro": "accuracy",
    "matthews_corrcoef": "mcc",
    "mean_absolute_error": "mae",
    "mean_absolute_percentage_error": "mape",
    "mean_gamma_deviance": "gamma_deviance",
    "mean_poisson_deviance": "poisson_deviance",
    "mean_squared_error": "mse",
    "precision_micro": "accuracy",
    "recall_macro": "balanced_accuracy",
    "recall_micro": "accuracy",
    "recall_weighted": "accuracy",
    "roc_auc": "auc",
    "roc_auc_ovr": "auc",
    "root_mean_squared_error": "rmse",
    "root_mean_squared_log_error": "rmsle",
}


def metric_by_name(name: str) -> Metric | None:
    """Returns the metric with this name, or None. For example, `pinball_0.9` gives
    `pinball.at(0.9)`."""
    name = name.strip().lower().removeprefix("neg_")
    name = _SKLEARN_SYNONYMS.get(name, name)
    if name == "cost":
        return cost_metric(())
    stem, _, number = name.rpartition("_")
    if isinstance(parametrised := BUILTIN_METRICS.get(stem), ParametrisedMetric) and re.fullmatch(
        r"\d*\.?\d+", number
    ):
        return parametrised.at(float(number))
    return BUILTIN_METRICS.get(name) or SCORER_VARIANTS.get(name)


def resolve_metric(metric: str | Metric) -> Metric:
    """Returns a `Metric` unchanged, or looks up a name. Anything else raises `InputError`."""
    if isinstance(metric, Metric):
        return metric
    if callable(metric):
        raise InputError(
            "Say whether a higher score is better: metrics.Metric(function, higher_is_better=...)."
        )
    if not isinstance(metric, str) or (found := metric_by_name(metric)) is None:
        raise unknown_name_error(
            "metric", metric, [*BUILTIN_METRICS, "cost", *_SKLEARN_SYNONYMS, *SCORER_VARIANTS]
        )
    return found
