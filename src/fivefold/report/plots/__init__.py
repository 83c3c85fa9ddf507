"""The report's plots. Each draws on the Matplotlib axis `ax`, or a new one, and returns it."""

from fivefold.report.plots.binary_scores import (
    calibration,
    precision_recall,
    roc,
    scores_by_threshold,
)
from fivefold.report.plots.boundary import decision_boundary
from fivefold.report.plots.classes import confusion_matrix, scores_by_class
from fivefold.report.plots.curves import importance, learning_curve, validation_curve
from fivefold.report.plots.regression import interval_coverage, predicted_against_actual, residuals

__all__ = [
    "calibration",
    "confusion_matrix",
    "decision_boundary",
    "importance",
    "interval_coverage",
    "learning_curve",
    "precision_recall",
    "predicted_against_actual",
    "residuals",
    "roc",
    "scores_by_class",
    "scores_by_threshold",
    "validation_curve",
]
