"""The HTML report on new rows: whether the model still scores well, where not, and what to do."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from fivefold.diagnosis.evaluation_verdict import EvaluationVerdict, SliceScores, slices_to_show
from fivefold.diagnosis.phrases import slice_name
from fivefold.report import wording
from fivefold.report.page import captioned_figure_html, render_template
from fivefold.report.style import (
    BLUE,
    ORANGE,
    REFERENCE_LINE_STYLE,
    format_number,
    label_axes,
    set_compact_ticks,
    set_named_ticks,
)
from fivefold.scoring.expected_scores import is_any_score_worse
from fivefold.tables.column_names import quoted_list

_VERDICTS_WORST_FIRST = "worse", "may_be_worse", "unknown", "holds"


def evaluation_page(
    per_target: Sequence[tuple[EvaluationVerdict, Mapping[str, list[SliceScores]]]],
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
            "said": standing.describe_verdict(format_number, wording.metric_name),
            "columns": [_slice_table_and_figure(standing, *item) for item in slices.items()],
        }
        for standing, slices in per_target
    ]
    weak = {
        name: quoted_list(labels)
        for _, sliced in per_target
        for name, slices in sliced.items()
        if (labels := [slice_name(one.label) for one in slices if is_any_score_worse(one.scores)])
    }
    return render_template(
        "evaluation.html",
        targets=targets,
        verdict=min(
            (standing.verdict for standing, _ in per_target), key=_VERDICTS_WORST_FIRST.index
        ),
        weak=weak,
        drift=drift,
        left_out=left_out,
        table=table,
        wording=wording,
    )


def _slice_table_and_figure(
    standing: EvaluationVerdict, name: str, slices: list[SliceScores]
) -> dict[str, Any]:
    """Returns one column's table and figure, by the metric on which the most slices are worse."""
    metrics = standing.compared_metrics or list(standing.scores)[:1]
    metric = max(
        metrics, key=lambda candidate: sum(bool(one.scores[candidate]["worse"]) for one in slices)
    )
    shown = slices_to_show(slices)
    return {
        "name": name,
        "metric": metric,
        "slices": [(one, one.scores[metric], is_any_score_worse(one.scores)) for one in shown],
        "more": len(slices) - len(shown),
        "figure": _slice_figure(name, metric, shown),
    }


def _slice_figure(column: str, metric: str, slices: list[SliceScores]) -> Markup:
    caption = (
        "Each line is a 95% interval. The dashed line is the expected score, "
        "and orange is clearly worse."
    )
    draw = partial(_draw_slice_scores, metric, slices)
    return captioned_figure_html(f"By {column}", caption, draw, 0.8 + 0.24 * len(slices))


def _draw_slice_scores(metric: str, slices: list[SliceScores], ax: Axes) -> None:
    scores = [one.scores[metric] for one in slices]
    value, low, high = np.array([[s[k] for s in scores] for k in ("value", "low", "high")], float)
    colours = [ORANGE if is_any_score_worse(one.scores) else BLUE for one in slices]
    places = range(len(value))
    ax.hlines(places, low, high, colours, linewidth=1.4)
    ax.scatter(value, places, 22, colours, zorder=3)
    if (expected := scores[0]["expected"]) is not None:
        ax.axvline(expected, **REFERENCE_LINE_STYLE)
    set_named_ticks(ax.yaxis, [slice_name(one.label) for one in slices], 24)
    ax.set_ylim(len(slices) - 0.5, -0.5)
    set_compact_ticks(label_axes(ax, wording.metric_name(metric)).xaxis)
