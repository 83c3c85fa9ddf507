"""The figures of an additive model's terms."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from fivefold.report.page import captioned_figure_html
from fivefold.report.style import (
    BLUE,
    ORANGE,
    REFERENCE_LINE_STYLE,
    add_legend,
    bar_chart_height,
    draw_bars,
    format_number,
    label_axes,
    set_compact_ticks,
    set_named_ticks,
    truncate,
)
from fivefold.report.value_formats import format_significant_digits
from fivefold.runtime.terms_table import MISSING_LABEL

_MAX_TERMS_DRAWN = 12
_MAX_PAIRS_DRAWN = 4
_MAX_LEVELS_DRAWN = 12
_MAX_CLASSES_DRAWN = 6
_SCALE_NAME_BY_LINK = {
    "identity": "the prediction",
    "exp": "the log of the prediction",
    "logistic": "the log odds",
    "softmax": "a class's score",
}


def term_figures(terms: pl.DataFrame, dates: list[str]) -> list[Markup]:
    """Returns figures for the single-column terms that vary most, then for such pair terms."""
    scale, cells = _SCALE_NAME_BY_LINK[terms["link"][0]], terms.drop_nulls("column")
    tables = sorted(cells.partition_by("term"), key=lambda table: -table["value"].to_numpy().std())
    tables = [table for table in tables if table["value"].n_unique() > 1]
    figures = []
    for table in [table for table in tables if table["column_2"][0] is None][:_MAX_TERMS_DRAWN]:
        curve, name = table["low"].count() > 0, table["term"][0]
        draw = partial(_draw_number_term, dated=name in dates) if curve else _draw_category_term
        caption = f"What each {'value' if curve else 'level'} adds to {scale}."
        height = (
            2.4 if curve else bar_chart_height(min(table["level"].n_unique(), _MAX_LEVELS_DRAWN))
        )
        figures.append(
            captioned_figure_html(
                f"The term for {truncate(name, 60)}", caption, partial(draw, table), height
            )
        )
    for table in [table for table in tables if table["column_2"][0] is not None][:_MAX_PAIRS_DRAWN]:
        peak = format_number(float(np.abs(table["value"].to_numpy()).max()))
        caption = f"What the pair adds to {scale}: from −{peak} (orange) to {peak} (blue)."
        title = f"The term for {truncate(table['term'][0], 60)}"
        figures.append(
            captioned_figure_html(
                title, caption, partial(_draw_pair_term, _most_varying_class_tables(table)[0]), 3.2
            )
        )
    return figures


def _most_varying_class_tables(table: pl.DataFrame) -> list[pl.DataFrame]:
    """Splits a term's table by class, and returns the parts that vary most, in that order."""
    parts = table.partition_by("class")
    return sorted(parts, key=lambda part: -part["value"].to_numpy().std())[:_MAX_CLASSES_DRAWN]


def _draw_number_term(table: pl.DataFrame, ax: Axes, dated: bool) -> None:
    lines, parts = [], _most_varying_class_tables(table.drop_nulls("low"))
    for part in parts:
        edges = part["high"].to_numpy()[:-1]
        x: Any = np.array([0.0, 1.0])
        if len(edges):  # the outer steps are unbounded, so they are drawn at the median width
            width = np.median(np.diff(edges)) if len(edges) > 1 else 1
            x = np.concatenate([[edges[0] - width], edges, [edges[-1] + width]])
        x = x.astype("int64").astype("datetime64[s]") if dated else x
        lines += ax.step(x, [part["value"][0], *part["value"]], where="pre")
    ax.axhline(0, **REFERENCE_LINE_STYLE)
    set_compact_ticks(ax.yaxis, *([] if dated else [ax.xaxis]))
    ax.tick_params("x", labelrotation=30 * dated)
    label_axes(ax, table["term"][0], "added")
    if len(parts) > 1:
        add_legend(ax, lines, [part["class"][0] for part in parts])


def _draw_category_term(table: pl.DataFrame, ax: Axes) -> None:
    part = _most_varying_class_tables(table)[0]
    part = part.top_k(_MAX_LEVELS_DRAWN, by=pl.col("value").abs()).sort("value", descending=True)
    values = part["value"].to_numpy()
    draw_bars(
        ax, part["level"].to_list(), values, [BLUE if value > 0 else ORANGE for value in values]
    )
    label_axes(ax, "added" if table["class"].n_unique() == 1 else f"added for {part['class'][0]}")


def _draw_pair_term(table: pl.DataFrame, ax: Axes) -> None:
    def names(suffix: str) -> list[str]:
        sides = table.select(f"level{suffix}", f"high{suffix}").rows()
        return [
            level or ("more" if high == np.inf else f"≤ {format_significant_digits(high, 4)}")
            for level, high in sides
        ]

    table = table.filter(*(pl.col(side).ne_missing(MISSING_LABEL) for side in ("level", "level_2")))
    count = table.select("level_2", "high_2").n_unique()
    grid = table["value"].to_numpy().reshape(-1, count)
    colours = LinearSegmentedColormap.from_list("terms", [ORANGE, "white", BLUE])
    limit = np.abs(grid).max() or 1
    ax.pcolormesh(range(count), range(len(grid)), grid, cmap=colours, vmin=-limit, vmax=limit)
    set_named_ticks(ax.xaxis, names("_2")[:count], 12)
    set_named_ticks(ax.yaxis, names("")[::count], 16)
    ax.tick_params("x", labelrotation=90)
    label_axes(ax, table["column_2"][0], table["column"][0]).grid(False)
