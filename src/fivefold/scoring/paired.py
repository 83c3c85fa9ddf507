"""The difference between two models' scores on the same rows, with its interval.

Both models are scored on each resample, so a row that is hard for both adds no uncertainty. For a
metric that is a mean over rows, this is the paired t interval. That interval is symmetric and
ignores the metric's range, so it is also clipped to what the two scores' own intervals allow.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from fivefold.arrays import Array
from fivefold.budget.loops import amount_per_target, evaluate_grid_within_budget
from fivefold.metrics.metric import BuiltinMetric, Metric
from fivefold.scoring.intervals import drop_undefined_scores, score_intervals
from fivefold.scoring.little_bootstrap import LittleBootstrap
from fivefold.summary import ScoreInterval
from fivefold.task import HeldOutPredictions

_MAX_RESAMPLED_CELLS = 500_000  # large test sets get fewer draws
_MIN_DRAWS = 40  # these estimate a standard error to within 11%
_MAX_DRAWS = 400  # and these to within 4%
_BOOTSTRAP_TIME_SHARE = 0.2
_MAX_DRAWS_FOR_CUSTOM_METRIC = 100  # such a metric is called once per draw
_MIN_NOTABLE_WORSENING = 0.2  # as a share of the distance to the perfect score


class ScoreDifference(NamedTuple):
    """Model a's score minus model b's, and b's score, each with its t interval's half-width.

    A figure that is undefined is NaN.
    """

    value: float
    half_width: float
    reference_score: float
    reference_half_width: float


def paired_difference_interval(
    a: HeldOutPredictions,
    b: HeldOutPredictions,
    metric: Metric,
    a_interval: ScoreInterval | None = None,
) -> ScoreInterval:
    """Returns the `value`, `low` and `high` end of a's score minus b's; None where undefined.

    `a` and `b` hold the same rows in the same order, and each keeps its own threshold or costs.
    `a_interval` is the interval of a's score, if already computed.
    """
    value, half_width, b_score, b_half_width = paired_t_interval(a, b, metric, 0.95)
    b_is_constant = not np.ptp(b.predictions, axis=0).any()
    interval_a = a_interval or score_intervals(a, [metric])[metric.name]
    interval_b: ScoreInterval = {"low": b_score - b_half_width, "high": b_score + b_half_width}
    # A custom metric may be slow, and for a constant guess the t interval is good enough.
    if metric.vectorised or not b_is_constant:
        interval_b = score_intervals(b, [metric], b_is_constant)[metric.name]
    ends = np.array([[one["low"], one["high"]] for one in (interval_a, interval_b)], float)
    if not np.isfinite([value, half_width, *ends.flat]).all():
        return dict.fromkeys(("value", "low", "high"))
    # The difference varies least if the scores rise and fall together, and most if opposed.
    together, opposed = ends[0] - ends[1], ends[0] - ends[1, ::-1]
    low = float(np.clip(value - half_width, opposed[0], together.min()))
    high = float(np.clip(value + half_width, together.max(), opposed[1]))
    # A constant's score is shown as one number. That plus the difference must be a possible score.
    if b_is_constant:
        low, high = (metric.clip_score_to_range(b_score + end) - b_score for end in (low, high))
    return {"value": value, "low": min(low, value), "high": max(high, value)}


def paired_t_interval(
    a: HeldOutPredictions, b: HeldOutPredictions, metric: Metric, level: float
) -> ScoreDifference:
    score_a = a.score(metric)
    score_b = b.score(metric)
    bootstrap = LittleBootstrap.from_predictions(a, b)
    a, b = bootstrap.subsample(a), bootstrap.subsample(b)
    count = int(a.cluster_ids.max()) + 1
    max_draws = _MAX_DRAWS if isinstance(metric, BuiltinMetric) else _MAX_DRAWS_FOR_CUSTOM_METRIC
    draws = int(
        np.clip(
            amount_per_target(_MAX_RESAMPLED_CELLS) // a.predictions.size, _MIN_DRAWS, max_draws
        )
    )
    counts = bootstrap.draw_row_weights(a, draws, np.random.default_rng(0))

    def scores_at(some: Any) -> Array:
        resamples = a.targets.with_resample_counts(counts[some])
        each = [m.task.score(metric, resamples, m.predictions, m.threshold) for m in (a, b)]
        return np.column_stack(each)

    def half_width(scores: Array) -> float:
        # The Bayesian bootstrap's variance of a mean is (n − 1) / (n + 1) of the unbiased one.
        scores, freedom = drop_undefined_scores(scores), count - 1
        error = np.std(scores, ddof=1) * np.sqrt((count + 1) / max(freedom, 1))
        if len(scores) < _MIN_DRAWS:  # the standard error is itself uncertain
            freedom = min(freedom, len(scores) - 1)
        return float(stdtrit(freedom, (1 + level) / 2) * error)

    a_scores, b_score = evaluate_grid_within_budget(
        scores_at, draws, _BOOTSTRAP_TIME_SHARE, metric.min_resamples
    )[1].T
    with np.errstate(invalid="ignore"):
        return ScoreDifference(
            score_a - score_b, half_width(a_scores - b_score), score_b, half_width(b_score)
        )


def perfect_score(held_out: HeldOutPredictions, metric: Metric) -> float:
    return replace(
        held_out, predictions=held_out.task.perfect_predictions(held_out.targets.y)
    ).score(metric)


def is_clearly_worse(
    held_out: HeldOutPredictions, metric: Metric, score: ScoreInterval, reference: float | None
) -> bool:
    """Whether the score is both significantly and materially worse than the reference.

    The score's whole interval must be worse than the reference, and the score must be a fifth
    further from the perfect score than the reference is.
    """
    if score["value"] is None or reference is None:
        return False
    perfect = perfect_score(held_out, metric)
    best = min(metric.sign * (score[end] - reference) for end in ("low", "high"))
    distance_to_perfect = abs(reference - perfect) if np.isfinite(perfect) else 0
    return bool(
        best > 0 and abs(score["value"] - reference) > _MIN_NOTABLE_WORSENING * distance_to_perfect
    )
