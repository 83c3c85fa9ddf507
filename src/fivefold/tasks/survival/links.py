"""The Kaplan-Meier baseline of a survival task, and the targets that learners are trained on."""

from dataclasses import replace

import numpy as np

from fivefold.arrays import Array
from fivefold.losses import Hazard
from fivefold.metrics.survival import LifeTable, absolute_durations
from fivefold.runtime.survival import BaselineSurvival, HazardLink
from fivefold.targets import Targets

_MAX_BASELINE_STEPS = 1000
_MAX_KNOTS = 24
_MAX_PERIODS = 3
_MIN_EVENTS_PER_KNOT = 6  # on average
_MIN_EVENTS_PER_PERIOD = 20  # on average
_MIN_SURVIVAL_PROBABILITY = 1e-6  # for an interval in which every row had its event


def fit_kaplan_meier_baseline(targets: Targets) -> BaselineSurvival:
    """Fits the Kaplan-Meier baseline, with its knots and periods. At least one row must have an
    event."""
    table = LifeTable.from_outcomes(targets.y, targets.weight)
    count = np.count_nonzero(targets.y >= 0)
    falls = np.flatnonzero(np.diff(table.survival) < 0)
    falls = (
        falls[_knot_positions(table.survival[falls + 1], _MAX_BASELINE_STEPS)]
        if len(falls) > _MAX_BASELINE_STEPS
        else falls
    )
    survival = table.survival[falls + 1]
    knots = _knot_positions(survival, int(np.clip(count // _MIN_EVENTS_PER_KNOT, 1, _MAX_KNOTS)))
    events = np.diff(np.cumsum(table.event_weight_by_time)[falls[knots]], prepend=0)
    middles = (np.cumsum(events) - events / 2) / events.sum()
    periods = (middles * np.clip(count // _MIN_EVENTS_PER_PERIOD, 1, _MAX_PERIODS)).astype(np.intp)
    periods = np.unique(periods, return_inverse=True)[1]
    parts = table.times[falls], np.append(1, survival), knots + 1, periods
    return BaselineSurvival(*parts, float(table.times[-1]))


def _knot_positions(survival: Array, count: int) -> Array:
    """Up to `count` positions along a survival curve, including the last. They are closer together
    at both ends, where the highest-risk and lowest-risk rows have all their events."""
    shares = (1 - np.cos(np.pi * np.arange(1, count) / count)) / 2
    found = np.searchsorted(1 - survival, shares * (1 - survival[-1]))
    return np.unique(np.append(found, len(survival) - 1))


def baseline_hazards_between_knots(baseline: BaselineSurvival) -> Array:
    curve = np.append(1, baseline.survival_at_knots)
    return -np.log(np.maximum(curve[1:] / curve[:-1], _MIN_SURVIVAL_PROBABILITY))


def make_hazard_link(baseline: BaselineSurvival, logged: bool, timed: bool) -> HazardLink:
    """An uncalibrated hazard link, under which a score of 0 gives the baseline curve."""
    slopes = np.ones(baseline.periods[-1] + 1)
    return HazardLink(
        logged, timed, baseline.periods, baseline_hazards_between_knots(baseline), slopes
    )


def baseline_steps_observed(baseline: BaselineSurvival, y: Array) -> Array:
    """The number of the baseline's steps for which each row was observed. An event between two
    steps is counted at the later step."""
    steps = baseline.count_steps_until(absolute_durations(y))
    between = (y >= 0) & (baseline.times[steps - 1] != y)
    return np.minimum(steps + between, len(baseline.times))


def baseline_cumulative_hazard(baseline: BaselineSurvival, steps: Array) -> Array:
    """The Nelson-Aalen cumulative hazard after each given number of the baseline's steps."""
    return np.append(0, np.cumsum(1 - baseline.survival[1:] / baseline.survival[:-1]))[steps]


def martingale_residuals(baseline: BaselineSurvival, y: Array) -> Array:
    """Each row's event indicator, minus the events expected while the row was observed."""
    return (y >= 0) - baseline_cumulative_hazard(baseline, baseline_steps_observed(baseline, y))


def hazard_or_martingale_targets(
    baseline: BaselineSurvival, link: HazardLink, targets: Targets
) -> Targets:
    """The targets that a learner behind the link is trained on.

    For the `Hazard` loss, time is measured by the baseline's cumulative hazard, so a constant
    hazard on that scale is proportional to the baseline's. Least squares learns the martingale
    residuals instead, whose mean is the log of that proportion, to first order.
    """
    y = targets.y
    if not link.logged:
        return replace(targets, y=martingale_residuals(baseline, y) / (np.mean(y >= 0) or 1))
    last_knots = baseline.knots[np.flatnonzero(np.diff(baseline.periods))]
    edges = baseline_cumulative_hazard(baseline, last_knots) if link.timed else ()
    times = baseline_cumulative_hazard(baseline, baseline_steps_observed(baseline, y))
    return replace(targets, y=Hazard.targets(times, y >= 0, edges))
