"""Figures for acting on ranked predictions: cumulative gains, lift, and cost by threshold."""

from functools import partial

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from fivefold.arrays import Array
from fivefold.report.page import figure
from fivefold.report.plots.rankings import at_thresholds
from fivefold.report.style import BLUE, CHANCE, label, number, percent, short, unit_square
from fivefold.tasks.classes.decisions import implied_threshold
from fivefold.tasks.classes.performance import Tally

TOP = 0.1  # captions describe the top decile of rows
_SHARES = np.arange(1, 101) / 100  # below 1% of rows, lift is mostly noise


def gains(tally: Tally, shares: Array | float) -> Array:
    """The share of all positive rows that is found in each of these `shares` of the highest-ranked
    rows."""
    _, (true, false) = at_thresholds(tally.truth, tally.probabilities, tally.weights)
    taken = np.append(0, true + false) / (true + false)[-1]
    return np.interp(shares, taken, np.append(0, true) / true[-1])


def _gains(tally: Tally, ax: Axes) -> None:
    label(ax, "rows taken, likeliest first", "found").plot([0, 1], [0, 1], **CHANCE)
    ax.plot(np.append(0, _SHARES), np.append(0, gains(tally, _SHARES)), color=BLUE)
    for axis in unit_square(ax).xaxis, ax.yaxis:
        axis.set_major_formatter(PercentFormatter(1))


def _lift(tally: Tally, ax: Axes) -> None:
    label(ax, "rows taken, likeliest first", "lift").plot([0, 1], [1, 1], **CHANCE)
    ax.plot(_SHARES, gains(tally, _SHARES) / _SHARES, color=BLUE)
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_formatter(PercentFormatter(1))


def ranking_figures(tally: Tally, name: str) -> list[Markup]:
    """The cumulative gains and lift figures, or none if no row is positive. `name` is the positive
    class's name."""
    if not tally.truth.any():
        return []
    positive, found = f"“{short(name, 40)}”", float(gains(tally, TOP))
    return [
        figure(
            "Cumulative gains",
            f"The likeliest {TOP:.0%} of rows hold {percent(found)} of all "
            f"{positive} rows. The dashed line is picking at random.",
            partial(_gains, tally),
        ),
        figure(
            "Lift",
            f"Among the likeliest {TOP:.0%} of rows, {positive} is "
            f"{found / TOP:.1f} times as common as among all. "
            "The dashed line is picking at random.",
            partial(_lift, tally),
        ),
    ]


def cost_figure(tally: Tally, name: str, false_alarm: float, miss: float) -> Markup:
    thresholds, (true, false) = at_thresholds(tally.truth, tally.probabilities, tally.weights)
    true, false = np.append(0, true), np.append(0, false)
    costs = (miss * (true[-1] - true) + false_alarm * false) / (true[-1] + false[-1])
    implied = implied_threshold(false_alarm, miss)

    def draw(ax: Axes) -> None:
        label(ax, "threshold", "mean cost of a row").axvline(implied, **CHANCE)
        steps = np.concatenate([[1], thresholds, [0]]), np.append(costs, costs[-1])
        ax.plot(*steps, color=BLUE, drawstyle="steps-post")
        ax.set_ylim(bottom=0)

    caption = (
        f"Missing a “{short(name, 40)}” row costs {miss:,g} and a false alarm {false_alarm:,g}, "
        f"which implies the dashed threshold of {number(implied)}. The curve's lowest point can "
        "lie elsewhere by chance."
    )
    return figure("Cost by threshold", caption, draw)
