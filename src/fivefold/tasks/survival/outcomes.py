"""What curves say of rows whose outcomes are known, in full or only so far."""

import numpy as np

from fivefold.arrays import Array
from fivefold.metrics.survival import durations
from fivefold.runtime.survival import Baseline
from fivefold.tasks.survival.links import steps_watched


def likelihoods(baseline: Baseline, y: Array, curves: Array) -> Array:
    """The chance given to an event in its interval, or to lasting as long as a censored row did.
    `curves` may have leading axes."""
    interval, share = baseline.place(steps_watched(baseline, y))
    interval = interval.reshape(*[1] * (curves.ndim - 2), -1, 1)
    start, end = (side[..., 0] for side in baseline.ends(curves, interval))
    return np.where(y >= 0, start - end, start - share * (start - end))


def mean_over_futures(baseline: Baseline, y: Array, curves: Array, values: Array) -> Array:
    """Of `values`, which has one for each of `mean_times`: for each row, their mean by its curve,
    given that it has lasted as long as it was watched."""
    now = baseline.at(curves, durations(y)[:, None])
    chances = -np.diff(np.minimum(curves, now), prepend=now, append=0)
    known = now[:, 0] > 0
    means = (chances * values).sum(axis=1) / np.where(known, now[:, 0], 1)
    return np.where(known, means, np.broadcast_to(values, chances.shape)[:, -1])


def completed(baseline: Baseline, y: Array, curves: Array) -> Array:
    """Each row's time up to the longest; for a censored row, as its curve now expects it.

    If the curves are right, these have the mean of their predictions (Buckley and James).
    """
    later = mean_over_futures(baseline, y, curves, baseline.mean_times)
    return np.where(y >= 0, y, np.maximum(later, -y)).clip(max=baseline.longest)


def misses(baseline: Baseline, y: Array, curves: Array) -> Array:
    """How far each expected time is off; for a censored row, on average by its curve."""
    expected = baseline.expected(curves)
    later = mean_over_futures(baseline, y, curves, abs(baseline.mean_times - expected[:, None]))
    return np.where(y >= 0, abs(y.clip(max=baseline.longest) - expected), later)
