"""A cross-validation score, corrected for the optimism of having chosen the model by that score."""

from fivefold.metrics.metric import Metric
from fivefold.scoring.intervals import score_intervals
from fivefold.task import HeldOutPredictions


def optimism_corrected_score(
    held_out: HeldOutPredictions, metric: Metric, optimism: float
) -> dict[str, float | None]:
    """Returns the out-of-fold score and its interval, less the optimism due to model selection.

    The interval's better end is not moved: the final model has learned from more rows than any
    fold's model, which may make up for the optimism.
    """
    correction = metric.sign * max(0.0, -metric.sign * optimism)
    better = "high" if metric.higher_is_better else "low"
    return {
        end: score
        if score is None or end == better
        else metric.clip_score_to_range(score + correction)
        for end, score in score_intervals(held_out, [metric])[metric.name].items()
    }
