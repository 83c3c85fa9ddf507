"""Plots of scores or probabilities for two classes. The greater label is the positive one."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.report.plots.classes import precision_recall_f1
from fivefold.report.plots.inputs import check_row_arrays
from fivefold.report.style import (
    BLUE,
    ORANGE,
    REFERENCE_LINE_STYLE,
    TEXT_COLOUR,
    add_legend,
    axis_or_new,
    label_axes,
    set_unit_square_limits,
)


def _check_binary_inputs(y: Any, scores: Any, sample_weight: Any) -> tuple[Array, Array, Array]:
    y, scores, weights = check_row_arrays(y, scores, sample_weight)
    labels = np.unique(y)
    if len(labels) > 2:
        raise InputError("This plot is for two classes. For one against the rest, pass y == label.")
    positive = 1 if len(labels) == 1 and labels[0] in (0, 1) else labels[-1]
    return y == positive, scores.astype(float), weights


def thresholds_and_tp_fp_counts(y: Any, scores: Any, sample_weight: Any) -> tuple[Array, Array]:
    """Returns the distinct scores, highest first, and the true and false positives at each
    threshold.

    These are the weights of the positive and of the negative rows at or above it, [2, thresholds].
    """
    positive, scores, weights = _check_binary_inputs(y, scores, sample_weight)
    thresholds, place = np.unique(-scores, return_inverse=True)
    totals = [np.bincount(place, weights * side).cumsum() for side in (positive, ~positive)]
    return -thresholds, np.array(totals)


def _cumulative_shares_from_zero(totals: Array) -> Array:
    return np.append(0, totals) / (totals[-1] or np.nan)


def roc(y: Any, scores: Any, ax: Axes | None = None, *, sample_weight: Any = None) -> Axes:
    """Plots the ROC curve: the true positive rate against the false positive rate.

    To compare models, call it again on the same axis.
    """
    _, (true, false) = thresholds_and_tp_fp_counts(y, scores, sample_weight)
    ax = label_axes(axis_or_new(ax), "false positive rate", "true positive rate")
    ax.plot([0, 1], [0, 1], **REFERENCE_LINE_STYLE)
    ax.plot(_cumulative_shares_from_zero(false), _cumulative_shares_from_zero(true))
    return set_unit_square_limits(ax)


def precision_recall(
    y: Any, scores: Any, ax: Axes | None = None, *, sample_weight: Any = None
) -> Axes:
    """Plots precision against recall. The dashed line is the share of rows that are positive."""
    _, (true, false) = thresholds_and_tp_fp_counts(y, scores, sample_weight)
    precision = true / np.maximum(true + false, 1e-300)
    ax = label_axes(axis_or_new(ax), "recall", "precision")
    ax.plot([0, 1], [precision[-1]] * 2, **REFERENCE_LINE_STYLE)
    ax.plot(
        _cumulative_shares_from_zero(true),
        np.append(precision[0], precision),
        drawstyle="steps-pre",
    )
    return set_unit_square_limits(ax)


def scores_by_threshold(
    y: Any, probabilities: Any, ax: Axes | None = None, *, sample_weight: Any = None
) -> Axes:
    """Plots precision, recall and F1 when the rows at or above each threshold count as positive."""
    thresholds, (true, false) = thresholds_and_tp_fp_counts(y, probabilities, sample_weight)
    scores = precision_recall_f1(true, np.full_like(true, true[-1]), true + false)
    ax = label_axes(axis_or_new(ax), "threshold")
    lines = [
        ax.plot(np.append(thresholds, 0), np.append(v, v[-1]), color=c, drawstyle="steps-post")[0]
        for v, c in zip(scores, (BLUE, ORANGE, TEXT_COLOUR), strict=True)
    ]
    add_legend(ax, lines, ["precision", "recall", "F1"])
    return set_unit_square_limits(ax)


def calibration(
    y: Any, probabilities: Any, ax: Axes | None = None, *, sample_weight: Any = None, bins: int = 10
) -> Axes:
    """Plots the share of positive rows in each bin of predicted probability.

    A bin with more rows has a larger dot.
    """
    positive, probabilities, weights = _check_binary_inputs(y, probabilities, sample_weight)
    place = np.digitize(probabilities, np.arange(1, bins) / bins)
    sums = np.array([np.bincount(place, weights * v) for v in (1, probabilities, positive)])
    sizes, predicted, observed = sums[:, sums[0] > 0]
    ax = label_axes(axis_or_new(ax), "predicted probability", "observed share")
    ax.plot([0, 1], [0, 1], **REFERENCE_LINE_STYLE)
    areas = 10 + 90 * sizes / sizes.max()
    ax.scatter(predicted / sizes, observed / sizes, areas, linewidths=0, zorder=3, clip_on=False)
    return set_unit_square_limits(ax)
