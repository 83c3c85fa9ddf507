"""The HTML page for `explore`. Its many small charts are CSS boxes, which are cheap to draw."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fivefold.diagnosis.association import STRONG
from fivefold.diagnosis.survey import Survey, View
from fivefold.report import style
from fivefold.report.amounts import amount
from fivefold.report.gauges import Gauge, cell_value, gauge_for
from fivefold.report.page import figure, render
from fivefold.tables.cells import Reader
from fivefold.tables.private import without_cells


def _draw_view(view: View, gauge: Gauge | None, ax: Axes) -> None:
    dots = partial(ax.plot, linestyle="", marker="o", markersize=2.6, markeredgewidth=0, alpha=0.65)
    if gauge is None or view.y is None:
        dots(*view.points.T)
    else:
        gauge.scatter(view, view.y, dots, ax)
    style.label(ax, "first component", "second component").set(xticks=[], yticks=[])


def _view_figure(view: View, gauge: Gauge | None) -> str:
    coloured = ""
    if gauge:
        coloured = f", coloured by {gauge.goal.name}, which did not affect the layout"
    caption = (
        f"Each dot is one of {len(view.points):,} rows{coloured}. Similar rows lie close together. "
        "The two axes (principal components) summarise the columns, and capture "
        f"{style.percent(view.kept)} of their variation."
    )
    return figure("The rows in two dimensions", caption, partial(_draw_view, view, gauge), 3.1)


def explore_page(summary: dict[str, Any], found: Survey, readers: Mapping[str, Reader]) -> str:
    """Returns the exploration as one self-contained HTML page."""

    def written(name: str, value: float, kind: str = "number") -> str:
        """Formats a column's value, in its unit if it has one."""
        unit = kind == "number" and name in readers and readers[name].unit_names
        return amount(readers[name], name, value, 4) if unit else cell_value(value, kind)

    goal = found.goal
    gauge = None if goal is None else gauge_for(found, goal, partial(written, goal.name))
    levels = (level for profile in found.profiles for level in profile.levels)
    columns = [*summary["columns"], summary["target"], *(found.goal.labels if found.goal else ())]
    return render(
        "explore.html",
        summary=summary | {"warnings": without_cells(summary["warnings"], [*levels, *columns])},
        title=PurePath(summary["table"] or "the table").name,
        survey=found,
        goal=found.goal,
        kinds=Counter(summary["columns"].values()),
        gauge=gauge,
        view=None if found.view is None else _view_figure(found.view, gauge),
        amount=written,
        short=partial(style.short, width=80),
        known=lambda target: not np.isnan(target).any(),
        strong=STRONG,
    )
