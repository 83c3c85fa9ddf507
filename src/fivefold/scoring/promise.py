"""Tests whether scores on new rows are clearly worse than the scores that the fit reported.

Both come from samples, so their intervals are combined into one for the difference, by Newcombe's
method.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from fivefold.metrics.metric import Metric
from fivefold.scoring.intervals import intervals
from fivefold.scoring.paired import perfect_score
from fivefold.summary import Interval, Summary
from fivefold.task import HeldOut

# A score must worsen by this share of its distance to the perfect score, or to the constant guess's
# score if that is nearer. With enough rows, any two months differ by more than chance.
_NOTABLE = 0.1


@dataclass(frozen=True, eq=False)
class Promise:
    """The scores that a fit reported, against which scores on new rows are compared."""

    metrics: list[Metric]  # the chosen one first
    stated: dict[str, Interval]
    constant: dict[str, float | None]

    @classmethod
    def of(cls, summary: Summary, metrics: list[Metric]) -> "Promise":
        """Reads the expected scores from a fit's summary.

        An old file may have scored predicted labels at a different threshold; such scores are
        dropped.
        """
        stated, stale = summary.scores, summary.scored_at != summary.threshold
        lost = {metric.name for metric in metrics if stale and metric.needs == "predictions"}
        known = {n: s for n, s in stated.items() if n not in lost and s["value"] is not None}
        return cls(metrics, known, summary.test["constant"] if summary.test else {})

    def scores(self, held: HeldOut, among: int = 1) -> dict[str, Interval]:
        """Scores the rows, and adds the `expected` score and whether the new one is `worse`.

        `worse` is judged only for the first metric and for the task's least noisy metric. If these
        rows are one of several `comparisons`, Bonferroni's correction applies.
        """
        scores = {n: self.beside(n, score) for n, score in intervals(held, self.metrics).items()}
        for metric in self.metrics:
            if metric in (self.metrics[0], held.task.steady_metric):
                scores[metric.name]["worse"] = self._worse(held, metric, scores[metric.name], among)
        return scores

    def beside(self, name: str, score: Interval) -> Interval:
        return score | {"expected": self.stated.get(name, {}).get("value"), "worse": None}

    def _worse(self, held: HeldOut, metric: Metric, score: Interval, among: int) -> bool | None:
        if score["value"] is None or (expected := score["expected"]) is None:
            return None
        better, worse = ("low", "high")[:: metric.sign]
        doubts = score[better] - score["value"], self.stated[metric.name][worse] - expected
        reach = np.hypot(*doubts) * ndtri(0.025 / among) / ndtri(0.025)
        ends = np.array([perfect_score(held, metric), self.constant.get(metric.name)], float)
        room = np.nan_to_num(np.fmin.reduce(np.abs(ends - expected)), posinf=0)
        return bool(metric.sign * (score["value"] - expected) > max(reach, _NOTABLE * room))


def is_worse(scores: dict[str, Interval]) -> bool:
    return any(score["worse"] for score in scores.values())
