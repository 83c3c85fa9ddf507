"""Plots of predicted numbers."""

from typing import Any

from matplotlib.axes import Axes

from fivefold.arrays import Array
from fivefold.report.plots.inputs import per_row
from fivefold.report.style import CHANCE, axis, label, plain_ticks, unit_square


def _cloud(ax: Axes, x: Array, y: Array) -> Axes:
    ax.plot(x, y, "o", markersize=3.2, markeredgewidth=0, alpha=0.35 if len(x) > 300 else 0.7)
    plain_ticks(ax.xaxis, ax.yaxis)
    return ax


def predicted_against_actual(y: Any, predictions: Any, ax: Axes | None = None) -> Axes:
    """Plots predicted against actual values. Perfect predictions lie on the dashed line."""
    y, predictions, _ = per_row(y, predictions)
    ax = label(axis(ax), "actual", "predicted")
    ax.plot([y.min(), y.max()], [y.min(), y.max()], **CHANCE)
    return _cloud(ax, y, predictions)


def residuals(y: Any, predictions: Any, ax: Axes | None = None) -> Axes:
    """Plots the residuals (actual minus predicted) against the predictions."""
    y, predictions, _ = per_row(y, predictions)
    ax = label(axis(ax), "predicted", "actual − predicted")
    ax.axhline(0, **CHANCE)
    return _cloud(ax, predictions, y - predictions)


def interval_coverage(levels: Any, coverage: Any, ax: Axes | None = None) -> Axes:
    """Plots the share of rows inside their prediction interval, against the interval's level."""
    levels, coverage, _ = per_row(levels, coverage)
    ax = label(axis(ax), "level of the interval", "share of rows inside")
    ax.plot([0, 1], [0, 1], **CHANCE)
    ax.plot(levels, coverage, "o-")
    return unit_square(ax)
