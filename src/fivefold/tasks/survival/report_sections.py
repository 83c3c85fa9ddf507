"""The text and figures of the report that are specific to a time to an event."""

from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from fivefold.report.page import captioned_figure_html, format_html
from fivefold.report.sections import BaselineComparison, TaskSections
from fivefold.report.style import (
    BLUE,
    COLOURS,
    GREEN,
    ORANGE,
    REFERENCE_LINE_STYLE,
    add_legend,
    format_percent,
    label_axes,
    set_compact_ticks,
    set_unit_square_limits,
    truncate,
)
from fivefold.report.value_formats import quoted

_LABELS_AND_COLOURS_BY_GROUP_COUNT = {
    1: [("all rows", BLUE)],
    2: [("higher risk", ORANGE), ("lower risk", BLUE)],
    3: [("high risk", ORANGE), ("middle", GREEN), ("low risk", BLUE)],
    4: [("highest", ORANGE), ("high", COLOURS[3]), ("low", GREEN), ("lowest", BLUE)],
}


class SurvivalSections(TaskSections):
    possible_prediction_range = 0, np.inf
    class_names, comparison_higher_is_better = (), True
    worst_rows_error_heading, segment_error_heading = "Off by, at least", "Off by, on average"

    def target_noun_phrase(self) -> Markup:
        summary = self.summary
        parts = summary.target, summary.extras["event"], quoted(summary.positive)
        return format_html("the <b>{}</b> until <b>{}</b> is {}", *parts)

    def prediction_axis_label(self) -> str:
        return f"expected {truncate(self.summary.target, 22)}"

    def sentence_subject(self, k: int | None) -> str:
        return f"The expected {truncate(self.summary.target, 40)}"

    def format_prediction(self, value: float | None) -> str:
        return self.format_column_value(self.summary.target, value)

    def describe_error(self, error: float) -> str:
        return f"it is off by about {self.format_prediction(error)} on average"

    def baseline_comparison(self) -> BaselineComparison | None:
        score = self.summary.scores.get("concordance")
        if score is None or score["value"] is None:
            return None
        ours, low, high = (format_percent(score[end]) for end in ("value", "low", "high"))
        clause = format_html(
            "it correctly predicts which of two rows will have the event first <b>{}</b> of the "
            "time. Tossing a coin is right <b>50%</b> of the time.",
            ours,
        )
        measure, without = "of pairs in the right order", "tossing a coin"
        ahead = score["value"] > 0.5
        return BaselineComparison(measure, ours, "50%", without, clause, ahead, f"{low} to {high}")

    def describe_blind_spots(self) -> str:
        return (
            "No training row was observed past "
            f"{self.format_prediction(self.summary.extras['longest'])}, so expected times count "
            "only up to that."
        )

    def performance_figures(self) -> list[Markup]:
        return [
            captioned_figure_html(
                "Survival curves by risk",
                "The rows are split evenly by their predicted risk. A solid line is the model's "
                "mean chance of no event yet. The dashed one is what happened to those rows, by "
                "Kaplan and Meier's estimate, for as long as five of them were still observed. The "
                f"scores cover the time up to {self.format_prediction(self.performance.horizon)}, "
                "when a tenth of all rows were still observed.",
                self._draw_survival_curves,
            ),
            captioned_figure_html(
                "Calibration",
                "Each dot is a group of rows with a similar predicted chance of no event by that "
                "time. On the dashed line, the prediction matches what happened. Small groups "
                "stray from the line by chance.",
                self._draw_calibration,
            ),
        ]

    def format_actual_predicted_and_error(
        self, actual: Any, predicted: Any, size: float
    ) -> tuple[str, str, str]:
        follow_up = self.format_prediction(abs(actual))
        return (
            follow_up if actual >= 0 else f"over {follow_up}",
            self.format_prediction(predicted),
            self.format_prediction(size),
        )

    def _draw_survival_curves(self, ax: Axes) -> None:
        seen, lines, names = self.performance, [], []
        groups = zip(
            _LABELS_AND_COLOURS_BY_GROUP_COUNT[len(seen.predicted)],
            seen.predicted,
            seen.observed,
            strict=True,
        )
        for (name, colour), predicted, observed in groups:
            if not np.isnan(predicted).all():
                lines += ax.plot(seen.times, predicted, color=colour, drawstyle="steps-post")
                ax.step(seen.times, observed, "--", where="post", color=colour, linewidth=1)
                names.append(name)
        units = self._readers[self.summary.target].unit_names
        unit = f" ({units[0]})" if len(units) == 1 and units != ("seconds",) else ""
        label_axes(ax, truncate(self.summary.target, 28) + unit, "chance of no event yet")
        ax.set(xlim=(0, seen.times[-1] or 1))
        self.set_prediction_ticks(ax.xaxis)
        set_compact_ticks(ax.yaxis)
        add_legend(ax, lines, names)

    def _draw_calibration(self, ax: Axes) -> None:
        ax.plot([0, 1], [0, 1], **REFERENCE_LINE_STYLE)
        dots = [ax.plot(*own.T, "o")[0] for own in self.performance.checked]
        set_unit_square_limits(label_axes(ax, "predicted chance of no event yet", "observed"))
        lowest = np.fmin.reduce(self.performance.checked, axis=None)
        start = np.floor(10 * min(lowest, 0.9)) / 10
        ax.set(xlim=(ends := (start - 0.02, 1.02)), ylim=ends)
        add_legend(
            ax,
            dots,
            [f"at {self.format_prediction(time)}" for time in self.performance.checked_times],
        )
