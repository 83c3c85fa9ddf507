"""The plot of a classifier's decision regions over two features."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.report.style import COLOURS, add_legend, axis_or_new, label_axes

_GRID_POINTS_PER_AXIS = 200


def _linspace_over_padded_range(values: Array) -> Array:
    margin = 0.06 * (np.ptp(values) or 1)
    return np.linspace(values.min() - margin, values.max() + margin, _GRID_POINTS_PER_AXIS)


def decision_boundary(learner: Any, X: Any, y: Any, ax: Axes | None = None) -> Axes:
    """Plots the region where a fitted classifier predicts each class, with the rows of X on top.

    X is [rows, 2].
    """
    points, y = np.asarray(X, float), np.asarray(y)
    if points.shape != (len(y), 2):
        raise InputError(
            f"A boundary needs X of two columns and a row for each label, not shape {points.shape}."
        )
    across, up = np.meshgrid(*map(_linspace_over_padded_range, points.T))
    grid: Any = np.column_stack([across.ravel(), up.ravel()])
    names = list(getattr(X, "columns", ()))
    if names:  # a learner that was fitted on a frame expects one
        grid = type(X)(dict(zip(names, grid.T, strict=True)))
    predicted = np.asarray(learner.predict(grid)).reshape(across.shape)
    labels = np.union1d(y, predicted)
    if len(labels) > 100:
        raise InputError("A boundary lies between classes, but this learner predicts numbers.")
    ax, dots = label_axes(axis_or_new(ax), *names), []
    for k, name in enumerate(labels):
        colour = COLOURS[k % len(COLOURS)]
        ax.contourf(across, up, 1.0 * (predicted == name), [0.5, 1.5], colors=[colour], alpha=0.16)
        marker = "os^D"[k // len(COLOURS) % 4]
        dots += ax.plot(*points[y == name].T, marker, color=colour, mec="white", mew=0.5, ms=5)
    ax.grid(False)
    if len(labels) <= 12:
        add_legend(ax, dots, list(labels))
    return ax
