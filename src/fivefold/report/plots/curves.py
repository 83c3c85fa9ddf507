"""Learning curves, validation curves and the bar chart of permutation importance."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator

from fivefold.arrays import Array
from fivefold.report.style import (
    BLUE,
    GREY,
    ORANGE,
    add_legend,
    axis_or_new,
    draw_bars,
    format_compact,
    label_axes,
    set_compact_ticks,
    set_named_ticks,
)


def set_x_scale_and_get_positions(ax: Axes, values: Sequence[Any]) -> Array:
    """Sets up the x axis for these values, and returns their positions on it.

    A wide range of positive numbers gets a log scale.
    """
    set_compact_ticks(ax.yaxis)
    if not all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        set_named_ticks(ax.xaxis, values, 14)
        return np.arange(len(values))
    positions = np.array(values, float)
    if positions.min() > 0 and positions.max() > 100 * positions.min():
        ax.set_xscale("log")
        ax.xaxis.set(major_locator=LogLocator(numticks=6), minor_locator=NullLocator())
        ax.xaxis.set_major_formatter(format_compact)
    else:
        set_compact_ticks(ax.xaxis)
    return positions


def plot_train_and_held_out(ax: Axes, values: Sequence[Any], training: Any, held_out: Any) -> Axes:
    """Plots training and held-out scores, each [values] or [values, folds], as two lines.

    The band around a line is one standard deviation over the folds.
    """
    x, lines = set_x_scale_and_get_positions(ax, values), []
    for scores, colour in ((training, ORANGE), (held_out, BLUE)):
        scores = np.asarray(scores, float).reshape(len(x), -1)
        mean, spread = scores.mean(axis=1), scores.std(axis=1)
        lines += ax.plot(x, mean, "o-" if len(x) <= 25 else "-", color=colour)
        ax.fill_between(x, mean - spread, mean + spread, color=colour, alpha=0.15, linewidth=0)
    add_legend(ax, lines, ["training rows", "held-out rows"])
    return ax


def learning_curve(curve: Any, ax: Axes | None = None) -> Axes:
    """Plots the result of `fivefold.learning_curve`: scores against the number of training rows."""
    ax = label_axes(axis_or_new(ax), "rows trained on", curve.metric)
    return plot_train_and_held_out(ax, curve.values, curve.train, curve.held)


def validation_curve(curve: Any, ax: Axes | None = None) -> Axes:
    """Plots the result of `fivefold.validation_curve`: scores against one setting."""
    ax = label_axes(axis_or_new(ax), curve.setting, curve.metric)
    return plot_train_and_held_out(ax, curve.values, curve.train, curve.held)


def importance(losses: Mapping[str, float | None], ax: Axes | None = None, most: int = 10) -> Axes:
    """Plots the `most` largest entries of a summary's `importance` as bars."""
    known = [
        (name, loss) for name, loss in losses.items() if loss is not None and np.isfinite(loss)
    ]
    top = dict(sorted(known, key=lambda item: -item[1])[:most])
    colours = [BLUE if loss > 0 else GREY for loss in top.values()]
    ax = label_axes(axis_or_new(ax), "how much worse the score is when shuffled")
    return draw_bars(ax, list(top), list(top.values()), colours)
