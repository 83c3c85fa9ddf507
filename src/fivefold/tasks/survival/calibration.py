"""Fits a hazard link to out-of-fold outputs, by maximum likelihood."""

from dataclasses import replace

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.survival import BaselineSurvival, HazardLink, SurvivalRecalibration
from fivefold.targets import Targets
from fivefold.tasks.survival.links import (
    baseline_hazards_between_knots,
    baseline_steps_observed,
    make_hazard_link,
)

# The precisions (1 / variance) of the calibration's Gaussian priors.
_SMOOTH_HAZARDS_PRIOR = 10.0  # neighbouring intervals' hazards change alike
_UNIT_SLOPE_PRIOR = 1.0  # each slope is 1
_EQUAL_SLOPES_PRIOR = 20.0  # neighbouring periods' slopes are equal

_MAX_SLOPE = 4.0
_MAX_NEWTON_STEPS = 25
_TOLERANCE = 3e-3


def fit_link_hazards_and_slopes(
    baseline: BaselineSurvival, link: HazardLink, outputs: Array, targets: Targets, later: bool
) -> HazardLink:
    """The link with the hazards and slopes that maximise these rows' penalised likelihood, found by
    Newton's method. No slope may be negative, because on pure noise out-of-fold outputs are
    negatively correlated with the truth.

    These rows may be only a tenth of the baseline's rows, and so have more or fewer events by
    chance. That surplus is removed from the hazards, unless these are `later` rows, which may
    really differ.
    """
    likelihood = _NegativeLogLikelihood(baseline, link.log_hazard_ratios(outputs), targets)
    start = baseline_hazards_between_knots(baseline)
    count, periods = len(start), len(link.slopes)
    prior = np.zeros((count + periods,) * 2)
    prior[:count, :count] = _SMOOTH_HAZARDS_PRIOR * _difference_penalty_matrix(
        count
    ) + 1e-3 * np.eye(count)
    prior[count:, count:] = _EQUAL_SLOPES_PRIOR * _difference_penalty_matrix(
        periods
    ) + _UNIT_SLOPE_PRIOR * np.eye(periods)
    centre = np.append(np.log(start), np.ones(periods))
    point, is_slope = np.append(np.log(link.hazards), link.slopes), np.arange(len(prior)) >= count

    def objective(point: Array) -> tuple[float, Array, Array]:
        value, gradient, hessian = likelihood(point[:count], point[count:])
        pull = prior @ (point - centre)
        return value + float((point - centre) @ pull) / 2, gradient + pull, hessian + prior

    value, gradient, hessian = objective(point)
    length = 1.0
    for _ in range(_MAX_NEWTON_STEPS):
        free = ~(is_slope & np.where(gradient > 0, point <= 0, point >= _MAX_SLOPE))
        step = np.zeros(len(point))
        step[free] = -np.linalg.lstsq(hessian[np.ix_(free, free)], gradient[free])[0]
        tried = point + length * step / max(1, np.abs(step).max() / 2)
        tried[count:] = tried[count:].clip(0, _MAX_SLOPE)
        if np.abs(tried - point).max() < _TOLERANCE:
            point = tried
            break
        if (found := objective(tried))[0] < value:
            point, (value, gradient, hessian), length = tried, found, 1.0
        else:
            length /= 3
    if not later:
        shortfall = likelihood(np.log(start), np.zeros(periods))[1][:count]
        point[:count] += np.linalg.lstsq(hessian[:count, :count], shortfall)[0].clip(-1, 1)
    return replace(link, hazards=np.exp(point[:count]), slopes=point[count:])


def fit_blend_recalibration(
    baseline: BaselineSurvival, curves: Array, targets: Targets, later: bool
) -> SurvivalRecalibration:
    """Fits the final step that recalibrates a blend's survival curves."""
    link = make_hazard_link(baseline, logged=True, timed=True)
    step = SurvivalRecalibration(link, np.bincount(link.periods, link.hazards))
    return replace(
        step,
        link=fit_link_hazards_and_slopes(
            baseline, link, step.hazard_ratios(curves), targets, later
        ),
    )


def _difference_penalty_matrix(count: int) -> Array:
    """The matrix of the quadratic form Σ (xₖ₊₁ − xₖ)²."""
    steps = np.diff(np.eye(count), axis=0)
    return steps.T @ steps


class _NegativeLogLikelihood:
    """The negative log-likelihood of discrete-time hazards, which is exact however many times are
    tied.

    A row adds its hazard μ for each interval that it survived, and −log(1 − exp(−μ)) for the
    interval of its event.
    """

    def __init__(self, baseline: BaselineSurvival, scores: Array, targets: Targets) -> None:
        self.period_of_interval, self.weights = baseline.periods, targets.weights
        self.last_interval, share = baseline.interval_and_drop_share(
            baseline_steps_observed(baseline, targets.y)
        )
        self.last_interval_share = share * (targets.y < 0)
        self.event_row_indices = np.flatnonzero(targets.y >= 0)
        self.scores_by_period = np.broadcast_to(
            scores.T, (self.period_of_interval[-1] + 1, len(scores))
        )

    def _sum_over_rows_at_risk(self, values: Array) -> Array:
        """The sum of `values`, for each interval, over the rows that survived the interval. A row
        that was censored within the interval counts in part."""
        leaving, partly = (
            np.bincount(self.last_interval, own, len(self.period_of_interval))
            for own in (values, values * self.last_interval_share)
        )
        return np.append(np.cumsum(leaving[:0:-1])[::-1], 0) + partly

    def __call__(self, logs: Array, slopes: Array) -> tuple[float, Array, Array]:
        """The value, gradient and Hessian, with respect to the log hazards and then the slopes."""
        count, hazards = len(logs), np.exp(logs)
        expected = np.empty((3, count))  # Σ μ, Σ μ s and Σ μ s²
        for period, (slope, scores) in enumerate(zip(slopes, self.scores_by_period, strict=True)):
            values, own = self.weights * np.exp(slope * scores), self.period_of_interval == period
            for power in range(3):
                expected[power, own] = (hazards * self._sum_over_rows_at_risk(values))[own]
                values = values * scores
        interval = self.last_interval[self.event_row_indices]
        weights = self.weights[self.event_row_indices]
        scores = self.scores_by_period[self.period_of_interval[interval], self.event_row_indices]
        mu = np.minimum(
            hazards[interval] * np.exp(slopes[self.period_of_interval[interval]] * scores), 500
        )
        pull = mu / np.expm1(mu)

        def totals(values: Array, powers: int) -> Array:
            each = (weights * values * scores**power for power in range(powers))
            return np.array([np.bincount(interval, own, count) for own in each])

        first, second = expected[:2] - totals(pull, 2), expected + totals(pull * (mu + pull - 1), 3)
        within = np.eye(len(slopes))[self.period_of_interval]  # [intervals, periods]
        mixed = second[1][:, None] * within
        hessian = np.block([[np.diag(second[0]), mixed], [mixed.T, np.diag(second[2] @ within)]])
        value = expected[0].sum() - weights @ np.log(-np.expm1(-mu))
        return value, np.append(first[0], first[1] @ within), hessian
