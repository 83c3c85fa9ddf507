"""Plots of predicted numbers."""

from typing import Any

from matplotlib.axes import Axes

from fivefold.arrays import Array
from fivefold.report.plots.inputs import check_row_arrays
from fivefold.report.style import (
    REFERENCE_LINE_STYLE,
    axis_or_new,
    label_axes,
    set_compact_ticks,
    set_unit_square_limits,
)


def _scatter(ax: Axes, x: Array, y: Array) -> Axes:
    ax.plot(x, y, "o", markersize=3.2, markeredgewidth=0, alpha=0.35 if len(x) > 300 else 0.7)
    set_compact_ticks(ax.xaxis, ax.yaxis)
    return ax


def predicted_against_actual(y: Any, predictions: Any, ax: Axes | None = None) -> Axes:
    """Plots predicted against actual values. Perfect predictions lie on the dashed line."""
    y, predictions, _ = check_row_arrays(y, predictions)
    ax = label_axes(axis_or_new(ax), "actual", "predicted")
    ax.plot([y.min(), y.max()], [y.min(), y.max()], **REFERENCE_LINE_STYLE)
    return _scatter(ax, y, predictions)


def residuals(y: Any, predictions: Any, ax: Axes | None = None) -> Axes:
    """Plots the residuals (actual minus predicted) against the predictions."""
    y, predictions, _ = check_row_arrays(y, predictions)
    ax = label_axes(axis_or_new(ax), "predicted", "actual − predicted")
    ax.axhline(0, **REFERENCE_LINE_STYLE)
    return _scatter(ax, predictions, y - predictions)


def interval_coverage(levels: Any, coverage: Any, ax: Axes | None = None) -> Axes:
    """Plots the share of rows inside their prediction interval, against the interval's level."""
    levels, coverage, _ = check_row_arrays(levels, coverage)
    ax = label_axes(axis_or_new(ax), "level of the interval", "share of rows inside")
    ax.plot([0, 1], [0, 1], **REFERENCE_LINE_STYLE)
    ax.plot(levels, coverage, "o-")
    return set_unit_square_limits(ax)
