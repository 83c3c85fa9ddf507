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
from fivefold.budget.loops import own_part, sampled
from fivefold.metrics.metric import Builtin, Metric
from fivefold.scoring.intervals import defined, intervals
from fivefold.scoring.little_bootstrap import LittleBootstrap
from fivefold.summary import Interval
from fivefold.task import HeldOut

_WORK = 500_000  # large test sets get fewer draws
_FEWEST_DRAWS = 40  # these estimate a standard error to within 11%
_MOST_DRAWS = 400  # and these to within 4%
_TIME_SHARE = 0.2
_MOST_CALLS = 100  # such a metric is called once per draw
_NOTABLE = 0.2  # as a share of the distance to the perfect score


class Lead(NamedTuple):
    """Model a's score minus model b's, and b's score, each with its t interval's half-width.

    A figure that is undefined is NaN.
    """

    value: float
    reach: float
    of_b: float
    reach_of_b: float


def paired(a: HeldOut, b: HeldOut, metric: Metric, of_a: Interval | None = None) -> Interval:
    """Returns the `value`, `low` and `high` end of a's score minus b's; None where undefined.

    `a` and `b` hold the same rows in the same order, and each keeps its own threshold or costs.
    `a_interval` is the interval of a's score, if already computed.
    """
    value, reach, of_b, reach_of_b = paired_t(a, b, metric, 0.95)
    guesses = not np.ptp(b.predictions, axis=0).any()
    ours = of_a or intervals(a, [metric])[metric.name]
    theirs: Interval = {"low": of_b - reach_of_b, "high": of_b + reach_of_b}
    # A custom metric may be slow, and for a constant guess the t interval is good enough.
    if metric.vectorised or not guesses:
        theirs = intervals(b, [metric], guesses)[metric.name]
    own = np.array([[one["low"], one["high"]] for one in (ours, theirs)], float)
    if not np.isfinite([value, reach, *own.flat]).all():
        return dict.fromkeys(("value", "low", "high"))
    # The difference varies least if the scores rise and fall together, and most if opposed.
    together, opposed = own[0] - own[1], own[0] - own[1, ::-1]
    low = float(np.clip(value - reach, opposed[0], together.min()))
    high = float(np.clip(value + reach, together.max(), opposed[1]))
    # A constant's score is shown as one number. That plus the difference must be a possible score.
    if guesses:
        low, high = (metric.bounded(of_b + end) - of_b for end in (low, high))
    return {"value": value, "low": min(low, value), "high": max(high, value)}


def paired_t(a: HeldOut, b: HeldOut, metric: Metric, level: float) -> Lead:
    ours, theirs, little = a.score(metric), b.score(metric), LittleBootstrap.of(a, b)
    a, b = little.part(a), little.part(b)
    count = int(a.clusters.max()) + 1
    most = _MOST_DRAWS if isinstance(metric, Builtin) else _MOST_CALLS
    draws = int(np.clip(own_part(_WORK) // a.predictions.size, _FEWEST_DRAWS, most))
    counts = little.counts(a, draws, np.random.default_rng(0))

    def scores_at(some: Any) -> Array:
        resamples = a.targets.resampled(counts[some])
        each = [m.task.score(metric, resamples, m.predictions, m.threshold) for m in (a, b)]
        return np.column_stack(each)

    def reach(scores: Array) -> float:
        # The Bayesian bootstrap's variance of a mean is (n − 1) / (n + 1) of the unbiased one.
        scores, freedom = defined(scores), count - 1
        error = np.std(scores, ddof=1) * np.sqrt((count + 1) / max(freedom, 1))
        if len(scores) < _FEWEST_DRAWS:  # the standard error is itself uncertain
            freedom = min(freedom, len(scores) - 1)
        return float(stdtrit(freedom, (1 + level) / 2) * error)

    of_a, of_b = sampled(scores_at, draws, _TIME_SHARE, metric.fewest_draws)[1].T
    with np.errstate(invalid="ignore"):
        return Lead(ours - theirs, reach(of_a - of_b), theirs, reach(of_b))


def perfect_score(held: HeldOut, metric: Metric) -> float:
    return replace(held, predictions=held.task.perfect(held.targets.y)).score(metric)


def clearly_worse(held: HeldOut, metric: Metric, score: Interval, reference: float | None) -> bool:
    """Whether the score is both significantly and materially worse than the reference.

    The score's whole interval must be worse than the reference, and the score must be a fifth
    further from the perfect score than the reference is.
    """
    if score["value"] is None or reference is None:
        return False
    perfect = perfect_score(held, metric)
    best = min(metric.sign * (score[end] - reference) for end in ("low", "high"))
    room = abs(reference - perfect) if np.isfinite(perfect) else 0
    return bool(best > 0 and abs(score["value"] - reference) > _NOTABLE * room)
