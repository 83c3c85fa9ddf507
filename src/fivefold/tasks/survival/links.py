"""The baseline of a time to an event, what learners see of it, and their calibration."""

from dataclasses import replace

import numpy as np

from fivefold.arrays import Array
from fivefold.losses import Hazard
from fivefold.metrics.survival import LifeTable, durations
from fivefold.runtime.survival import Baseline, HazardLink
from fivefold.targets import Targets

_STEPS, _KNOTS, _PERIODS = 1000, 24, 3  # at most
_EVENTS_A_KNOT, _EVENTS_A_PERIOD = 6, 20  # at least, on average
_LEAST_CHANCE = 1e-6  # of outlasting an interval in which every row ended
# The priors of a calibration, as 1 / variance: that neighbouring intervals' hazards move alike,
# that a slope is 1, and that neighbouring periods' slopes are equal.
_SMOOTH, _UNIT_SLOPE, _EQUAL_SLOPES = 10.0, 1.0, 20.0
_STEEPEST, _NEWTON_STEPS, _TOLERANCE = 4.0, 25, 3e-3


def baseline_of(targets: Targets) -> Baseline:
    """The rows must have an event."""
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
    """Up to so many positions along a falling curve, with the last. They lie closer at both ends,
    where the rows of the highest and the lowest risk have all their events."""
    shares = (1 - np.cos(np.pi * np.arange(1, count) / count)) / 2
    found = np.searchsorted(1 - survival, shares * (1 - survival[-1]))
    return np.unique(np.append(found, len(survival) - 1))


def _hazards(baseline: Baseline) -> Array:
    curve = np.append(1, baseline.curve)
    return -np.log(np.maximum(curve[1:] / curve[:-1], _LEAST_CHANCE))


def link_for(baseline: Baseline, logged: bool, timed: bool) -> HazardLink:
    """A score of 0 gives the baseline."""
    slopes = np.ones(baseline.periods[-1] + 1)
    return HazardLink(logged, timed, baseline.periods, _hazards(baseline), slopes)


def steps_watched(baseline: Baseline, y: Array) -> Array:
    times = durations(y)
    return np.where(y >= 0, baseline.event_steps(times), baseline.steps(times))


def expected_events(baseline: Baseline, steps: Array) -> Array:
    """Nelson and Aalen's cumulative hazard, after so many steps."""
    return np.append(0, np.cumsum(1 - baseline.survival[1:] / baseline.survival[:-1]))[steps]


def residuals(baseline: Baseline, y: Array) -> Array:
    """Martingale residuals: a row's event, less those expected while it was watched."""
    return (y >= 0) - expected_events(baseline, steps_watched(baseline, y))


def learned(baseline: Baseline, link: HazardLink, targets: Targets) -> Targets:
    """For `Hazard`, time runs by the baseline's cumulative hazard, so that a constant hazard on
    that clock is one in proportion to the baseline's. Least squares learns the residuals instead,
    whose mean is the log of that proportion, to first order."""
    y = targets.y
    if not link.logged:
        return replace(targets, y=residuals(baseline, y) / (np.mean(y >= 0) or 1))
    last_knots = baseline.knots[np.flatnonzero(np.diff(baseline.periods))]
    edges = expected_events(baseline, last_knots) if link.timed else ()
    times = expected_events(baseline, steps_watched(baseline, y))
    return replace(targets, y=Hazard.targets(times, y >= 0, edges))


