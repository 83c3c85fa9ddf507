"""Whether scores on new rows are clearly worse than those that the fit stated.

Both are samples, so their intervals are combined into one of the difference, as Newcombe does.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from fivefold.metrics.metric import Metric
from fivefold.scoring.intervals import intervals
from fivefold.scoring.paired import perfect_score
from fivefold.summary import Interval, Summary
from fivefold.task import HeldOut

# Of the way to perfect answers, or to a constant guess if that is nearer. With enough rows, any
# two months differ by more than chance.
_NOTABLE = 0.1


@dataclass(frozen=True, eq=False)
class Promise:
    metrics: list[Metric]  # the chosen one first
    stated: dict[str, Interval]
    constant: dict[str, float | None]

    @classmethod
    def of(cls, summary: Summary, metrics: list[Metric]) -> "Promise":
        """An old file's scores of labels may be those at another threshold, and so are none."""
        stated, stale = summary.scores, summary.scored_at != summary.threshold
        lost = {metric.name for metric in metrics if stale and metric.needs == "predictions"}
        known = {n: s for n, s in stated.items() if n not in lost and s["value"] is not None}
        return cls(metrics, known, summary.test["constant"] if summary.test else {})

    def scores(self, held: HeldOut, among: int = 1) -> dict[str, Interval]:
        """With `expected`, and `worse`. That is judged only by the first metric and by the task's
        steady one, and more strictly if these rows are one `among` several sets."""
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
