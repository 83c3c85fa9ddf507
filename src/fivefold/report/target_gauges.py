"""The gauges that show the target on the `explore` page. No other part depends on the task."""

from collections.abc import Callable, Iterable
from colorsys import hls_to_rgb

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D

from fivefold.arrays import Array
from fivefold.diagnosis.survey import PCAProjection, SurveyTarget, TableSurvey
from fivefold.report import style

_MAX_CLASS_COLOURS = 30


def format_cell_value(value: float, kind: str = "number") -> str:
    """Formats a number or a date with no more digits than it needs."""
    if kind == "date":
        return str(np.datetime64(int(value // 60), "m")).removesuffix("T00:00").replace("T", " ")
    if 1e4 <= abs(value) < 1e12:
        return style.format_number(value)
    return f"{value + 0.0:.4g}".replace("-", "−")


class TargetMeanGauge:
    """Shows a numeric target's mean within one bar of a column's chart, by how full a box is.

    All columns share one scale, so that they can be compared.
    """

    is_stacked_by_class = False
    format_target: Callable[[float], str]

    def __init__(self, target_column: SurveyTarget, means: list[Array]) -> None:
        every = np.concatenate([*means, np.quantile(target_column.y, [0.1, 0.9])])
        self.target_column = target_column
        self.value_when_empty = np.nanmin(every)
        self.value_when_full = np.nanmax(every)
        self.palette: dict[int, str] = {}  # a colour for each class

    def target_type_phrase(self) -> str:
        return "a number"

    def caption(self) -> str:
        low = self.format_target(self.value_when_empty)
        high = self.format_target(self.value_when_full)
        return (
            f"The orange box by each bar shows that bar's mean {self.target_column.name}: "
            f"{low} when empty, {high} when full."
        )

    def format_target_mean(self, target: Array) -> str:
        return self.format_target(float(target))

    def css_gradient_stops(self, target: Array) -> str:
        """Returns the colour stops of the CSS gradient that fills a box."""
        fullness = (target - self.value_when_empty) / (
            self.value_when_full - self.value_when_empty or 1
        )
        return f"{style.ORANGE} 0 {100 * fullness:.1f}%,#0000 0"

    def draw_projection(
        self, view: PCAProjection, y: Array, dots: Callable[..., object], ax: Axes
    ) -> None:
        low, high = np.quantile(y, [1 / 3, 2 / 3])
        third = (y > low).astype(int) + (y > high)
        colours = style.BLUE, style.GREY, style.ORANGE
        for k, colour in enumerate(colours):
            dots(*view.points[third == k].T, color=colour)
        _add_colour_legend(
            ax,
            colours,
            [f"≤ {self.format_target(low)}", "between", f"> {self.format_target(high)}"],
        )


class StackedClassSharesGauge(TargetMeanGauge):
    """Shows the share of each class within one bar of a column's chart, as a stacked box."""

    is_stacked_by_class = True

    def __init__(self, target_column: SurveyTarget, means: list[Array]) -> None:
        """Gives a colour to each class that has rows; of very many, only to the commonest."""
        commonest = np.argsort(-target_column.class_counts, kind="stable")[:_MAX_CLASS_COLOURS]
        shown = sorted(commonest[target_column.class_counts[commonest] > 0].tolist())
        count = len(shown)
        wheel = [to_hex(hls_to_rgb(k / count, 0.66 if k % 2 else 0.45, 0.45)) for k in range(count)]
        colours = style.COLOURS if count <= len(style.COLOURS) else wheel
        self.target_column, self.palette = target_column, dict(zip(shown, colours, strict=False))

    def target_type_phrase(self) -> str:
        return f"one of {len(self.target_column.class_labels)} classes"

    def caption(self) -> str:
        return "The box by each bar shows how that bar's rows divide among the classes."

    def css_gradient_stops(self, target: Array) -> str:
        stops = zip(self.palette.items(), 100 * np.cumsum(target[list(self.palette)]), strict=True)
        filled = [f"{colour} 0 {end:.1f}%" for (k, colour), end in stops if target[k]]
        return ",".join([*filled, "#0000 0"])

    def draw_projection(
        self, view: PCAProjection, y: Array, dots: Callable[..., object], ax: Axes
    ) -> None:
        target_column, palette = self.target_column, self.palette
        dots(*view.points[~np.isin(y, list(palette))].T, color=style.GREY)
        for k, colour in palette.items():
            dots(*view.points[y == k].T, color=colour)
        if len(palette) <= len(style.COLOURS):
            _add_colour_legend(
                ax, palette.values(), [target_column.class_labels[k] for k in palette]
            )
        else:
            _label_class_centres(ax, view, target_column, palette)


class PositiveClassShareGauge(StackedClassSharesGauge):
    """Shows the positive class's share within one bar of a column's chart, by how full a box is."""

    is_stacked_by_class = False

    def __init__(self, target_column: SurveyTarget, means: list[Array]) -> None:
        max_share = np.fmax.reduce(np.vstack(means)[:, 1], initial=target_column.y.mean())
        self.target_column = target_column
        self.value_when_empty = 0
        self.value_when_full = min(1, np.ceil(10 * max_share) / 10)
        self.palette = {0: style.BLUE, 1: style.ORANGE}

    def target_type_phrase(self) -> str:
        return (
            f"one of 2 classes, of which “{self.target_column.class_labels[1]}” counts as positive"
        )

    def caption(self) -> str:
        return (
            "The orange box by each bar shows how many of its rows are "
            f"“{self.target_column.class_labels[1]}”: "
            f"none when empty, {style.format_percent(self.value_when_full)} when full."
        )

    def format_target_mean(self, target: Array) -> str:
        return style.format_percent(target[1])

    def css_gradient_stops(self, target: Array) -> str:
        return TargetMeanGauge.css_gradient_stops(self, target[1])


def gauge_for_target_type(
    survey: TableSurvey, target_column: SurveyTarget, format_target: Callable[[float], str]
) -> TargetMeanGauge:
    means = [
        p.target_mean_by_bar
        for p in (*survey.profiles, *survey.word_profiles.values())
        if p.target_mean_by_bar is not None
    ]
    means += [
        p.target_mean_if_missing[None]
        for p in survey.profiles
        if p.target_mean_if_missing is not None
    ]
    gauge = {0: TargetMeanGauge, 2: PositiveClassShareGauge}.get(
        len(target_column.class_labels), StackedClassSharesGauge
    )(target_column, means)
    gauge.format_target = format_target
    return gauge


def _label_class_centres(
    ax: Axes, view: PCAProjection, target_column: SurveyTarget, palette: dict[int, str]
) -> None:
    """Writes each class's name at the centre of its points, as a legend would have too many
    colours."""
    plate = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "boxstyle": "round,pad=0.1"}
    taken: list[Array] = []
    for k in palette.keys() & set(np.asarray(view.y).tolist()):
        name = style.truncate(target_column.class_labels[k], 12)
        middle = np.median(view.points[view.y == k], axis=0)
        room = np.ptp(view.points, axis=0) * [0.02 * (len(name) + 1), 0.05]
        if not any((abs(middle - other) < room).all() for other in taken):
            ax.annotate(name, tuple(middle), ha="center", va="center", weight="bold", bbox=plate)
            taken.append(middle)


def _add_colour_legend(ax: Axes, colours: Iterable[str], names: list[str]) -> None:
    spots = [Line2D([], [], linestyle="", marker="o", markersize=6, color=c) for c in colours]
    style.add_legend(ax, spots, names)
