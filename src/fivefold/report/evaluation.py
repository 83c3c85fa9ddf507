"""The HTML report on new rows: whether the model still scores well, where not, and what to do."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from fivefold.diagnosis.phrases import slice_name
from fivefold.diagnosis.standing import Slice, Standing, listed_slices
from fivefold.report import wording
from fivefold.report.page import figure, render
from fivefold.report.style import BLUE, CHANCE, ORANGE, label, name_ticks, number, plain_ticks
from fivefold.scoring.promise import is_worse
from fivefold.tables.names import listed

_ORDER = "worse", "may_be_worse", "unknown", "holds"


def evaluation_page(
    each: Sequence[tuple[Standing, Mapping[str, list[Slice]]]],
    drift: dict[str, Any] | None,
    left_out: int,
    table: str,
) -> str:
    """Returns the evaluation report as one HTML document.

    `per_target` holds each target's verdict and its slices by column. `drift` is the result of
    `Model.check`.
    """
    targets = [
        {
            "standing": standing,
            "said": standing.said(number, wording.metric_name),
            "columns": [_column(standing, *item) for item in slices.items()],
        }
        for standing, slices in each
    ]
    weak = {
        name: listed(labels)
        for _, sliced in each
        for name, slices in sliced.items()
        if (labels := [slice_name(one.label) for one in slices if is_worse(one.scores)])
    }
    return render(
        "evaluation.html",
        targets=targets,
        verdict=min((standing.verdict for standing, _ in each), key=_ORDER.index),
        weak=weak,
        drift=drift,
        left_out=left_out,
        table=table,
        wording=wording,
    )


def _column(standing: Standing, name: str, slices: list[Slice]) -> dict[str, Any]:
    """Returns one column's table and figure, by the metric on which the most slices are worse."""
    metrics = standing.judged or list(standing.scores)[:1]
    metric = max(metrics, key=lambda own: sum(bool(one.scores[own]["worse"]) for one in slices))
    shown = listed_slices(slices)
    return {
        "name": name,
        "metric": metric,
        "slices": [(one, one.scores[metric], is_worse(one.scores)) for one in shown],
        "more": len(slices) - len(shown),
        "figure": _figure(name, metric, shown),
    }


def _figure(column: str, metric: str, slices: list[Slice]) -> Markup:
    caption = (
        "Each line is a 95% interval. The dashed line is the expected score, "
        "and orange is clearly worse."
    )
    draw = partial(_draw, metric, slices)
    return figure(f"By {column}", caption, draw, 0.8 + 0.24 * len(slices))


def _draw(metric: str, slices: list[Slice], ax: Axes) -> None:
    scores = [one.scores[metric] for one in slices]
    value, low, high = np.array([[s[k] for s in scores] for k in ("value", "low", "high")], float)
    colours, places = (
        [ORANGE if is_worse(one.scores) else BLUE for one in slices],
        range(len(value)),
    )
    ax.hlines(places, low, high, colours, linewidth=1.4)
    ax.scatter(value, places, 22, colours, zorder=3)
    if (expected := scores[0]["expected"]) is not None:
        ax.axvline(expected, **CHANCE)
    name_ticks(ax.yaxis, [slice_name(one.label) for one in slices], 24)
    ax.set_ylim(len(slices) - 0.5, -0.5)
    plain_ticks(label(ax, wording.metric_name(metric)).xaxis)
