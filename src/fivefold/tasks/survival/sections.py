"""The text and figures of the report that are specific to a time to an event."""

from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from fivefold.report.amounts import quoted
from fivefold.report.page import figure, marked
from fivefold.report.sections import Comparison, Sections
from fivefold.report.style import (
    BLUE,
    CHANCE,
    COLOURS,
    GREEN,
    ORANGE,
    label,
    legend,
    percent,
    plain_ticks,
    short,
    unit_square,
)

_RISKS = {
    1: [("all rows", BLUE)],
    2: [("higher risk", ORANGE), ("lower risk", BLUE)],
    3: [("high risk", ORANGE), ("middle", GREEN), ("low risk", BLUE)],
    4: [("highest", ORANGE), ("high", COLOURS[3]), ("low", GREEN), ("lowest", BLUE)],
}


class SurvivalSections(Sections):
    limits = 0, np.inf
    names, higher_is_better = (), True
    error_heading, segment_heading = "Off by, at least", "Off by, on average"

    def aim(self) -> Markup:
        summary = self.summary
        parts = summary.target, summary.extras["event"], quoted(summary.positive)
        return marked("the <b>{}</b> until <b>{}</b> is {}", *parts)

    def answer_name(self) -> str:
        return f"expected {short(self.summary.target, 22)}"

    def subject(self, k: int | None) -> str:
        return f"The expected {short(self.summary.target, 40)}"

    def size(self, value: float | None) -> str:
        return self.amount(self.summary.target, value)

    def erring(self, error: float) -> str:
        return f"it is off by about {self.size(error)} on average"

    def comparison(self) -> Comparison | None:
        score = self.summary.scores.get("concordance")
        if score is None or score["value"] is None:
            return None
        ours, low, high = (percent(score[end]) for end in ("value", "low", "high"))
        clause = marked(
            "it correctly predicts which of two rows will have the event first <b>{}</b> of the "
            "time. Tossing a coin is right <b>50%</b> of the time.",
            ours,
        )
        measure, without = "of pairs in the right order", "tossing a coin"
        ahead = score["value"] > 0.5
        return Comparison(measure, ours, "50%", without, clause, ahead, f"{low} to {high}")

    def blind_spots(self) -> str:
        return (
            f"No training row was observed past {self.size(self.summary.extras['longest'])}, "
            "so expected times count only up to that."
        )

    def figures(self) -> list[Markup]:
        return [
            figure(
                "Survival curves by risk",
                "The rows are split evenly by their predicted risk. A solid line is the model's "
                "mean chance of no event yet. The dashed one is what happened to those rows, by "
                "Kaplan and Meier's estimate, for as long as five of them were still observed. The "
                f"scores cover the time up to {self.size(self.seen.horizon)}, "
                "when a tenth of all rows were still observed.",
                self._curves,
            ),
            figure(
                "Calibration",
                "Each dot is a group of rows with a similar predicted chance of no event by that "
                "time. On the dashed line, the prediction matches what happened. Small groups "
                "stray from the line by chance.",
                self._calibration,
            ),
        ]

    def mistake(self, actual: Any, predicted: Any, size: float) -> tuple[str, str, str]:
        watched = self.size(abs(actual))
        return watched if actual >= 0 else f"over {watched}", self.size(predicted), self.size(size)

    def _curves(self, ax: Axes) -> None:
        seen, lines, names = self.seen, [], []
        groups = zip(_RISKS[len(seen.predicted)], seen.predicted, seen.observed, strict=True)
        for (name, colour), predicted, observed in groups:
            if not np.isnan(predicted).all():
                lines += ax.plot(seen.times, predicted, color=colour, drawstyle="steps-post")
                ax.step(seen.times, observed, "--", where="post", color=colour, linewidth=1)
                names.append(name)
        units = self._readers[self.summary.target].unit_names
        unit = f" ({units[0]})" if len(units) == 1 and units != ("seconds",) else ""
        label(ax, short(self.summary.target, 28) + unit, "chance of no event yet")
        ax.set(xlim=(0, seen.times[-1] or 1))
        self.prediction_ticks(ax.xaxis)
        plain_ticks(ax.yaxis)
        legend(ax, lines, names)

    def _calibration(self, ax: Axes) -> None:
        ax.plot([0, 1], [0, 1], **CHANCE)
        dots = [ax.plot(*own.T, "o")[0] for own in self.seen.checked]
        unit_square(label(ax, "predicted chance of no event yet", "observed"))
        lowest = np.fmin.reduce(self.seen.checked, axis=None)
        start = np.floor(10 * min(lowest, 0.9)) / 10
        ax.set(xlim=(ends := (start - 0.02, 1.02)), ylim=ends)
        legend(ax, dots, [f"at {self.size(time)}" for time in self.seen.checked_times])
