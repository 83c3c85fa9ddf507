"""Time-to-event predictions: from learners' hazards to survival curves, and from curves to answers.

A prediction is a *curve*: a row's survival probability at each of a few times, the *knots*.
Everything computed from a curve is linear in the curve, so a blend of curves is a mixture of
distributions.
"""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fivefold.arrays import Array, OutputKind
from fivefold.errors import InputError
from fivefold.runtime.heads import Head
from fivefold.storage import stored

_MAX_LOG_HAZARD_RATIO = 15.0
_MAX_CUMULATIVE_HAZARD = 600.0  # so that no survival probability rounds to 0, as they are divisors


@stored("Baseline", "times survival knots periods longest")
@dataclass(frozen=True, eq=False)
class BaselineSurvival:
    """The Kaplan-Meier curve of the training rows.

    Between two knots every predicted curve follows this curve's shape, which keeps the steps at
    tied times such as the ends of contracts.
    """

    times: Array  # the times at which the curve steps down
    survival: Array  # 1, and then the survival probability after each step
    knots: Array  # the number of steps up to each knot; the last knot is after every step
    # The period of the interval that ends at each knot. A learner may have one hazard per period.
    periods: Array
    longest: float  # the longest follow-up time of a training row

    @property
    def survival_at_knots(self) -> Array:
        return self.survival[self.knots]

    def count_steps_until(self, times: Array) -> Array:
        return np.searchsorted(self.times, times, "right")

    def interval_and_drop_share(self, steps: Array) -> tuple[Array, Array]:
        """Returns the interval between knots that each count of `steps` falls in, and the share of
        that interval's drop in survival that has happened by then."""
        interval, ends = np.searchsorted(self.knots, steps), np.append(1, self.survival_at_knots)
        return interval, (ends[interval] - self.survival[steps]) / -np.diff(ends)[interval]

    def survival_at_interval_ends(self, curves: Array, interval: Array) -> tuple[Array, Array]:
        """Returns each curve's value at the start and at the end of the given intervals. `interval`
        is [rows or 1, any]."""
        start = np.take_along_axis(curves, np.maximum(interval - 1, 0), axis=-1)
        return np.where(interval, start, 1), np.take_along_axis(curves, interval, axis=-1)

    def survival_at(self, curves: Array, times: Array) -> Array:
        """Returns the survival probabilities, [rows, times]. `times` may have a separate row for
        each curve."""
        interval, share = self.interval_and_drop_share(self.count_steps_until(np.atleast_2d(times)))
        start, end = self.survival_at_interval_ends(curves, interval)
        return np.maximum(start - share * (start - end), end)

    @cached_property
    def mean_event_time_by_interval(self) -> Array:
        """The mean event time in each interval, followed by the longest follow-up time, for rows
        that survive every interval."""
        falls = -np.diff(self.survival)
        interval = self.interval_and_drop_share(np.arange(len(self.times)) + 1)[0]
        means = np.bincount(interval, falls * self.times) / np.bincount(interval, falls)
        return np.append(means, self.longest)

    def expected_time(self, curves: Array) -> Array:
        """Returns the restricted mean survival time: the area under each curve, up to the longest
        follow-up time."""
        return self.mean_event_time_by_interval[0] + (
            curves * np.diff(self.mean_event_time_by_interval)
        ).sum(axis=-1)

    def conditional_time_distribution(self, curves: Array, elapsed: Array) -> tuple[Array, Array]:
        """Returns the distribution of each row's event time, given that the row survived for
        `elapsed`.

        The first array holds the mean event time in what remains of each interval, followed by the
        longest follow-up time. The second holds the probabilities of those times. Both are [rows,
        knots + 1].
        """
        steps, rows = self.count_steps_until(elapsed), np.arange(len(elapsed))
        interval = self.interval_and_drop_share(steps)[0]
        moments = np.cumsum(-np.diff(self.survival) * self.times)
        rest = moments[self.knots[interval] - 1] - np.append(0, moments)[steps]
        times = np.tile(self.mean_event_time_by_interval, (len(rows), 1))
        left = self.survival[steps] - self.survival_at_knots[interval]
        times[rows, interval] = rest / np.where(left, left, 1)
        now = self.survival_at(curves, elapsed[:, None]).clip(np.finfo(float).tiny)
        return times, -np.diff(np.minimum(curves, now), prepend=now, append=0) / now

    def conditional_expected_time(self, curves: Array, elapsed: Array) -> Array:
        """Returns the restricted mean survival time of rows that have survived for `elapsed`. The
        result is never less than `elapsed`."""
        times, probabilities = self.conditional_time_distribution(curves, elapsed)
        return np.maximum((probabilities * times).sum(axis=1), elapsed)


