"""The page of an exploration. The columns' many small charts are CSS boxes, which cost nothing."""

from collections import Counter
from collections.abc import Iterable
from colorsys import hls_to_rgb
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D

from fivefold.arrays import Array
from fivefold.diagnosis.association import STRONG
from fivefold.diagnosis.survey import Survey, SurveyTarget, View
from fivefold.report import style
from fivefold.report.page import figure, render

_MOST_COLOURS = 30


def _amount(value: float, kind: str = "number") -> str:
    """A value of a column, with no more digits than it needs."""
    if kind == "date":
        return str(np.datetime64(int(value // 60), "m")).removesuffix("T00:00").replace("T", " ")
    if 1e4 <= abs(value) < 1e12:
        return style.number(value)
    return f"{value + 0.0:.4g}".replace("-", "−")


def _palette(goal: SurveyTarget) -> dict[int, str]:
    """A colour for each class that has rows, or of very many for the commonest."""
    if len(goal.labels) == 2:
        return {0: style.BLUE, 1: style.ORANGE}
    commonest = np.argsort(-goal.counts, kind="stable")[:_MOST_COLOURS]
    shown = sorted(commonest[goal.counts[commonest] > 0].tolist())
    if len(shown) <= len(style.COLOURS):
        return dict(zip(shown, style.COLOURS, strict=False))
    wheel = [hls_to_rgb(k / len(shown), 0.66 if k % 2 else 0.45, 0.45) for k in range(len(shown))]
    return dict(zip(shown, map(to_hex, wheel), strict=True))


@dataclass(frozen=True, eq=False)
class _Gauge:
    """Shows the target within one bar of a column: how full a box is, or the classes stacked."""

    palette: dict[int, str]  # empty for a target that is a number
    low: float
    high: float

    @classmethod
    def of(cls, found: Survey, goal: SurveyTarget) -> "_Gauge":
        """One scale serves every column, so that they can be compared."""
        means = [p.target for p in (*found.profiles, *found.words.values()) if p.target is not None]
        if goal.labels:
            most = np.fmax.reduce(np.vstack(means)[:, 1], initial=goal.y.mean())
            return cls(_palette(goal), 0, min(1, np.ceil(10 * most) / 10))
        every = np.concatenate([*means, np.quantile(goal.y, [0.1, 0.9])])
        return cls({}, np.nanmin(every), np.nanmax(every))

    @property
    def stacked(self) -> bool:
        return len(self.palette) > 2

    def stops(self, target: Array) -> str:
        """The colour stops of a CSS gradient."""
        if self.stacked:
            ends = 100 * np.cumsum(target[list(self.palette)])
            stops = zip(self.palette.items(), ends, strict=True)
            filled = [f"{colour} 0 {end:.1f}%" for (k, colour), end in stops if target[k]]
        else:
            value = target[1] if self.palette else target
            fullness = (value - self.low) / (self.high - self.low or 1)
            filled = [f"{style.ORANGE} 0 {100 * fullness:.1f}%"]
        return ",".join([*filled, "#0000 0"])

    def text(self, target: Array) -> str:
        return style.percent(target[1]) if self.palette else _amount(float(target))


def _name_clouds(ax: Axes, view: View, goal: SurveyTarget, palette: dict[int, str]) -> None:
    """Too many colours to tell apart in a legend: each class is named at its middle."""
    plate = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "boxstyle": "round,pad=0.1"}
    taken: list[Array] = []
    for k in palette.keys() & set(np.asarray(view.y).tolist()):
        name, middle = style.short(goal.labels[k], 12), np.median(view.points[view.y == k], axis=0)
        room = np.ptp(view.points, axis=0) * [0.02 * (len(name) + 1), 0.05]
        if not any((abs(middle - other) < room).all() for other in taken):
            ax.annotate(name, tuple(middle), ha="center", va="center", weight="bold", bbox=plate)
            taken.append(middle)


def _key(ax: Axes, colours: Iterable[str], names: list[str]) -> None:
    spots = [Line2D([], [], linestyle="", marker="o", markersize=6, color=c) for c in colours]
    style.legend(ax, spots, names)


def _draw_view(view: View, goal: SurveyTarget | None, ax: Axes) -> None:
    dots = partial(ax.plot, linestyle="", marker="o", markersize=2.6, markeredgewidth=0, alpha=0.65)
    if goal is None or view.y is None:
        dots(*view.points.T)
    elif not goal.labels:
        low, high = np.quantile(view.y, [1 / 3, 2 / 3])
        third = (view.y > low).astype(int) + (view.y > high)
        colours = style.BLUE, style.GREY, style.ORANGE
        for k, colour in enumerate(colours):
            dots(*view.points[third == k].T, color=colour)
        _key(ax, colours, [f"≤ {_amount(low)}", "between", f"> {_amount(high)}"])
    else:
        palette = _palette(goal)
        dots(*view.points[~np.isin(view.y, list(palette))].T, color=style.GREY)
        for k, colour in palette.items():
            dots(*view.points[view.y == k].T, color=colour)
        if len(palette) <= len(style.COLOURS):
            _key(ax, palette.values(), [goal.labels[k] for k in palette])
        else:
            _name_clouds(ax, view, goal, palette)
    style.label(ax, "first component", "second component").set(xticks=[], yticks=[])


def _view_figure(view: View, goal: SurveyTarget | None) -> str:
    coloured = "" if goal is None else f", coloured by {goal.name}, which had no say in the layout"
    caption = (
        f"Each dot is one of {len(view.points):,} rows{coloured}. Similar rows lie close together. "
        f"These two principal components hold {style.percent(view.kept)} of the columns' variance."
    )
    return figure("The rows in two dimensions", caption, partial(_draw_view, view, goal), 3.1)


def explore_page(summary: dict[str, Any], found: Survey) -> str:
    """One HTML page that needs nothing else."""
    goal = found.goal
    return render(
        "explore.html",
        summary=summary,
        title=PurePath(summary["table"] or "the table").name,
        survey=found,
        goal=goal,
        kinds=Counter(summary["columns"].values()),
        gauge=None if goal is None else _Gauge.of(found, goal),
        view=None if found.view is None else _view_figure(found.view, goal),
        amount=_amount,
        short=partial(style.short, width=80),
        known=lambda target: not np.isnan(target).any(),
        strong=STRONG,
    )
