"""How far one model's score lies from another's, on the same rows.

Both are scored on each resample, so a row that is hard for both adds nothing to the doubt. For a
metric that is a mean over rows, this is the paired t interval. It is symmetric and knows no limits,
so what is reported is also held to what the two scores' own intervals allow.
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

_WORK = 500_000  # cells to resample; large test sets get fewer draws
_FEWEST_DRAWS, _MOST_DRAWS = 40, 400  # which know a standard error to 11% and to 4%
_TIME_SHARE = 0.2  # of what is left of a budget
_MOST_CALLS = 100  # draws for a user's metric, which is called once for each
_NOTABLE = 0.2


class Lead(NamedTuple):
    """a's score less b's, and b's own, with how far their t intervals reach; NaN if undefined."""

    value: float
    reach: float
    of_b: float
    reach_of_b: float


def paired(a: HeldOut, b: HeldOut, metric: Metric, of_a: Interval | None = None) -> Interval:
    """The `value`, `low` and `high` end of a's score less b's; None where it is undefined.

    The two hold the same rows in the same order. Each keeps its own threshold or costs. `of_a` is
    a's own interval, if that is at hand.
    """
    value, reach, of_b, reach_of_b = paired_t(a, b, metric, 0.95)
    guesses = not np.ptp(b.predictions, axis=0).any()
    ours = of_a or intervals(a, [metric])[metric.name]
    theirs: Interval = {"low": of_b - reach_of_b, "high": of_b + reach_of_b}
    if metric.vectorised or not guesses:  # a user's metric may be slow, and a guess hides little
        theirs = intervals(b, [metric], guesses)[metric.name]
    own = np.array([[one["low"], one["high"]] for one in (ours, theirs)], float)
    if not np.isfinite([value, reach, *own.flat]).all():
        return dict.fromkeys(("value", "low", "high"))
    # The difference varies least if the scores rise and fall together, and most if opposed.
    together, opposed = own[0] - own[1], own[0] - own[1, ::-1]
    low = float(np.clip(value - reach, opposed[0], together.min()))
    high = float(np.clip(value + reach, together.max(), opposed[1]))
    if guesses:  # whose score is shown as one number, which no lead may carry past the possible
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
        if len(scores) < _FEWEST_DRAWS:  # then the standard error is itself in doubt
            freedom = min(freedom, len(scores) - 1)
        return float(stdtrit(freedom, (1 + level) / 2) * error)

    of_a, of_b = sampled(scores_at, draws, _TIME_SHARE, metric.fewest_draws)[1].T
    with np.errstate(invalid="ignore"):
        return Lead(ours - theirs, reach(of_a - of_b), theirs, reach(of_b))


def perfect_score(held: HeldOut, metric: Metric) -> float:
    return replace(held, predictions=held.task.perfect(held.targets.y)).score(metric)


def clearly_worse(held: HeldOut, metric: Metric, score: Interval, reference: float | None) -> bool:
    """Whether all of the interval of `held`'s score is worse than the reference, and the score is
    a fifth further from that of perfect answers."""
    if score["value"] is None or reference is None:
        return False
    perfect = perfect_score(held, metric)
    best = min(metric.sign * (score[end] - reference) for end in ("low", "high"))
    room = abs(reference - perfect) if np.isfinite(perfect) else 0
    return bool(best > 0 and abs(score["value"] - reference) > _NOTABLE * room)
