"""Recomputes a two-class model's scores at a different decision threshold."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.diagnosis import Evidence
from fivefold.metrics.metric import Metric
from fivefold.scoring.baselines import with_constant_predictions
from fivefold.scoring.estimate import optimism_corrected_score
from fivefold.scoring.intervals import score_intervals
from fivefold.scoring.mean_intervals import fairness_audit_intervals
from fivefold.scoring.paired import paired_difference_interval
from fivefold.summary import ScoreInterval, Summary
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions, Task

_MAX_PROBABILITY_BINS = 5000  # probabilities are rounded up to about this many values
_EXACT_THRESHOLDS = np.arange(1001) / 1000  # scored exactly, however many rows there are


@dataclass(frozen=True, eq=False)
class ProbabilityCounts:
    """Counts of held-out rows by true class and predicted probability.

    Rows from different clusters, or with very different weights, are counted separately, so that
    confidence intervals keep their width.
    """

    truth: Array
    probabilities: Array
    clusters: Array  # -1 for rows that are alone in their cluster
    counts: Array
    weights: Array | None  # the mean weight of the rows in each count

    @classmethod
    def from_held_out(cls, held: HeldOutPredictions) -> "ProbabilityCounts":
        weights, ordered = held.targets.weights, np.sort(held.predictions)
        edges = np.union1d(ordered[:: len(ordered) // _MAX_PROBABILITY_BINS + 1], _EXACT_THRESHOLDS)
        alone = np.bincount(held.cluster_ids)[held.cluster_ids] == 1
        keys = (
            held.targets.y,
            np.searchsorted(edges, held.predictions),
            np.where(alone, -1, held.cluster_ids),
            np.frexp(weights)[1],
        )
        order = np.lexsort(keys)
        first = np.append(0, 1 + np.flatnonzero(np.diff(np.array(keys)[:, order]).any(axis=0)))
        counts = np.diff(first, append=len(order))
        truth, band, clusters, _ = (key[order[first]] for key in keys)
        means = np.add.reduceat(weights[order], first) / counts
        weighted = held.targets.weight is not None
        return cls(truth, edges[band], clusters, counts, means if weighted else None)

    def to_held_out(self, task: Task, threshold: float) -> HeldOutPredictions:
        cell = np.repeat(np.arange(len(self.counts)), self.counts)
        clusters = np.where(self.clusters[cell] < 0, -1 - np.arange(len(cell)), self.clusters[cell])
        targets = Targets(self.truth[cell], None if self.weights is None else self.weights[cell])
        clusters = np.unique(clusters, return_inverse=True)[1]
        return HeldOutPredictions(task, targets, self.probabilities[cell], clusters, threshold)


@dataclass(frozen=True, eq=False)
class ThresholdRescoring:
    """The data needed to recompute scores at another threshold. `out_of_fold`, `constant` and
    `optimism` are kept only if the chosen metric depends on the threshold."""

    unseen: ProbabilityCounts  # the test rows or, with no test, the out-of-fold training rows
    out_of_fold: ProbabilityCounts | None = None
    constant: Array | None = None  # the best constant guess by the chosen metric
    optimism: float = 0.0  # how much the search flatters the out-of-fold score
    audited: tuple[tuple[ProbabilityCounts, ...], ...] = ()  # `unseen`, by audited column and level

    def rescored_summary(
        self, old: Summary, task: Task, metric: Metric | None, threshold: float
    ) -> Summary:
        """Returns the summary with its scores recomputed at this threshold.

        `metric` is None for a loaded model whose metric was user-defined. That metric's scores are
        then undefined.
        """

        def rescored(level: dict[str, Any], counts: ProbabilityCounts) -> dict[str, Any]:
            figures = fairness_audit_intervals(counts.to_held_out(task, threshold))
            return level | figures | {"predicted": level["predicted"]}  # rounding would change it

        undefined: ScoreInterval = dict.fromkeys(("value", "low", "high"))
        estimate, test = old.estimate, old.test and old.test.copy()
        if self.out_of_fold is not None:
            held = self.out_of_fold.to_held_out(task, threshold)
            estimate = (
                undefined
                if metric is None
                else optimism_corrected_score(held, metric, self.optimism)
            )
        if test:
            held = self.unseen.to_held_out(task, threshold)
            deciding = [one for one in task.metrics_to_report(metric) if one.needs == "predictions"]
            scores = {
                n: s for n, s in score_intervals(held, deciding).items() if n in test["scores"]
            }
            test["scores"] = test["scores"] | scores
            if self.constant is not None and metric is not None:
                guesses = with_constant_predictions(held, self.constant)
                test["difference"] = paired_difference_interval(
                    held, guesses, metric, scores[metric.name]
                )
            elif self.constant is not None:
                test["difference"] = test["scores"][old.metric] = undefined
        warnings = [one for one in old.warnings if one["code"] not in ("few_flagged", "flag_share")]
        audit = old.audit and [
            one | {"levels": list(map(rescored, one["levels"], counts))}
            for one, counts in zip(old.audit, self.audited, strict=True)
        ]
        return replace(old, estimate=estimate, test=test, warnings=warnings, audit=audit)

    def rescored_evidence(self, old: Evidence, task: Task, threshold: float) -> Evidence:
        """Returns the report's evidence with the confusion matrix recomputed at this threshold."""
        held = self.unseen.to_held_out(task, threshold)
        predicted = task.point_predictions(held.predictions, threshold)
        cells, cell = np.unique(2 * held.targets.y + predicted, return_inverse=True)
        counts = np.bincount(cell, held.targets.weights)
        performance: Any = old.performance
        performance = replace(performance, actual=cells // 2, predicted=cells % 2, counts=counts)
        return replace(old, performance=performance)
