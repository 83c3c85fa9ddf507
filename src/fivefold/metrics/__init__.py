"""Measures of predictions. Each built-in one scores many candidates at once."""

from fivefold.metrics.classification import (
    accuracy,
    auc,
    average_precision,
    balanced_accuracy,
    confusion_matrix,
    f1,
    log_loss,
    mcc,
    precision,
    recall,
    roc_curve,
)
from fivefold.metrics.metric import Metric
from fivefold.metrics.regression import mae, mse, poisson_deviance, r2, rmse

__all__ = [
    "Metric",
    "accuracy",
    "auc",
    "average_precision",
    "balanced_accuracy",
    "confusion_matrix",
    "f1",
    "log_loss",
    "mae",
    "mcc",
    "mse",
    "poisson_deviance",
    "precision",
    "r2",
    "recall",
    "rmse",
    "roc_curve",
]
