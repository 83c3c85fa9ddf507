"""How a model stands on new rows, in the words that the terminal and the page share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from fivefold.scoring.promise import is_worse
from fivefold.summary import Interval, Summary

_LISTED, _FEWEST_ROWS = 30, 20
_HIDDEN = 1.5  # times the stated error: rows that cannot rule this out tell too little


@dataclass(frozen=True, eq=False)
class Slice:
    label: Any
    rows: int
    scores: dict[str, Interval]


@dataclass(frozen=True, eq=False)
class Standing:
    """Of one target."""

    summary: Summary
    rows: int
    scores: dict[str, Interval]
    perfect: dict[str, float]  # the score of perfect answers, by metric

    @property
    def judged(self) -> list[str]:
        """The metrics that were set against the promise; any that is worse comes first."""
        judged = [name for name, score in self.scores.items() if score["worse"] is not None]
        return sorted(judged, key=lambda name: not self.scores[name]["worse"])

    @property
    def verdict(self) -> Literal["worse", "may_be_worse", "unknown", "holds"]:
        if is_worse(self.scores):
            return "worse"
        worst = (max(self.growth(name, end) for end in ("low", "high")) for name in self.judged)
        if self.rows >= _FEWEST_ROWS and any(growth < _HIDDEN for growth in worst):
            return "holds"
        return "may_be_worse" if self.judged and self.growth(self.judged[0]) > 1 else "unknown"

    def growth(self, metric: str, end: str = "value") -> float:
        """The distance from perfect answers, as a multiple of that which was stated."""
        now, then = (abs(self.scores[metric][k] - self.perfect[metric]) for k in (end, "expected"))
        return now / then if then else float("inf") if now else 1.0

    def said(self, number: Callable[[Any], str], name: Callable[[str], str] = str) -> str:
        if not self.judged:
            return "These rows cannot be set against what the fit promised: a score is undefined."
        score = self.scores[metric := self.judged[0]]
        both = f"{name(metric)} is {number(score['value'])}, against {number(score['expected'])}"
        return {
            "worse": f"Clearly worse than the fit promised: {both}.",
            "holds": f"No sign that it is worse than the fit promised: {both}.",
            "unknown": f"Too few rows to tell whether it is as good as the fit promised: {both}.",
            "may_be_worse": f"It may be worse than the fit promised, but not clearly: {both}.",
        }[self.verdict]


def listed_slices(slices: list[Slice]) -> list[Slice]:
    """Of too many to show, those that are worse and then the largest; still in their order."""
    first = sorted(slices, key=lambda one: (not is_worse(one.scores), -one.rows))[:_LISTED]
    return [one for one in slices if one in first]
