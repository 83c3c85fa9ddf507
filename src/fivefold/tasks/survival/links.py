"""The Kaplan-Meier baseline of a survival task, and the targets that learners are trained on."""

from dataclasses import replace

import numpy as np

from fivefold.arrays import Array
from fivefold.losses import Hazard
from fivefold.metrics.survival import LifeTable, durations
from fivefold.runtime.survival import Baseline, HazardLink
from fivefold.targets import Targets

_STEPS = 1000
_KNOTS = 24
_PERIODS = 3
_EVENTS_A_KNOT = 6  # on average
_EVENTS_A_PERIOD = 20  # on average
_LEAST_CHANCE = 1e-6  # for an interval in which every row had its event


def baseline_of(targets: Targets) -> Baseline:
    """Fits the Kaplan-Meier baseline, with its knots and periods. At least one row must have an
    event."""
    table, count = LifeTable.of(targets.y, targets.weight), np.count_nonzero(targets.y >= 0)
    falls = np.flatnonzero(np.diff(table.survival) < 0)
    falls = falls[_spread(table.survival[falls + 1], _STEPS)] if len(falls) > _STEPS else falls
    survival = table.survival[falls + 1]
    knots = _spread(survival, int(np.clip(count // _EVENTS_A_KNOT, 1, _KNOTS)))
    events = np.diff(np.cumsum(table.events)[falls[knots]], prepend=0)
    middles = (np.cumsum(events) - events / 2) / events.sum()
    periods = (middles * np.clip(count // _EVENTS_A_PERIOD, 1, _PERIODS)).astype(np.intp)
    periods = np.unique(periods, return_inverse=True)[1]
    parts = table.times[falls], np.append(1, survival), knots + 1, periods
    return Baseline(*parts, float(table.times[-1]))


def _spread(survival: Array, count: int) -> Array:
    """Up to `count` positions along a survival curve, including the last. They are closer together
    at both ends, where the highest-risk and lowest-risk rows have all their events."""
    shares = (1 - np.cos(np.pi * np.arange(1, count) / count)) / 2
    found = np.searchsorted(1 - survival, shares * (1 - survival[-1]))
    return np.unique(np.append(found, len(survival) - 1))


def hazards_of(baseline: Baseline) -> Array:
    curve = np.append(1, baseline.curve)
    return -np.log(np.maximum(curve[1:] / curve[:-1], _LEAST_CHANCE))


def link_for(baseline: Baseline, logged: bool, timed: bool) -> HazardLink:
    """An uncalibrated hazard link, under which a score of 0 gives the baseline curve."""
    slopes = np.ones(baseline.periods[-1] + 1)
    return HazardLink(logged, timed, baseline.periods, hazards_of(baseline), slopes)


def steps_watched(baseline: Baseline, y: Array) -> Array:
    """The number of the baseline's steps for which each row was observed. An event between two
    steps is counted at the later step."""
    steps = baseline.steps(durations(y))
    between = (y >= 0) & (baseline.times[steps - 1] != y)
    return np.minimum(steps + between, len(baseline.times))


def expected_events(baseline: Baseline, steps: Array) -> Array:
    """The Nelson-Aalen cumulative hazard after each given number of the baseline's steps."""
    return np.append(0, np.cumsum(1 - baseline.survival[1:] / baseline.survival[:-1]))[steps]


def residuals(baseline: Baseline, y: Array) -> Array:
    """Each row's event indicator, minus the events expected while the row was observed."""
    return (y >= 0) - expected_events(baseline, steps_watched(baseline, y))


def learned(baseline: Baseline, link: HazardLink, targets: Targets) -> Targets:
    """The targets that a learner behind the link is trained on.

    For the `Hazard` loss, time is measured by the baseline's cumulative hazard, so a constant
    hazard on that scale is proportional to the baseline's. Least squares learns the martingale
    residuals instead, whose mean is the log of that proportion, to first order.
    """
    y = targets.y
    if not link.logged:
        return replace(targets, y=residuals(baseline, y) / (np.mean(y >= 0) or 1))
    last_knots = baseline.knots[np.flatnonzero(np.diff(baseline.periods))]
    edges = expected_events(baseline, last_knots) if link.timed else ()
    times = expected_events(baseline, steps_watched(baseline, y))
    return replace(targets, y=Hazard.targets(times, y >= 0, edges))
