"""A time to an event: from learners' hazards to survival curves, and from those to answers.

A prediction is a *curve*: a row's chance of no event yet at each of a few times, the *knots*. All
that follows from a curve is linear in it, so a blend of curves is a mixture of distributions.
"""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fivefold.arrays import Array, Output
from fivefold.errors import InputError
from fivefold.runtime.heads import Head
from fivefold.storage import stored

_FARTHEST_SCORE = 15.0  # a log hazard ratio
_MOST_HAZARD = 600.0  # so that no chance rounds to zero, and one can be divided by another


@stored("Baseline", "times survival knots periods longest")
@dataclass(frozen=True, eq=False)
class Baseline:
    """Kaplan and Meier's curve of the training rows. Between two knots, every curve has its shape,
    so tied times and the ends of contracts keep their steps."""

    times: Array  # of its steps
    survival: Array  # 1, and then after each step
    knots: Array  # how many steps each has passed; the last has passed all
    periods: Array  # of the interval that ends at each knot. A learner may have a hazard for each
    longest: float  # that a training row was watched

    @property
    def curve(self) -> Array:
        return self.survival[self.knots]

    def steps(self, times: Array) -> Array:
        return np.searchsorted(self.times, times, "right")

    def place(self, steps: Array) -> tuple[Array, Array]:
        """After so many steps: the interval, and the share of its fall that is over."""
        interval, ends = np.searchsorted(self.knots, steps), np.append(1, self.curve)
        return interval, (ends[interval] - self.survival[steps]) / -np.diff(ends)[interval]

    def ends(self, curves: Array, interval: Array) -> tuple[Array, Array]:
        """Each curve at the start and the end of the intervals, which are [rows or 1, any]."""
        start = np.take_along_axis(curves, np.maximum(interval - 1, 0), axis=-1)
        return np.where(interval, start, 1), np.take_along_axis(curves, interval, axis=-1)

    def at(self, curves: Array, times: Array) -> Array:
        """[rows, times]: the chance of no event yet. `times` may have a row for each curve."""
        interval, share = self.place(self.steps(np.atleast_2d(times)))
        start, end = self.ends(curves, interval)
        return np.maximum(start - share * (start - end), end)

    @cached_property
    def mean_times(self) -> Array:
        """Of the events in each interval; and last, for the rows that outlast all, the longest."""
        falls, interval = -np.diff(self.survival), self.place(np.arange(len(self.times)) + 1)[0]
        means = np.bincount(interval, falls * self.times) / np.bincount(interval, falls)
        return np.append(means, self.longest)

    def expected(self, curves: Array) -> Array:
        """The mean time, up to the longest: the area under each curve."""
        return self.mean_times[0] + (curves * np.diff(self.mean_times)).sum(axis=-1)

    def futures(self, curves: Array, elapsed: Array) -> tuple[Array, Array]:
        """For rows that have lasted so long: the mean time in what is left of each interval, and
        then the longest; with each curve's chances of those. Both are [rows, knots + 1]."""
        steps, rows = self.steps(elapsed), np.arange(len(elapsed))
        own, moments = self.place(steps)[0], np.cumsum(-np.diff(self.survival) * self.times)
        rest = moments[self.knots[own] - 1] - np.append(0, moments)[steps]
        times, left = (
            np.tile(self.mean_times, (len(rows), 1)),
            self.survival[steps] - self.curve[own],
        )
        times[rows, own] = rest / np.where(left, left, 1)
        now = self.at(curves, elapsed[:, None]).clip(np.finfo(float).tiny)
        return times, -np.diff(np.minimum(curves, now), prepend=now, append=0) / now

    def expected_after(self, curves: Array, elapsed: Array) -> Array:
        """`expected`, for rows that have lasted so long; and never less than that."""
        times, chances = self.futures(curves, elapsed)
        return np.maximum((chances * times).sum(axis=1), elapsed)


