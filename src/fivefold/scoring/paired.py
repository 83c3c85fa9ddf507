"""How far one model's score lies from another's, on the same rows.

Both are scored on each resample, so a row that is hard for both adds nothing to the doubt. For a
metric that is a mean over rows, this is the paired t interval. It is symmetric and knows no limits,
so what is reported is also held to what the two scores' own intervals allow.
"""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from fivefold.arrays import Array
from fivefold.kernels.pacing import own_part, sampled
from fivefold.metrics.metric import Builtin, Metric
from fivefold.scoring.held_out import HeldOut
from fivefold.scoring.intervals import Interval, defined, intervals
from fivefold.scoring.little import Little

_WORK = 500_000  # cells to resample; large test sets get fewer draws
_FEWEST_DRAWS, _MOST_DRAWS = 40, 400  # which know a standard error to 11% and to 4%
_TIME_SHARE = 0.2  # of what is left of a budget
_MOST_CALLS = 100  # draws for a user's metric, which is called once for each


def paired(a: HeldOut, b: HeldOut, metric: Metric, of_a: Interval | None = None) -> Interval:
    """The `value`, `low` and `high` end of a's score less b's; None where it is undefined.

    The two hold the same rows in the same order. Each keeps its own threshold or costs. `of_a` is
    a's own interval, if that is at hand.
    """
    value, reach = paired_t(a, b, metric, 0.95)
    guesses = not np.ptp(b.predictions, axis=0).any()
    ours = of_a or intervals(a, [metric])[metric.name]
    theirs = intervals(b, [metric], guesses)[metric.name]
    own = np.array([[one["low"], one["high"]] for one in (ours, theirs)], float)
    if not np.isfinite([value, reach, *own.flat]).all():
        return dict.fromkeys(("value", "low", "high"))
    # The difference varies least if the scores rise and fall together, and most if opposed.
    together, opposed = own[0] - own[1], own[0] - own[1, ::-1]
    low = float(np.clip(value - reach, opposed[0], together.min()))
    high = float(np.clip(value + reach, together.max(), opposed[1]))
    if guesses:  # whose score is shown as one number, which no lead may carry past the possible
        guess = b.score(metric)
        low, high = (metric.bounded(guess + end) - guess for end in (low, high))
    return {"value": value, "low": min(low, value), "high": max(high, value)}


def paired_t(a: HeldOut, b: HeldOut, metric: Metric, level: float) -> tuple[float, float]:
    """a's score less b's, and how far its t interval reaches each way; NaN if undefined."""
    value, little = a.score(metric) - b.score(metric), Little.of(a, b)
    a, b = little.part(a), little.part(b)
    count = int(a.clusters.max()) + 1
    most = _MOST_DRAWS if isinstance(metric, Builtin) else _MOST_CALLS
    draws = int(np.clip(own_part(_WORK) // a.predictions.size, _FEWEST_DRAWS, most))
    counts = little.counts(a, draws, np.random.default_rng(0))

    def differences_at(some: Any) -> Array:
        resamples = a.targets.resampled(counts[some])
        ours, theirs = (m.task.score(metric, resamples, m.predictions, m.threshold) for m in (a, b))
        with np.errstate(invalid="ignore"):
            return ours - theirs

    _, differences = sampled(differences_at, draws, _TIME_SHARE, metric.fewest_draws)
    differences = defined(differences)
    # The Bayesian bootstrap's variance of a mean is (n − 1) / (n + 1) of the unbiased one.
    freedom = count - 1
    error = np.std(differences, ddof=1) * np.sqrt((count + 1) / max(freedom, 1))
    if len(differences) < _FEWEST_DRAWS:  # then the standard error is itself in doubt
        freedom = min(freedom, len(differences) - 1)
    reach = float(stdtrit(freedom, (1 + level) / 2) * error)
    return (value, reach) if np.isfinite([value, reach]).all() else (np.nan, np.nan)
