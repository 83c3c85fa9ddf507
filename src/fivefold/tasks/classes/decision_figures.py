"""Figures for acting on ranked predictions: cumulative gains, lift, and cost by threshold."""

from functools import partial

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from fivefold.arrays import Array
from fivefold.report.page import captioned_figure_html
from fivefold.report.plots.binary_scores import thresholds_and_tp_fp_counts
from fivefold.report.style import (
    BLUE,
    REFERENCE_LINE_STYLE,
    format_number,
    format_percent,
    label_axes,
    set_unit_square_limits,
    truncate,
)
from fivefold.tasks.classes.decision_rule import threshold_from_costs
from fivefold.tasks.classes.performance import ProbabilityBins

TOP_ROW_SHARE = 0.1  # captions describe the top decile of rows
_PLOTTED_ROW_SHARES = np.arange(1, 101) / 100  # below 1% of rows, lift is mostly noise


def cumulative_gains(bins: ProbabilityBins, shares: Array | float) -> Array:
    """The share of all positive rows that is found in each of these `shares` of the highest-ranked
    rows."""
    _, (true, false) = thresholds_and_tp_fp_counts(bins.truth, bins.probabilities, bins.weights)
    taken = np.append(0, true + false) / (true + false)[-1]
    return np.interp(shares, taken, np.append(0, true) / true[-1])


def _draw_gains(bins: ProbabilityBins, ax: Axes) -> None:
    label_axes(ax, "rows taken, likeliest first", "found").plot(
        [0, 1], [0, 1], **REFERENCE_LINE_STYLE
    )
    ax.plot(
        np.append(0, _PLOTTED_ROW_SHARES),
        np.append(0, cumulative_gains(bins, _PLOTTED_ROW_SHARES)),
        color=BLUE,
    )
    for axis in set_unit_square_limits(ax).xaxis, ax.yaxis:
        axis.set_major_formatter(PercentFormatter(1))


def _draw_lift(bins: ProbabilityBins, ax: Axes) -> None:
    label_axes(ax, "rows taken, likeliest first", "lift").plot(
        [0, 1], [1, 1], **REFERENCE_LINE_STYLE
    )
    ax.plot(
        _PLOTTED_ROW_SHARES,
        cumulative_gains(bins, _PLOTTED_ROW_SHARES) / _PLOTTED_ROW_SHARES,
        color=BLUE,
    )
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_formatter(PercentFormatter(1))


def gains_and_lift_figures(bins: ProbabilityBins, name: str) -> list[Markup]:
    """The cumulative gains and lift figures, or none if no row is positive. `name` is the positive
    class's name."""
    if not bins.truth.any():
        return []
    positive, found = f"“{truncate(name, 40)}”", float(cumulative_gains(bins, TOP_ROW_SHARE))
    return [
        captioned_figure_html(
            "Cumulative gains",
            f"The likeliest {TOP_ROW_SHARE:.0%} of rows hold {format_percent(found)} of all "
            f"{positive} rows. The dashed line is picking at random.",
            partial(_draw_gains, bins),
        ),
        captioned_figure_html(
            "Lift",
            f"Among the likeliest {TOP_ROW_SHARE:.0%} of rows, {positive} is "
            f"{found / TOP_ROW_SHARE:.1f} times as common as among all. "
            "The dashed line is picking at random.",
            partial(_draw_lift, bins),
        ),
    ]


def cost_figure(bins: ProbabilityBins, name: str, false_alarm: float, miss: float) -> Markup:
    thresholds, (true, false) = thresholds_and_tp_fp_counts(
        bins.truth, bins.probabilities, bins.weights
    )
    true, false = np.append(0, true), np.append(0, false)
    costs = (miss * (true[-1] - true) + false_alarm * false) / (true[-1] + false[-1])
    implied = threshold_from_costs(false_alarm, miss)

    def draw(ax: Axes) -> None:
        label_axes(ax, "threshold", "mean cost of a row").axvline(implied, **REFERENCE_LINE_STYLE)
        steps = np.concatenate([[1], thresholds, [0]]), np.append(costs, costs[-1])
        ax.plot(*steps, color=BLUE, drawstyle="steps-post")
        ax.set_ylim(bottom=0)

    caption = (
        f"Missing a “{truncate(name, 40)}” row costs {miss:,g} and a false alarm {false_alarm:,g}, "
        f"which implies the dashed threshold of {format_number(implied)}. The curve's lowest point "
        "can lie elsewhere by chance."
    )
    return captioned_figure_html("Cost by threshold", caption, draw)
