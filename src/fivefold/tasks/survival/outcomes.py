"""Likelihoods, imputed times and errors of survival curves, for rows that may be censored."""

import numpy as np

from fivefold.arrays import Array
from fivefold.metrics.survival import absolute_durations, inverse_probability_weights
from fivefold.runtime.survival import BaselineSurvival
from fivefold.tasks.survival.links import baseline_steps_observed


def likelihoods(baseline: BaselineSurvival, y: Array, curves: Array) -> Array:
    """The probability that each curve gives to the row's outcome: an event in its interval, or
    surviving to its censoring time. `curves` may have leading axes."""
    interval, share = baseline.interval_and_drop_share(baseline_steps_observed(baseline, y))
    interval = interval.reshape(*[1] * (curves.ndim - 2), -1, 1)
    start, end = (side[..., 0] for side in baseline.survival_at_interval_ends(curves, interval))
    return np.where(y >= 0, start - end, start - share * (start - end))


def impute_censored(baseline: BaselineSurvival, y: Array, curves: Array) -> Array:
    """Each row's time to the event, capped at the longest follow-up time. A censored row gets the
    time that its curve expects, given how long the row has survived.

    If the curves are right, these times have the same mean as the predictions (Buckley and James).
    """
    return np.where(
        y >= 0, y, baseline.conditional_expected_time(curves, absolute_durations(y))
    ).clip(max=baseline.longest)


def absolute_errors(baseline: BaselineSurvival, y: Array, curves: Array) -> Array:
    """The absolute error of each expected time. For a censored row, the error is averaged over the
    row's curve."""
    times, probabilities = baseline.conditional_time_distribution(curves, absolute_durations(y))
    expected = baseline.expected_time(curves)
    later = (probabilities * abs(times - expected[:, None])).sum(axis=1)
    return np.where(y >= 0, abs(y.clip(max=baseline.longest) - expected), later)


def impute_from_baseline(baseline: BaselineSurvival, y: Array) -> Array:
    """`impute_censored` with the baseline as every row's curve. A censored row's time comes from
    the area under the baseline after its censoring time."""
    ends = np.append(baseline.times, baseline.longest)
    beyond = np.append(np.cumsum((np.diff(ends) * baseline.survival[1:])[::-1])[::-1], 0)
    steps = baseline.count_steps_until(absolute_durations(y))
    later = ends[steps] + (beyond * inverse_probability_weights(baseline.survival))[steps]
    return np.where(y >= 0, y, later).clip(max=baseline.longest)
