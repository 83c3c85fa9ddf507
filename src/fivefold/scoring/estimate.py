"""A score from cross-validation, corrected for the choices that were made by it."""

from fivefold.metrics.metric import Metric
from fivefold.scoring.intervals import intervals
from fivefold.task import HeldOut


def estimate_of(held: HeldOut, metric: Metric, optimism: float) -> dict[str, float | None]:
    """The out-of-fold score, less what choosing gained. Its interval's better end stays where it
    was: the final model has learned from more rows than any fold's, which may win that back."""
    correction = metric.sign * max(0.0, -metric.sign * optimism)
    better = "high" if metric.higher_is_better else "low"
    return {
        end: score if score is None or end == better else metric.bounded(score + correction)
        for end, score in intervals(held, [metric])[metric.name].items()
    }
