"""Whether a model scores as expected on new rows, in words that the terminal and report share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from fivefold.scoring.expected_scores import is_any_score_worse
from fivefold.summary import ScoreInterval, Summary

_MAX_SLICES_SHOWN = 30
_MIN_ROWS_FOR_VERDICT = 20
# The verdict "holds" needs the new rows to rule out an error of this many times the expected one.
_ERROR_RATIO_TO_RULE_OUT = 1.5


@dataclass(frozen=True, eq=False)
class SliceScores:
    """The scores on the new rows that share one value, or one range, of a column."""

    label: Any
    row_count: int
    scores: dict[str, ScoreInterval]


@dataclass(frozen=True, eq=False)
class EvaluationVerdict:
    """One target's scores on new rows, and the verdict on whether they are as good as expected."""

    fit_summary: Summary
    row_count: int
    scores: dict[str, ScoreInterval]
    perfect_scores: dict[str, float]  # the score of perfect predictions, by metric

    @property
    def compared_metrics(self) -> list[str]:
        """The metrics that were tested against their expected scores; any worse one is first."""
        judged = [name for name, score in self.scores.items() if score["worse"] is not None]
        return sorted(judged, key=lambda name: not self.scores[name]["worse"])

    @property
    def verdict(self) -> Literal["worse", "may_be_worse", "unknown", "holds"]:
        if is_any_score_worse(self.scores):
            return "worse"
        worst = (
            max(self.error_ratio_to_expected(name, end) for end in ("low", "high"))
            for name in self.compared_metrics
        )
        if self.row_count >= _MIN_ROWS_FOR_VERDICT and any(
            growth < _ERROR_RATIO_TO_RULE_OUT for growth in worst
        ):
            return "holds"
        return (
            "may_be_worse"
            if self.compared_metrics and self.error_ratio_to_expected(self.compared_metrics[0]) > 1
            else "unknown"
        )

    def error_ratio_to_expected(self, metric: str, end: str = "value") -> float:
        """Returns the error on the new rows, as a multiple of the expected error.

        An error is the distance from a perfect score. `end` is "value", "low" or "high".
        """
        now, then = (
            abs(self.scores[metric][k] - self.perfect_scores[metric]) for k in (end, "expected")
        )
        return now / then if then else float("inf") if now else 1.0

    def describe_verdict(
        self, number: Callable[[Any], str], name: Callable[[str], str] = str
    ) -> str:
        if not self.compared_metrics:
            return "These rows cannot be compared with the expected score: a score is undefined."
        score = self.scores[metric := self.compared_metrics[0]]
        both = f"{name(metric)} is {number(score['value'])}, against {number(score['expected'])}"
        return {
            "worse": f"Clearly worse than expected: {both}.",
            "holds": f"No sign that the model is worse than expected: {both}.",
            "unknown": f"Too few rows to tell whether the model is as good as expected: {both}.",
            "may_be_worse": f"The model may be worse than expected, but not clearly: {both}.",
        }[self.verdict]


def slices_to_show(slices: list[SliceScores]) -> list[SliceScores]:
    """Returns the slices to show, in their original order.

    If there are too many, those that are worse than expected are kept first, then the largest.
    """
    first = sorted(slices, key=lambda one: (not is_any_score_worse(one.scores), -one.row_count))[
        :_MAX_SLICES_SHOWN
    ]
    return [one for one in slices if one in first]
