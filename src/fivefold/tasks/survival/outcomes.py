"""What curves say of rows whose outcomes are known, in full or only so far."""

import numpy as np

from fivefold.arrays import Array
from fivefold.metrics.survival import durations, inverse
from fivefold.runtime.survival import Baseline
from fivefold.tasks.survival.links import steps_watched


def likelihoods(baseline: Baseline, y: Array, curves: Array) -> Array:
    """The chance given to an event in its interval, or to lasting as long as a censored row did.
    `curves` may have leading axes."""
    interval, share = baseline.place(steps_watched(baseline, y))
    interval = interval.reshape(*[1] * (curves.ndim - 2), -1, 1)
    start, end = (side[..., 0] for side in baseline.ends(curves, interval))
    return np.where(y >= 0, start - end, start - share * (start - end))


def completed(baseline: Baseline, y: Array, curves: Array) -> Array:
    """Each row's time up to the longest; for a censored row, as its curve now expects it.

    If the curves are right, these have the mean of their predictions (Buckley and James).
    """
    return np.where(y >= 0, y, baseline.expected_after(curves, durations(y))).clip(
        max=baseline.longest
    )


def misses(baseline: Baseline, y: Array, curves: Array) -> Array:
    """How far each expected time is off; for a censored row, on average by its curve."""
    (times, chances), expected = baseline.futures(curves, durations(y)), baseline.expected(curves)
    later = (chances * abs(times - expected[:, None])).sum(axis=1)
    return np.where(y >= 0, abs(y.clip(max=baseline.longest) - expected), later)


def completed_by_baseline(baseline: Baseline, y: Array) -> Array:
    """`completed`, if every curve is the baseline's: the area under it from a row's time on."""
    ends = np.append(baseline.times, baseline.longest)
    beyond = np.append(np.cumsum((np.diff(ends) * baseline.survival[1:])[::-1])[::-1], 0)
    steps = baseline.steps(durations(y))
    later = ends[steps] + (beyond * inverse(baseline.survival))[steps]
    return np.where(y >= 0, y, later).clip(max=baseline.longest)