@stored("HazardLink", "logged timed periods hazards slopes")
@dataclass(frozen=True, eq=False)
class HazardLink:
    """Turns a learner's outputs into survival curves by proportional hazards.

    A row's hazard in an interval is the interval's base hazard × exp(the period's slope × the row's
    score).
    """

    logged: bool  # whether the score is the log of the learner's output, or the output itself
    timed: bool  # whether the learner has a separate output for each period
    periods: Array  # [intervals]: the period that each interval belongs to
    hazards: Array  # [intervals]: the base hazard, summed over each interval
    slopes: Array  # [periods]

    @property
    def learner_output_kind(self) -> OutputKind:
        return "predictions"

    @property
    def form(self) -> tuple[bool, bool]:
        return self.logged, self.timed

    def log_hazard_ratios(self, outputs: Array) -> Array:
        """Returns the clipped scores (uncalibrated log hazard ratios), [rows, periods or 1]."""
        scores = outputs.astype(float).reshape(len(outputs), -1)
        scores = np.log(np.maximum(scores, np.finfo(float).tiny)) if self.logged else scores
        return scores.clip(-_MAX_LOG_HAZARD_RATIO, _MAX_LOG_HAZARD_RATIO)

    def __call__(self, outputs: Array) -> Array:
        ratios = np.exp(self.slopes * self.log_hazard_ratios(outputs))
        totals = np.cumsum(ratios[:, self.periods] * self.hazards, axis=1)
        return np.exp(-np.minimum(totals, _MAX_CUMULATIVE_HAZARD, out=totals), out=totals)


@stored("Recalibrated", "link usual")
@dataclass(frozen=True, eq=False)
class SurvivalRecalibration:
    """Recalibrates a blend's survival curves, as the blend's last step.

    A mixture of curves is underconfident, so the mixture's hazard in each period goes through one
    more link.
    """

    link: HazardLink
    usual: Array  # [periods]: the baseline's cumulative hazard over each period

    def hazard_ratios(self, curves: Array) -> Array:
        """Returns each curve's hazard divided by the baseline's hazard, [rows, periods]."""
        ends = curves[:, np.flatnonzero(np.diff(self.link.periods, append=np.inf))]
        return (
            np.diff(-np.log(ends.clip(np.exp(-_MAX_CUMULATIVE_HAZARD), 1)), prepend=0) / self.usual
        )

    def __call__(self, curves: Array) -> Array:
        return self.link(self.hazard_ratios(curves))


@stored("SurvivalHead", "baseline times elapsed")
@dataclass(frozen=True, eq=False)
class SurvivalHead(Head):
    baseline: BaselineSurvival
    times: tuple[float, ...] = field()  # field() removes the inherited default
    elapsed: Array | None = None  # each row's time survived so far; `times` then count from there

    def empty_predictions(self) -> Array:
        return np.empty((0, len(self.baseline.knots)))

    def point_predictions(self, predictions: Array, threshold: float | None) -> Array:
        curves = super().point_predictions(predictions, threshold)
        if self.elapsed is None:
            return self.baseline.expected_time(curves)
        return self.baseline.conditional_expected_time(curves, self.elapsed)

    def values_to_explain(self, predictions: Array) -> Array:
        return self.baseline.expected_time(predictions)

    def row_ranking_scores(self, predictions: Array) -> Array:
        """Ranks first the rows with the shortest expected time. With `elapsed`, the rows least
        likely to survive to the first of `times` come first instead."""
        return -(
            self.values_to_explain(predictions)
            if self.elapsed is None
            else self.survival_probabilities(predictions)[:, 0]
        )

    def class_probabilities(self, predictions: Array) -> Array:
        raise InputError("This model predicts a time to an event. Use predict_survival.")

    def interval(self, rows: Any, predictions: Array, level: float) -> Array:
        raise InputError(
            "This model predicts a time to an event, and most prediction intervals would end after "
            "the longest observed time. For the chance of no event by a given time, use "
            "predict_survival or --times."
        )

    def with_survival_times(
        self, times: tuple[float, ...] | None, elapsed: Array | None
    ) -> "SurvivalHead":
        if times and max(times) > self.baseline.longest:
            raise InputError(
                f"No training row was observed for longer than {self.baseline.longest:.12g}, so "
                f"the chance at {max(times):.12g} is unknown. Give times in the target's own unit, "
                "up to that limit."
            )
        return replace(self, times=times or self.times, elapsed=elapsed)

    def survival_probabilities(self, predictions: Array) -> Array:
        """Returns the probability of no event by each of the head's `times`, [rows, times]."""
        baseline, times = self.baseline, np.array(self.times)
        if self.elapsed is None:
            return baseline.survival_at(predictions, times)
        now = self.elapsed[:, None]
        probabilities = baseline.survival_at(predictions, now + times) / baseline.survival_at(
            predictions, now
        )
        if not (known := now + times <= baseline.longest).all():
            warnings.warn(
                f"No training row was observed for longer than {baseline.longest:.12g}. Where the "
                "elapsed time and the time ahead add up to more, or the elapsed time is missing, "
                "the chance is unknown and is left empty (NaN).",
                stacklevel=3,
            )
        return np.where(known, probabilities, np.nan)

    def probability_columns(self, predictions: Array) -> dict[str, Array]:
        names = (f"survival_{time:.12g}" for time in self.times)
        return dict(zip(names, self.survival_probabilities(predictions).T, strict=True))
