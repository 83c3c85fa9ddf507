"""The figures of related tables: how they link, the cut-offs, and what each table adds."""

from collections import defaultdict
from functools import partial
from pathlib import PurePath

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from fivefold.report.page import captioned_figure_html
from fivefold.report.style import (
    BLUE,
    GREY,
    LIGHT_GREY,
    ORANGE,
    REFERENCE_LINE_STYLE,
    add_legend,
    label_axes,
    truncate,
)
from fivefold.report.wording import metric_name
from fivefold.summary import CutOffSummary, RelatedTableSummary, Summary

_MAX_TABLES_DRAWN = 16
_INCHES_PER_TABLE = 0.42


def related_figures(summary: Summary) -> list[Markup]:
    tables = dict(list((summary.related or {}).items())[:_MAX_TABLES_DRAWN])
    if not tables:
        return []
    main = PurePath(summary.table or "main table").name.partition(".")[0]
    columns = _tables_by_depth(tables)
    figures = [
        captioned_figure_html(
            "The tables and their links",
            "Blue tables are logs of events, with times. Grey ones are look-up tables.",
            partial(_draw_table_link_diagram, main, tables, columns),
            max(1.4, _INCHES_PER_TABLE * max(map(len, columns))),
        )
    ]
    if importance := {name: one["adds"] for name, one in tables.items() if one["adds"] is not None}:
        caption = "How much worse the held-out score gets when a table's features are shuffled."
        draw = partial(_draw_table_importance, importance, metric_name(summary.metric))
        figures.append(
            captioned_figure_html(
                "What each table adds", caption, draw, 0.9 + 0.25 * len(importance)
            )
        )
    if summary.cut_offs:
        caption = (
            "Each line is the period after one cut-off in which outcomes are counted. Predictions "
            "for it use only the events to its left. A model learns only from periods that end "
            "before the ones it is scored on."
        )
        figures.append(
            captioned_figure_html(
                "The cut-offs", caption, partial(_draw_cut_offs, summary.cut_offs)
            )
        )
    return figures


def _tables_by_depth(tables: dict[str, RelatedTableSummary]) -> list[list[str | None]]:
    """Groups the tables by their number of links from the main table, which is None.

    `tables` must be ordered nearest first.
    """
    depths: dict[str | None, int] = {None: 0}
    columns = defaultdict[int, list[str | None]](list, {0: [None]})
    for name, one in tables.items():
        depths[name] = depths[one["linked_to"][0]] + 1
        columns[depths[name]].append(name)
    return list(columns.values())


def _draw_table_link_diagram(
    main: str, tables: dict[str, RelatedTableSummary], columns: list[list[str | None]], ax: Axes
) -> None:
    places = {
        name: (x + 0.5, 1 - (k + 0.5) / len(column))
        for x, column in enumerate(columns)
        for k, name in enumerate(column)
    }
    for name, (x, y) in places.items():
        timed = name is not None and tables[name]["time"]
        edge = ORANGE if name is None else BLUE if timed else GREY
        box = {"boxstyle": "round,pad=0.35", "facecolor": LIGHT_GREY, "edgecolor": edge}
        text = truncate(main if name is None else name, 56 // len(columns))
        ax.text(x, y, text, ha="center", va="center", bbox=box, size=8)
        for near in [] if name is None else tables[name]["linked_to"]:
            ax.plot(*zip(places[near], (x, y), strict=True), color=GREY, linewidth=0.8)
    ax.set(xlim=(0, len(columns)), ylim=(0, 1))
    ax.set_axis_off()


def _draw_table_importance(importance: dict[str, float], metric: str, ax: Axes) -> None:
    names = sorted(importance, key=importance.__getitem__)
    ax.barh(range(len(names)), [importance[name] for name in names], color=BLUE, height=0.6)
    ax.set_yticks(range(len(names)), [truncate(name, 24) for name in names])
    ax.axvline(0, **REFERENCE_LINE_STYLE)
    label_axes(ax, f"loss of {metric}", "").grid(axis="y", visible=False)


def _draw_cut_offs(cut_offs: CutOffSummary, ax: Axes) -> None:
    dated = isinstance(cut_offs["times"][0], str)
    starts, ends = (
        np.array(subset, "datetime64[s]" if dated else float)
        for subset in (cut_offs["times"], cut_offs["ends"])
    )
    rows, first_test = np.arange(1, len(starts) + 1), len(starts) - cut_offs["tested"]
    tested = rows > first_test
    overlapping = ~tested & (ends > starts[first_test]) if tested.any() else tested
    kinds = {
        "training": (~tested & ~overlapping, BLUE),
        "overlaps the test": (overlapping, GREY),
        "test": (tested, ORANGE),
    }
    drawn = {
        name: ax.hlines(
            rows[subset], starts[subset], ends[subset], colour, linewidth=min(3, 90 / len(rows))
        )
        for name, (subset, colour) in kinds.items()
        if subset.any()
    }
    add_legend(ax, list(drawn.values()), list(drawn))
    ticks = starts[0] + (ends[-1] - starts[0]) * np.linspace(0, 1, 4)
    long = dated and ends[-1] - starts[0] > np.timedelta64(4, "D")
    shown = [str(one)[: 10 if long else 16] if dated else f"{one:.6g}" for one in ticks]
    ax.set_xticks(ticks, shown, rotation=30, ha="right")
    label_axes(ax, "", "cut-off").locator_params("y", integer=True)
