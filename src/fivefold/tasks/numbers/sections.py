"""The text and figures of the report that are specific to regression."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from fivefold.report import plots
from fivefold.report.page import figure, marked
from fivefold.report.sections import Comparison, Sections
from fivefold.report.style import BLUE, INK, label, legend, percent, short
from fivefold.tasks.numbers.performance import NumberPerformance


class NumberSections(Sections):
    limits = -np.inf, np.inf
    names, higher_is_better = (), False
    error_heading, segment_heading = "Off by", "Off by, on average"

    def aim(self) -> Markup:
        return marked("<b>{}</b>", self.summary.target)

    def answer_name(self) -> str:
        return f"predicted {short(self.summary.target, 22)}"

    def subject(self, k: int | None) -> str:
        return f"The predicted {short(self.summary.target, 40)}"

    def size(self, value: float | None) -> str:
        return self.amount(self.summary.target, value)

    def erring(self, error: float) -> str:
        return f"it is off by {self.size(error)} on average"

    def comparison(self) -> Comparison | None:
        """Compares the model's MAE with the constant guess's. The result is None for a model file
        of format 1 that had no test."""
        if (scores := self._tested("mae") or self.seen.errors) is None or None in scores:
            return None
        ours, theirs = scores
        gain = (
            f", so the model removes {percent(1 - ours / theirs)} of the error"
            if ours < theirs
            else ""
        )
        clause = (
            "it is off by <b>{0}</b> on average. Always guessing a typical value is off by "
            "<b>{1}</b>{2}."
        )
        return self._compared(
            "average error", "guessing a typical value", clause, scores, "mae", gain
        )

    def blind_spots(self) -> str:
        return ""

    def figures(self) -> list[Markup]:
        test = self.summary.test
        rows = test["rows"] if test else self.summary.training_rows
        return self._of_ranges() + _figures(self.seen, rows, self._in_units)

    def mistake(self, actual: Any, predicted: Any, size: float) -> tuple[str, str, str]:
        actual, predicted, off = (
            self.amount(self.summary.target, v, 4) for v in (actual, predicted, size)
        )
        return actual, predicted, off

    def _in_units(self, plot: Callable[[Axes], object], ax: Axes) -> None:
        plot(ax)
        for ticks in (ax.xaxis, ax.yaxis):
            self.prediction_ticks(ticks)

    def _of_ranges(self) -> list[Markup]:
        """The figure of predicted quantile ranges, or no figure if the model has no quantiles."""
        seen = self.seen
        if seen.quantiles is None or not len(seen.actual):
            return []
        some = np.argsort(seen.predicted[: len(seen.quantiles)])
        low, high, actual = (
            seen.quantiles[some].min(1),
            seen.quantiles[some].max(1),
            seen.actual[some],
        )

        def draw(ax: Axes) -> None:
            ranges = ax.vlines(np.arange(len(some)), low, high, BLUE, alpha=0.4, linewidth=3)
            marks = [
                ranges,
                *ax.plot(high, "_", color=BLUE),
                *ax.plot(actual, "o", color=INK, markersize=3),
            ]
            label(ax, "rows, from the lowest prediction", self.summary.target).set(xticks=[])
            self.prediction_ticks(ax.yaxis)
            legend(ax, marks[::2], ["predicted quantiles", "actual"])

        levels = sorted(map(float, self.summary.quantiles or ()))
        span = " to the ".join(dict.fromkeys(map(percent, (levels[0], levels[-1]))))
        example = " to ".join(dict.fromkeys(self.size(end[len(some) // 2]) for end in (low, high)))
        caption = (
            f"Each bar is one row's prediction, at the {span} quantile, and its dot is the actual "
            f"value. The middle row was given {example}, and its actual value was "
            f"{self.size(actual[len(some) // 2])}."
        )
        return [figure("The predicted ranges", caption, draw)]


def _figures(seen: NumberPerformance, rows: int, in_units: Callable[..., None]) -> list[Markup]:
    sample = f" A sample of {len(seen.actual):,} rows." if len(seen.actual) < rows else ""
    of_rows = [
        (
            "Predicted against actual",
            f"Each dot is a row. The nearer the dashed line, the better the prediction.{sample}",
            partial(plots.predicted_against_actual, seen.actual, seen.predicted),
        ),
        (
            "Residuals",
            "Above zero, the prediction was too low. A bend is a pattern that the model missed; "
            "a fan means that errors grow with the prediction.",
            partial(plots.residuals, seen.actual, seen.predicted),
        ),
    ]
    return [
        *(
            figure(title, text, partial(in_units, plot))
            for title, text, plot in of_rows
            if len(seen.actual)
        ),
        figure(
            "Interval coverage",
            "A 90% prediction interval should hold the actual value for 90% of rows. "
            "Below the dashed line, the intervals are too narrow.",
            partial(plots.interval_coverage, seen.levels, seen.coverage),
        ),
    ]
