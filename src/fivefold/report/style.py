"""The colours, number formats, labels and axis helpers that all plots share."""

import math
from collections.abc import Collection, Sequence
from typing import Any
from unicodedata import east_asian_width

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from fivefold.errors import escape_unprintable

TEXT_COLOUR, MUTED_TEXT_COLOUR, LIGHT_GREY = "#1c2430", "#5d6877", "#e3e7ec"
BLUE, ORANGE, GREEN, GREY = "#2563b0", "#d9711a", "#1a8f73", "#9aa4b1"
COLOURS = (BLUE, ORANGE, GREEN, "#b04a94", "#6b5bd0", "#8c7a1c", "#c4423f", "#3fa3c9")
REFERENCE_LINE_STYLE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}


def format_number(value: float | None) -> str:
    """Formats a number to three or four significant digits, as a person would write it."""
    if value is None or not math.isfinite(value):
        return "undefined"
    if abs(value) >= 1e7:
        text = format_compact(float(f"{value:.4g}"))
    elif abs(value) >= 1000:
        text = f"{value:,.0f}"
    elif 0.9995 <= value < 0.99995:  # a nearly perfect score must not round to 1.000
        text = f"{value:.4f}"
    elif 0.1 <= abs(value) < 10:
        text = f"{value:.3f}"
    else:
        text = f"{value + 0.0:.{4 if 10 <= abs(value) < 1000 else 3}g}"
    return text.replace("-", "−")


def format_percent(share: float) -> str:
    """Formats a share as a percentage, and never rounds it to 0% or 100%."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.05 else f"{share:.0%}"


def truncate(name: object, width: int = 28) -> str:
    """Truncates a name to about `width` Latin letters' width, and escapes control characters."""
    text, used = escape_unprintable(str(name)), 0
    for position, letter in enumerate(text):
        used += 2 if east_asian_width(letter) in "WF" else 1
        if used > width:
            return text[: position - 1] + "…"
    return text


def axis_or_new(ax: Axes | None) -> Axes:
    """Returns `ax`, or the axis of a new pyplot figure if `ax` is None."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    return ax


def label_axes(ax: Axes, x: object = "", y: object = "") -> Axes:
    """Labels the x and y axes. Dollar signs are not read as mathematics."""
    ax.set_xlabel(truncate(x, 42), parse_math=False)
    ax.set_ylabel(truncate(y, 36), parse_math=False)
    return ax


def set_named_ticks(ticks: Any, names: Collection[object], width: int = 28, **text: Any) -> None:
    """Puts names at 0, 1, 2, ... along `ax.xaxis` or `ax.yaxis`."""
    ticks.set_ticks(
        range(len(names)), [truncate(n, width) for n in names], parse_math=False, **text
    )
    ticks.grid(False)


def format_compact(value: float, _: object = None) -> str:
    """Formats a tick's label with a suffix for large numbers: 15k for 15,000."""
    for size, suffix in ((1e12, None), (1e9, "B"), (1e6, "M"), (1e4, "k")):
        if abs(value) >= size:
            scaled = value / (1e3 if suffix == "k" else size)
            return (f"{scaled:.6g}{suffix}" if suffix else f"{value:.3g}").replace("-", "−")
    return f"{value + 0.0:.6g}".replace("-", "−")


def set_compact_ticks(*axes: Any) -> None:
    """Sets a few ticks with short labels and no offset on each given `ax.xaxis` or `ax.yaxis`."""
    for ticks in axes:
        ticks.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        ticks.set_major_formatter(FuncFormatter(format_compact))


def add_legend(ax: Axes, handles: Sequence[Any], names: Sequence[object]) -> None:
    """Adds a legend, in as few lines as will fit."""
    texts = [truncate(name) for name in names]
    columns = max(1, min(len(texts), 50 // (max(map(len, texts)) + 4)))
    box = ax.legend(
        handles, texts, ncols=columns, handlelength=1.2, handletextpad=0.5, columnspacing=1
    )
    for text in box.get_texts():
        text.set_parse_math(False)


def _format_with_same_decimals(values: Any) -> list[str]:
    """Formats numbers with equal decimals, enough to give the largest three significant digits."""
    decimals = 2 - math.floor(math.log10(max(map(abs, values), default=0) or 1))
    if not -9 < decimals < 7:
        return [format_number(value) for value in values]
    return [f"{value:z,.{max(decimals, 0)}f}".replace("-", "−") for value in values]


def bar_chart_height(count: int) -> float:
    """Returns the height in inches that `draw_bars` needs for `count` bars."""
    return max(1.3, 0.6 + 0.26 * count)


def draw_bars(ax: Axes, names: Sequence[object], values: Any, colours: Any = BLUE) -> Axes:
    """Draws a horizontal bar for each name, the first on top.

    Each name is written above its bar, so that long names take no width from the bars.
    """
    ax.barh(range(len(names)), values, height=0.3, color=colours)
    place: Any = {"transform": ax.get_yaxis_transform(), "va": "bottom", "parse_math": False}
    for row, (name, text) in enumerate(zip(names, _format_with_same_decimals(values), strict=True)):
        ax.text(0, row - 0.19, truncate(name, 38), **place)
        ax.text(1, row - 0.19, text, ha="right", color=MUTED_TEXT_COLOUR, **place)
    ax.set(ylim=(len(names) - 0.55, -0.85), yticks=[])
    ax.grid(False)
    ax.spines["left"].set_visible(False)
    set_compact_ticks(ax.xaxis)
    return ax


def set_unit_square_limits(ax: Axes) -> Axes:
    """Sets both axes to run from 0 to 1, with a margin so that a line along an edge shows."""
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    set_compact_ticks(ax.xaxis, ax.yaxis)
    return ax