@stored("HazardLink", "logged timed periods hazards slopes")
@dataclass(frozen=True, eq=False)
class HazardLink:
    """A row's hazard in an interval is the interval's own × exp(its period's slope × score).

    The score is the log of a learner's output if it is `logged`, and otherwise the output. A
    learner that is `timed` has one for each period.
    """

    logged: bool
    timed: bool
    periods: Array  # [intervals]
    hazards: Array  # [intervals]: each summed over its interval
    slopes: Array  # [periods]

    @property
    def output(self) -> Output:
        return "predictions"

    @property
    def form(self) -> tuple[bool, bool]:
        return self.logged, self.timed

    def scores(self, outputs: Array) -> Array:
        """[rows, periods or 1]."""
        scores = outputs.astype(float).reshape(len(outputs), -1)
        scores = np.log(np.maximum(scores, np.finfo(float).tiny)) if self.logged else scores
        return scores.clip(-_FARTHEST_SCORE, _FARTHEST_SCORE)

    def __call__(self, outputs: Array) -> Array:
        ratios = np.exp(self.slopes * self.scores(outputs))
        totals = np.cumsum(ratios[:, self.periods] * self.hazards, axis=1)
        return np.exp(-np.minimum(totals, _MOST_HAZARD, out=totals), out=totals)


@stored("Recalibrated", "link usual")
@dataclass(frozen=True, eq=False)
class Recalibrated:
    """A blend's last step. A mixture of curves is less sure than it could be, so its hazard in each
    period goes through a link of its own."""

    link: HazardLink
    usual: Array  # [periods]: the baseline's hazard over each

    def ratios(self, curves: Array) -> Array:
        """[rows, periods]: of their hazards to the baseline's."""
        ends = curves[:, np.flatnonzero(np.diff(self.link.periods, append=np.inf))]
        return np.diff(-np.log(ends.clip(np.exp(-_MOST_HAZARD), 1)), prepend=0) / self.usual

    def __call__(self, curves: Array) -> Array:
        return self.link(self.ratios(curves))


@stored("SurvivalHead", "baseline times elapsed")
@dataclass(frozen=True, eq=False)
class SurvivalHead(Head):
    baseline: Baseline
    times: tuple[float, ...] = field()  # with no default
    elapsed: Array | None = None  # of each row, if the times are from now on

    def nothing(self) -> Array:
        return np.empty((0, len(self.baseline.knots)))

    def decide(self, predictions: Array, threshold: float | None) -> Array:
        curves = super().decide(predictions, threshold)
        if self.elapsed is None:
            return self.baseline.expected(curves)
        return self.baseline.expected_after(curves, self.elapsed)

    def explained(self, predictions: Array) -> Array:
        return self.baseline.expected(predictions)

    def merit(self, predictions: Array) -> Array:
        """The soonest come first; from now on, the least likely to last to the first time."""
        return -(
            self.explained(predictions)
            if self.elapsed is None
            else self.survival(predictions)[:, 0]
        )

    def probabilities(self, predictions: Array) -> Array:
        raise InputError("This model predicts a time to an event. Use predict_survival.")

    def interval(self, rows: Any, predictions: Array, level: float) -> Array:
        raise InputError(
            "This model predicts a time to an event, and most such ranges would end after the "
            "longest time that was watched. For the chances, use predict_survival or --times."
        )

    def at(self, times: tuple[float, ...] | None, elapsed: Array | None) -> "SurvivalHead":
        if times and max(times) > self.baseline.longest:
            raise InputError(
                f"No training row was watched for longer than {self.baseline.longest:.12g}, so the "
                f"chance at {max(times):.12g} is unknown. Give times in the target's own unit, up "
                "to that."
            )
        return replace(self, times=times or self.times, elapsed=elapsed)

    def survival(self, predictions: Array) -> Array:
        """[rows, times]."""
        baseline, times = self.baseline, np.array(self.times)
        if self.elapsed is None:
            return baseline.at(predictions, times)
        now = self.elapsed[:, None]
        chances = baseline.at(predictions, now + times) / baseline.at(predictions, now)
        if not (known := now + times <= baseline.longest).all():
            warnings.warn(
                f"No training row was watched for longer than {baseline.longest:.12g}. Where the "
                "elapsed time and the time ahead add up to more, or the elapsed time is missing, "
                "the chance is unknown and is left empty (NaN).",
                stacklevel=3,
            )
        return np.where(known, chances, np.nan)

    def columns(self, predictions: Array) -> dict[str, Array]:
        names = (f"survival_{time:.12g}" for time in self.times)
        return dict(zip(names, self.survival(predictions).T, strict=True))
