"""The gauges that show the target on the `explore` page. No other part depends on the task."""

from collections.abc import Callable, Iterable
from colorsys import hls_to_rgb

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D

from fivefold.arrays import Array
from fivefold.diagnosis.survey import Survey, SurveyTarget, View
from fivefold.report import style

_MOST_COLOURS = 30


def cell_value(value: float, kind: str = "number") -> str:
    """Formats a number or a date with no more digits than it needs."""
    if kind == "date":
        return str(np.datetime64(int(value // 60), "m")).removesuffix("T00:00").replace("T", " ")
    if 1e4 <= abs(value) < 1e12:
        return style.number(value)
    return f"{value + 0.0:.4g}".replace("-", "−")


class Gauge:
    """Shows a numeric target's mean within one bar of a column's chart, by how full a box is.

    All columns share one scale, so that they can be compared.
    """

    stacked = False
    written: Callable[[float], str]

    def __init__(self, goal: SurveyTarget, means: list[Array]) -> None:
        every = np.concatenate([*means, np.quantile(goal.y, [0.1, 0.9])])
        self.goal, self.low, self.high = goal, np.nanmin(every), np.nanmax(every)
        self.palette: dict[int, str] = {}  # a colour for each class

    def aim(self) -> str:
        return "a number"

    def caption(self) -> str:
        low, high = self.written(self.low), self.written(self.high)
        return (
            f"The orange box by each bar shows that bar's mean {self.goal.name}: "
            f"{low} when empty, {high} when full."
        )

    def text(self, target: Array) -> str:
        return self.written(float(target))

    def stops(self, target: Array) -> str:
        """Returns the colour stops of the CSS gradient that fills a box."""
        fullness = (target - self.low) / (self.high - self.low or 1)
        return f"{style.ORANGE} 0 {100 * fullness:.1f}%,#0000 0"

    def scatter(self, view: View, y: Array, dots: Callable[..., object], ax: Axes) -> None:
        low, high = np.quantile(y, [1 / 3, 2 / 3])
        third = (y > low).astype(int) + (y > high)
        colours = style.BLUE, style.GREY, style.ORANGE
        for k, colour in enumerate(colours):
            dots(*view.points[third == k].T, color=colour)
        _key(ax, colours, [f"≤ {self.written(low)}", "between", f"> {self.written(high)}"])


class ClassGauge(Gauge):
    """Shows the share of each class within one bar of a column's chart, as a stacked box."""

    stacked = True

    def __init__(self, goal: SurveyTarget, means: list[Array]) -> None:
        """Gives a colour to each class that has rows; of very many, only to the commonest."""
        commonest = np.argsort(-goal.counts, kind="stable")[:_MOST_COLOURS]
        shown = sorted(commonest[goal.counts[commonest] > 0].tolist())
        count = len(shown)
        wheel = [to_hex(hls_to_rgb(k / count, 0.66 if k % 2 else 0.45, 0.45)) for k in range(count)]
        colours = style.COLOURS if count <= len(style.COLOURS) else wheel
        self.goal, self.palette = goal, dict(zip(shown, colours, strict=False))

    def aim(self) -> str:
        return f"one of {len(self.goal.labels)} classes"

    def caption(self) -> str:
        return "The box by each bar shows how that bar's rows divide among the classes."

    def stops(self, target: Array) -> str:
        stops = zip(self.palette.items(), 100 * np.cumsum(target[list(self.palette)]), strict=True)
        filled = [f"{colour} 0 {end:.1f}%" for (k, colour), end in stops if target[k]]
        return ",".join([*filled, "#0000 0"])

    def scatter(self, view: View, y: Array, dots: Callable[..., object], ax: Axes) -> None:
        goal, palette = self.goal, self.palette
        dots(*view.points[~np.isin(y, list(palette))].T, color=style.GREY)
        for k, colour in palette.items():
            dots(*view.points[y == k].T, color=colour)
        if len(palette) <= len(style.COLOURS):
            _key(ax, palette.values(), [goal.labels[k] for k in palette])
        else:
            _name_clouds(ax, view, goal, palette)


class BinaryGauge(ClassGauge):
    """Shows the positive class's share within one bar of a column's chart, by how full a box is."""

    stacked = False

    def __init__(self, goal: SurveyTarget, means: list[Array]) -> None:
        most = np.fmax.reduce(np.vstack(means)[:, 1], initial=goal.y.mean())
        self.goal, self.low, self.high = goal, 0, min(1, np.ceil(10 * most) / 10)
        self.palette = {0: style.BLUE, 1: style.ORANGE}

    def aim(self) -> str:
        return f"one of 2 classes, of which “{self.goal.labels[1]}” counts as positive"

    def caption(self) -> str:
        return (
            "The orange box by each bar shows how many of its rows are "
            f"“{self.goal.labels[1]}”: "
            f"none when empty, {style.percent(self.high)} when full."
        )

    def text(self, target: Array) -> str:
        return style.percent(target[1])

    def stops(self, target: Array) -> str:
        return Gauge.stops(self, target[1])


def gauge_for(found: Survey, goal: SurveyTarget, written: Callable[[float], str]) -> Gauge:
    means = [p.target for p in (*found.profiles, *found.words.values()) if p.target is not None]
    means += [p.where_missing[None] for p in found.profiles if p.where_missing is not None]
    gauge = {0: Gauge, 2: BinaryGauge}.get(len(goal.labels), ClassGauge)(goal, means)
    gauge.written = written
    return gauge


def _name_clouds(ax: Axes, view: View, goal: SurveyTarget, palette: dict[int, str]) -> None:
    """Writes each class's name at the centre of its points, as a legend would have too many
    colours."""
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
