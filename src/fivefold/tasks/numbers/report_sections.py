"""The text and figures of the report that are specific to regression."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from fivefold.report import plots
from fivefold.report.page import captioned_figure_html, format_html
from fivefold.report.sections import BaselineComparison, TaskSections
from fivefold.report.style import (
    BLUE,
    TEXT_COLOUR,
    add_legend,
    format_percent,
    label_axes,
    truncate,
)
from fivefold.tasks.numbers.performance import NumberPerformance


class NumberSections(TaskSections):
    possible_prediction_range = -np.inf, np.inf
    class_names, comparison_higher_is_better = (), False
    worst_rows_error_heading, segment_error_heading = "Off by", "Off by, on average"

    def target_noun_phrase(self) -> Markup:
        return format_html("<b>{}</b>", self.summary.target)

    def prediction_axis_label(self) -> str:
        return f"predicted {truncate(self.summary.target, 22)}"

    def sentence_subject(self, k: int | None) -> str:
        return f"The predicted {truncate(self.summary.target, 40)}"

    def format_prediction(self, value: float | None) -> str:
        return self.format_column_value(self.summary.target, value)

    def describe_error(self, error: float) -> str:
        return f"it is off by {self.format_prediction(error)} on average"

    def baseline_comparison(self) -> BaselineComparison | None:
        """Compares the model's MAE with the constant guess's. The result is None for a model file
        of format 1 that had no test."""
        if (
            scores := self._test_and_constant_scores("mae") or self.performance.errors
        ) is None or None in scores:
            return None
        ours, theirs = scores
        gain = (
            f", so the model removes {format_percent(1 - ours / theirs)} of the error"
            if ours < theirs
            else ""
        )
        clause = (
            "it is off by <b>{0}</b> on average. Always guessing a typical value is off by "
            "<b>{1}</b>{2}."
        )
        return self._build_comparison(
            "average error", "guessing a typical value", clause, scores, "mae", gain
        )

    def describe_blind_spots(self) -> str:
        return ""

    def performance_figures(self) -> list[Markup]:
        test = self.summary.test
        rows = test["rows"] if test else self.summary.training_rows
        return self._quantile_range_figures() + _regression_figures(
            self.performance, rows, self._draw_in_target_units
        )

    def format_actual_predicted_and_error(
        self, actual: Any, predicted: Any, size: float
    ) -> tuple[str, str, str]:
        actual, predicted, off = (
            self.format_column_value(self.summary.target, v, 4) for v in (actual, predicted, size)
        )
        return actual, predicted, off

    def _draw_in_target_units(self, plot: Callable[[Axes], object], ax: Axes) -> None:
        plot(ax)
        for ticks in (ax.xaxis, ax.yaxis):
            self.set_prediction_ticks(ticks)

    def _quantile_range_figures(self) -> list[Markup]:
        """The figure of predicted quantile ranges, or no figure if the model has no quantiles."""
        seen = self.performance
        if seen.quantiles is None or not len(seen.actual):
            return []
        some = np.argsort(seen.predicted[: len(seen.quantiles)])
        low = seen.quantiles[some].min(1)
        high = seen.quantiles[some].max(1)
        actual = seen.actual[some]

        def draw(ax: Axes) -> None:
            ranges = ax.vlines(np.arange(len(some)), low, high, BLUE, alpha=0.4, linewidth=3)
            marks = [
                ranges,
                *ax.plot(high, "_", color=BLUE),
                *ax.plot(actual, "o", color=TEXT_COLOUR, markersize=3),
            ]
            label_axes(ax, "rows, from the lowest prediction", self.summary.target).set(xticks=[])
            self.set_prediction_ticks(ax.yaxis)
            add_legend(ax, marks[::2], ["predicted quantiles", "actual"])

        levels = sorted(map(float, self.summary.quantiles or ()))
        span = " to the ".join(dict.fromkeys(map(format_percent, (levels[0], levels[-1]))))
        example = " to ".join(
            dict.fromkeys(self.format_prediction(end[len(some) // 2]) for end in (low, high))
        )
        caption = (
            f"Each bar is one row's prediction, at the {span} quantile, and its dot is the actual "
            f"value. The middle row was given {example}, and its actual value was "
            f"{self.format_prediction(actual[len(some) // 2])}."
        )
        return [captioned_figure_html("The predicted ranges", caption, draw)]


def _regression_figures(
    seen: NumberPerformance, rows: int, in_units: Callable[..., None]
) -> list[Markup]:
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
            captioned_figure_html(title, text, partial(in_units, plot))
            for title, text, plot in of_rows
            if len(seen.actual)
        ),
        captioned_figure_html(
            "Interval coverage",
            "A 90% prediction interval should hold the actual value for 90% of rows. "
            "Below the dashed line, the intervals are too narrow.",
            partial(plots.interval_coverage, seen.levels, seen.coverage),
        ),
    ]
