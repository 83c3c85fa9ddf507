"""How far one model's score lies from another's, on the same rows.

Both are scored on each resample, so a row that is hard for both adds nothing to the doubt. For a
metric that is a mean over rows, this is the paired t interval.
"""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from fivefold.arrays import Array
from fivefold.kernels.pacing import own_part, sampled
from fivefold.metrics.metric import Builtin, Metric
from fivefold.scoring.held_out import HeldOut
from fivefold.scoring.little import Little

_WORK = 500_000  # cells to resample; large test sets get fewer draws
_FEWEST_DRAWS, _MOST_DRAWS = 40, 400  # which know a standard error to 11% and to 4%
_TIME_SHARE = 0.2  # of what is left of a budget
_MOST_CALLS = 100  # draws for a user's metric, which is called once for each


def paired(a: HeldOut, b: HeldOut, metric: Metric, level: float = 0.95) -> dict[str, float | None]:
    """The `value`, `low` and `high` end of a's score less b's; None where it is undefined.

    The two hold the same rows in the same order. Each keeps its own threshold or costs.
    """
    value, little = a.score(metric) - b.score(metric), Little.of(a, b)
    a, b = little.part(a), little.part(b)
    count = int(a.clusters.max()) + 1
    most = _MOST_DRAWS if isinstance(metric, Builtin) else _MOST_CALLS
    draws = int(np.clip(own_part(_WORK) // a.predictions.size, _FEWEST_DRAWS, most))
    counts = little.counts(a, draws, np.random.default_rng(0))

    def differences_at(some: Any) -> Array:
        resamples = a.targets.resampled(counts[some])
        ours, theirs = (m.task.score(metric, resamples, m.predictions, m.threshold) for m in (a, b))
        return ours - theirs

    _, differences = sampled(differences_at, draws, _TIME_SHARE, metric.fewest_draws)
    # The Bayesian bootstrap's variance of a mean is (n − 1) / (n + 1) of the unbiased one.
    freedom = count - 1
    error = np.std(differences, ddof=1) * np.sqrt((count + 1) / max(freedom, 1))
    if len(differences) < _FEWEST_DRAWS:  # then the standard error is itself in doubt
        freedom = min(freedom, len(differences) - 1)
    reach = float(stdtrit(freedom, (1 + level) / 2) * error)
    if not np.isfinite([value, reach]).all():
        return dict.fromkeys(("value", "low", "high"))
    return {"value": value, "low": value - reach, "high": value + reach}
