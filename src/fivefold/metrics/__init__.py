"""Metrics that score predictions. Each built-in metric can score many candidates at once."""

from fivefold.metrics import class_averages, survival  # noqa: F401  (they register their metrics)
from fivefold.metrics.classification import (
    accuracy,
    auc,
    average_precision,
    balanced_accuracy,
    brier,
    confusion_matrix,
    f1,
    log_loss,
    mcc,
    precision,
    recall,
    roc_curve,
)
from fivefold.metrics.metric import Metric
from fivefold.metrics.regression import (
    gamma_deviance,
    mae,
    mape,
    mse,
    pinball,
    poisson_deviance,
    r2,
    rmse,
    rmsle,
    tweedie_deviance,
)

__all__ = [
    "Metric",
    "accuracy",
    "auc",
    "average_precision",
    "balanced_accuracy",
    "brier",
    "confusion_matrix",
    "f1",
    "gamma_deviance",
    "log_loss",
    "mae",
    "mape",
    "mcc",
    "mse",
    "pinball",
    "poisson_deviance",
    "precision",
    "r2",
    "recall",
    "rmse",
    "rmsle",
    "roc_curve",
    "tweedie_deviance",
]
