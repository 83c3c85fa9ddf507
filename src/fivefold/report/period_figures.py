"""The figures of a model's score and bias, period by period."""

from functools import partial

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from fivefold.report.page import captioned_figure_html
from fivefold.report.style import (
    BLUE,
    ORANGE,
    REFERENCE_LINE_STYLE,
    add_legend,
    label_axes,
    set_compact_ticks,
)
from fivefold.report.wording import better_direction, metric_name
from fivefold.summary import Summary


def period_figures(summary: Summary) -> list[Markup]:
    if len(periods := summary.by_period) < 2:
        return []
    tested = np.array([period["test"] for period in periods])

    def draw(values: list[float], name: str, zero: bool, ax: Axes) -> None:
        x, y = np.arange(len(periods)), np.array(values, float)
        lines = ax.plot(x, y, "o-", color=BLUE, markevery=list(x[~tested]), markersize=5)
        if tested.any():
            lines += ax.plot(x[tested], y[tested], "o", color=ORANGE, markersize=7)
            add_legend(ax, lines, ["folds", "test"])
        if zero:
            ax.axhline(0, **REFERENCE_LINE_STYLE)
        shown = x[:: -(-len(x) // 8)]
        ax.set_xticks(
            shown, [str(periods[k]["start"])[:10] for k in shown], rotation=30, ha="right"
        )
        set_compact_ticks(label_axes(ax, "start of the period", name).yaxis)

    metric = metric_name(summary.metric)
    scores, biases = [one["score"] for one in periods], [one["bias"] for one in periods]
    return [
        captioned_figure_html(
            "The score, period by period",
            "Each period is predicted by a model trained on the rows before it; "
            f"{better_direction(summary)} is better.",
            partial(draw, scores, metric, False),
        ),
        captioned_figure_html(
            "The bias, period by period",
            "The mean prediction minus the mean outcome. Above zero, the model predicted too much.",
            partial(draw, biases, "bias", True),
        ),
    ]
