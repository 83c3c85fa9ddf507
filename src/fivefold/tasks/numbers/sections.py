"""What the page of a model of a number says and draws."""

from functools import partial
from typing import Any

import numpy as np
from markupsafe import Markup

from fivefold.report import plots
from fivefold.report.page import figure, marked
from fivefold.report.sections import Comparison, Sections
from fivefold.report.style import number, percent, short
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
        """None if a file of format 1 had no test."""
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
        return _figures(self.seen, rows)

    def mistake(self, actual: Any, predicted: Any, size: float) -> tuple[str, str, str]:
        return number(actual), number(predicted), number(size)


def _figures(seen: NumberPerformance, rows: int) -> list[Markup]:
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
        *(figure(*parts) for parts in of_rows if len(seen.actual)),
        figure(
            "Interval coverage",
            "A 90% prediction interval should hold the actual value for 90% of rows. "
            "Below the dashed line, the intervals are too narrow.",
            partial(plots.interval_coverage, seen.levels, seen.coverage),
        ),
    ]
