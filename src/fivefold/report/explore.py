"""The HTML page for `explore`. Its many small charts are CSS boxes, which are cheap to draw."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fivefold.diagnosis.association import MIN_STRONG_ASSOCIATION
from fivefold.diagnosis.survey import PCAProjection, TableSurvey
from fivefold.report import style
from fivefold.report.page import captioned_figure_html, render_template
from fivefold.report.target_gauges import TargetMeanGauge, format_cell_value, gauge_for_target_type
from fivefold.report.value_formats import format_in_unit
from fivefold.tables.cells import CellReader
from fivefold.tables.privacy import redact_cell_values


def _draw_projection(view: PCAProjection, gauge: TargetMeanGauge | None, ax: Axes) -> None:
    dots = partial(ax.plot, linestyle="", marker="o", markersize=2.6, markeredgewidth=0, alpha=0.65)
    if gauge is None or view.y is None:
        dots(*view.points.T)
    else:
        gauge.draw_projection(view, view.y, dots, ax)
    style.label_axes(ax, "first component", "second component").set(xticks=[], yticks=[])


def _projection_figure(view: PCAProjection, gauge: TargetMeanGauge | None) -> str:
    coloured = ""
    if gauge:
        coloured = f", coloured by {gauge.target_column.name}, which did not affect the layout"
    caption = (
        f"Each dot is one of {len(view.points):,} rows{coloured}. Similar rows lie close together. "
        "The two axes (principal components) summarise the columns, and capture "
        f"{style.format_percent(view.explained_variance_share)} of their variation."
    )
    return captioned_figure_html(
        "The rows in two dimensions", caption, partial(_draw_projection, view, gauge), 3.1
    )


def explore_page(
    summary: dict[str, Any], survey: TableSurvey, readers: Mapping[str, CellReader]
) -> str:
    """Returns the exploration as one self-contained HTML page."""

    def format_value(name: str, value: float, kind: str = "number") -> str:
        """Formats a column's value, in its unit if it has one."""
        unit = kind == "number" and name in readers and readers[name].unit_names
        return (
            format_in_unit(readers[name], name, value, 4)
            if unit
            else format_cell_value(value, kind)
        )

    target_column = survey.target_column
    gauge = (
        None
        if target_column is None
        else gauge_for_target_type(survey, target_column, partial(format_value, target_column.name))
    )
    levels = (level for profile in survey.profiles for level in profile.levels)
    columns = [
        *summary["columns"],
        summary["target"],
        *(survey.target_column.class_labels if survey.target_column else ()),
    ]
    return render_template(
        "explore.html",
        summary=summary
        | {"warnings": redact_cell_values(summary["warnings"], [*levels, *columns])},
        title=PurePath(summary["table"] or "the table").name,
        survey=survey,
        goal=survey.target_column,
        kinds=Counter(summary["columns"].values()),
        gauge=gauge,
        view=None if survey.projection is None else _projection_figure(survey.projection, gauge),
        amount=format_value,
        short=partial(style.truncate, width=80),
        known=lambda target: not np.isnan(target).any(),
        strong=MIN_STRONG_ASSOCIATION,
    )
