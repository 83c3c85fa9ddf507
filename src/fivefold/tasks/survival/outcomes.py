"""Likelihoods, imputed times and errors of survival curves, for rows that may be censored."""

import numpy as np

from fivefold.arrays import Array
from fivefold.metrics.survival import durations, inverse
from fivefold.runtime.survival import Baseline
from fivefold.tasks.survival.links import steps_watched


def likelihoods(baseline: Baseline, y: Array, curves: Array) -> Array:
    """The probability that each curve gives to the row's outcome: an event in its interval, or
    surviving to its censoring time. `curves` may have leading axes."""
    interval, share = baseline.place(steps_watched(baseline, y))
    interval = interval.reshape(*[1] * (curves.ndim - 2), -1, 1)
    start, end = (side[..., 0] for side in baseline.ends(curves, interval))
    return np.where(y >= 0, start - end, start - share * (start - end))


def completed(baseline: Baseline, y: Array, curves: Array) -> Array:
    """Each row's time to the event, capped at the longest follow-up time. A censored row gets the
    time that its curve expects, given how long the row has survived.

    If the curves are right, these times have the same mean as the predictions (Buckley and James).
    """
    return np.where(y >= 0, y, baseline.expected_after(curves, durations(y))).clip(
        max=baseline.longest
    )


def misses(baseline: Baseline, y: Array, curves: Array) -> Array:
    """The absolute error of each expected time. For a censored row, the error is averaged over the
    row's curve."""
    (times, chances), expected = baseline.futures(curves, durations(y)), baseline.expected(curves)
    later = (chances * abs(times - expected[:, None])).sum(axis=1)
    return np.where(y >= 0, abs(y.clip(max=baseline.longest) - expected), later)


def completed_by_baseline(baseline: Baseline, y: Array) -> Array:
    """`impute_censored` with the baseline as every row's curve. A censored row's time comes from
    the area under the baseline after its censoring time."""
    ends = np.append(baseline.times, baseline.longest)
    beyond = np.append(np.cumsum((np.diff(ends) * baseline.survival[1:])[::-1])[::-1], 0)
    steps = baseline.steps(durations(y))
    later = ends[steps] + (beyond * inverse(baseline.survival))[steps]
    return np.where(y >= 0, y, later).clip(max=baseline.longest)