def calibrated(
    baseline: Baseline, link: HazardLink, outputs: Array, targets: Targets
) -> HazardLink:
    """The hazards and slopes under which these rows are likeliest, by Newton's method. No slope is
    negative: on noise, out-of-fold outputs go against the truth."""
    likelihood, start = _Likelihood(baseline, link.scores(outputs), targets), _hazards(baseline)
    count, periods = len(start), len(link.slopes)
    prior = np.zeros((count + periods,) * 2)
    prior[:count, :count] = _SMOOTH * _differences(count) + 1e-3 * np.eye(count)
    prior[count:, count:] = _EQUAL_SLOPES * _differences(periods) + _UNIT_SLOPE * np.eye(periods)
    centre = np.append(np.log(start), np.ones(periods))
    point, is_slope = np.append(np.log(link.hazards), link.slopes), np.arange(len(prior)) >= count

    def objective(point: Array) -> tuple[float, Array, Array]:
        value, gradient, hessian = likelihood(point[:count], point[count:])
        pull = prior @ (point - centre)
        return value + float((point - centre) @ pull) / 2, gradient + pull, hessian + prior

    value, gradient, hessian = objective(point)
    length = 1.0
    for _ in range(_NEWTON_STEPS):
        free = ~(is_slope & np.where(gradient > 0, point <= 0, point >= _STEEPEST))
        step = np.zeros(len(point))
        step[free] = -np.linalg.lstsq(hessian[np.ix_(free, free)], gradient[free])[0]
        tried = point + length * step / max(1, np.abs(step).max() / 2)
        tried[count:] = tried[count:].clip(0, _STEEPEST)
        if np.abs(tried - point).max() < _TOLERANCE:
            point = tried
            break
        if (found := objective(tried))[0] < value:
            point, (value, gradient, hessian), length = tried, found, 1.0
        else:
            length /= 3
    return replace(link, hazards=np.exp(point[:count]), slopes=point[count:])


def _differences(count: int) -> Array:
    """The matrix of Σ (xₖ₊₁ − xₖ)²."""
    steps = np.diff(np.eye(count), axis=0)
    return steps.T @ steps


class _Likelihood:
    """Σ over the intervals that a row outlasted of its hazard μ there, less log(1 − exp(−μ)) for
    the one of its event. It is exact for tied times, however many."""

    def __init__(self, baseline: Baseline, scores: Array, targets: Targets) -> None:
        self.periods, self.weights = baseline.periods, targets.weights
        self.interval, share = baseline.place(steps_watched(baseline, targets.y))
        self.share, self.events = share * (targets.y < 0), np.flatnonzero(targets.y >= 0)
        self.scores = np.broadcast_to(scores.T, (self.periods[-1] + 1, len(scores)))

    def _at_risk(self, values: Array) -> Array:
        """For each interval, the sum over the rows that outlasted it, or a share of it."""
        leaving, partly = (
            np.bincount(self.interval, own, len(self.periods))
            for own in (values, values * self.share)
        )
        return np.append(np.cumsum(leaving[:0:-1])[::-1], 0) + partly

    def __call__(self, logs: Array, slopes: Array) -> tuple[float, Array, Array]:
        """With its gradient and Hessian, by the logs of the hazards and then the slopes."""
        count, hazards = len(logs), np.exp(logs)
        expected = np.empty((3, count))  # Σ μ, Σ μ s and Σ μ s²
        for period, (slope, scores) in enumerate(zip(slopes, self.scores, strict=True)):
            values, own = self.weights * np.exp(slope * scores), self.periods == period
            for power in range(3):
                expected[power, own], values = (
                    (hazards * self._at_risk(values))[own],
                    values * scores,
                )
        interval, weights = self.interval[self.events], self.weights[self.events]
        scores = self.scores[self.periods[interval], self.events]
        mu = np.minimum(hazards[interval] * np.exp(slopes[self.periods[interval]] * scores), 500)
        pull = mu / np.expm1(mu)

        def totals(values: Array, powers: int) -> Array:
            each = (weights * values * scores**power for power in range(powers))
            return np.array([np.bincount(interval, own, count) for own in each])

        first, second = expected[:2] - totals(pull, 2), expected + totals(pull * (mu + pull - 1), 3)
        within = np.eye(len(slopes))[self.periods]  # [intervals, periods]
        mixed = second[1][:, None] * within
        hessian = np.block([[np.diag(second[0]), mixed], [mixed.T, np.diag(second[2] @ within)]])
        value = expected[0].sum() - weights @ np.log(-np.expm1(-mu))
        return value, np.append(first[0], first[1] @ within), hessian
