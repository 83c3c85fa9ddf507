"""Tests whether scores on new rows are clearly worse than the scores that the fit reported.

Both come from samples, so their intervals are combined into one for the difference, by Newcombe's
method.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from fivefold.metrics.metric import Metric
from fivefold.scoring.intervals import score_intervals
from fivefold.scoring.paired import perfect_score
from fivefold.summary import ScoreInterval, Summary
from fivefold.task import HeldOutPredictions

# A score must worsen by this share of its distance to the perfect score, or to the constant guess's
# score if that is nearer. With enough rows, any two months differ by more than chance.
_MIN_NOTABLE_WORSENING = 0.1


@dataclass(frozen=True, eq=False)
class ExpectedScores:
    """The scores that a fit reported, against which scores on new rows are compared."""

    metrics: list[Metric]  # the chosen one first
    scores_at_fit_time: dict[str, ScoreInterval]
    constant_guess_scores: dict[str, float | None]

    @classmethod
    def from_summary(cls, summary: Summary, metrics: list[Metric]) -> "ExpectedScores":
        """Reads the expected scores from a fit's summary.

        An old file may have scored predicted labels at a different threshold; such scores are
        dropped.
        """
        scores, stale = summary.scores, summary.threshold_of_reported_metrics != summary.threshold
        lost = {metric.name for metric in metrics if stale and metric.needs == "predictions"}
        known = {n: s for n, s in scores.items() if n not in lost and s["value"] is not None}
        return cls(metrics, known, summary.test["constant"] if summary.test else {})

    def score_and_compare(
        self, held_out: HeldOutPredictions, comparisons: int = 1
    ) -> dict[str, ScoreInterval]:
        """Scores the rows, and adds the `expected` score and whether the new one is `worse`.

        `worse` is judged only for the first metric and for the task's least noisy metric. If these
        rows are one of several `comparisons`, Bonferroni's correction applies.
        """
        scores = {
            n: self.attach_expected_score(n, score)
            for n, score in score_intervals(held_out, self.metrics).items()
        }
        for metric in self.metrics:
            if metric in (self.metrics[0], held_out.task.least_noisy_metric):
                scores[metric.name]["worse"] = self._is_clearly_worse(
                    held_out, metric, scores[metric.name], comparisons
                )
        return scores

    def attach_expected_score(self, name: str, score: ScoreInterval) -> ScoreInterval:
        return score | {
            "expected": self.scores_at_fit_time.get(name, {}).get("value"),
            "worse": None,
        }

    def _is_clearly_worse(
        self, held_out: HeldOutPredictions, metric: Metric, score: ScoreInterval, comparisons: int
    ) -> bool | None:
        if score["value"] is None or (expected := score["expected"]) is None:
            return None
        better, worse = ("low", "high")[:: metric.sign]
        half_widths = (
            score[better] - score["value"],
            self.scores_at_fit_time[metric.name][worse] - expected,
        )
        margin = np.hypot(*half_widths) * ndtri(0.025 / comparisons) / ndtri(0.025)
        ends = np.array(
            [perfect_score(held_out, metric), self.constant_guess_scores.get(metric.name)], float
        )
        distance = np.nan_to_num(np.fmin.reduce(np.abs(ends - expected)), posinf=0)
        return bool(
            metric.sign * (score["value"] - expected)
            > max(margin, _MIN_NOTABLE_WORSENING * distance)
        )


def is_any_score_worse(scores: dict[str, ScoreInterval]) -> bool:
    return any(score["worse"] for score in scores.values())
