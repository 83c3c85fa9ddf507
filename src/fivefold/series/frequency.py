"""Infers the step between the rows of a series, and its seasons, from the rows' times.

A time is a float: seconds since 1970, or the number that the user gave.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from fivefold.arrays import Array

HOUR, DAY, WEEK = 3600, 86_400, 7 * 86_400
_YEAR_SECONDS = 365.25 * DAY
_MEAN_MONTH_SECONDS = 365.25 * DAY / 12
_ONE_DAY = np.timedelta64(1, "D")
_SHORTEST_MONTH_SECONDS = 28 * DAY - HOUR  # a February whose clocks go forward
# Months differ in length, and a weekday may stand in for a date that falls on a weekend.
_MONTH_TOLERANCE_SECONDS = 5 * DAY
_HALF_MONTH_SECONDS_RANGE = 13 * DAY, 17 * DAY
_MAX_SEASON_STEPS = 10_080  # a week of minutes
# An hour or a weekday that never occurs counts as closed only if the times span this long, and
# enough of the open times have a row. Otherwise the unseen times may just be absent.
_MIN_SPAN_FOR_CLOSED_HOURS = 3 * DAY
_MIN_SPAN_FOR_CLOSED_DAYS = 12 * DAY
_MIN_OPEN_SHARE_WITH_ROWS = 0.75
# Rounded times such as 1990.08, 1990.17 may be off by this share of a step, and a year of their
# mean step may then be off by this share of a year.
_STEP_ROUNDING_TOLERANCE = 0.2
_YEAR_LENGTH_TOLERANCE = 0.01
_SECONDS_DECIMAL_PLACES = 5  # as many as a float of this century holds
_TIME_UNITS = (WEEK, "week"), (DAY, "day"), (HOUR, "hour"), (60, "minute"), (1, "second")

MonthAnchor: TypeAlias = Literal["same day", "last day", "first weekday", "last weekday"]
_MONTH_ANCHORS: tuple[MonthAnchor, ...] = "last day", "same day", "first weekday", "last weekday"


def _format_count_with_unit(count: float, unit: str) -> str:
    return f"{count:g} {unit}" + "s" * (count != 1)


def _usable_season_lengths(*lengths: float) -> tuple[int, ...]:
    return tuple(sorted({round(length) for length in lengths if 1.5 < length <= _MAX_SEASON_STEPS}))


@dataclass(frozen=True)
class FixedStep:
    """A step of constant size. A time that is slightly off, as after a holiday, is rounded."""

    size: float
    dated: bool

    def steps_between(self, earlier: Array, later: Array) -> Array:
        return np.rint((later - earlier) / self.size).astype(np.int64)

    def add_steps(self, times: Array, steps: Array) -> Array:
        return times + steps * self.size

    @property
    def seasons(self) -> tuple[int, ...]:
        if not self.dated:  # 1990.25 and 1990.083 are quarters and months
            return tuple(n for n in (4, 12) if abs(n * self.size - 1) < _YEAR_LENGTH_TOLERANCE)
        cycles = (DAY, WEEK) if self.size < DAY else (WEEK, _YEAR_SECONDS)
        whole = [cycle for cycle in cycles if cycle == _YEAR_SECONDS or cycle % self.size == 0]
        return _usable_season_lengths(*(cycle / self.size for cycle in whole))

    def __str__(self) -> str:
        units = (
            _format_count_with_unit(self.size / size, name)
            for size, name in _TIME_UNITS
            if not self.size % size
        )
        return (
            next(units, _format_count_with_unit(self.size, "second"))
            if self.dated
            else f"{self.size:g}"
        )


@dataclass(frozen=True, eq=False)
class OpeningHoursStep:
    """A step that skips the same times in every week, such as nights and weekends."""

    slots: Array  # the open times, as seconds into a week
    days: int  # how many days of the week are open

    def _steps_since_epoch(self, times: Array) -> Array:
        weeks, within = np.divmod(times, WEEK)
        return (weeks * len(self.slots) + np.searchsorted(self.slots, within)).astype(np.int64)

    def steps_between(self, earlier: Array, later: Array) -> Array:
        return self._steps_since_epoch(later) - self._steps_since_epoch(earlier)

    def add_steps(self, times: Array, steps: Array) -> Array:
        weeks, slot = np.divmod(self._steps_since_epoch(times) + steps, len(self.slots))
        return weeks * WEEK + self.slots[slot]

    @property
    def seasons(self) -> tuple[int, ...]:
        week = len(self.slots)
        return _usable_season_lengths(
            week, week / self.days if week > self.days else week * _YEAR_SECONDS / WEEK
        )

    def __str__(self) -> str:
        daily = len(self.slots) // self.days
        each = "1 day" if daily == 1 else f"{daily} times a day"
        return each if self.days == 7 else f"{each}, on {self.days} days of the week"


def _to_dates(times: Array) -> Array:
    return (times // DAY).astype(np.int64).astype("datetime64[D]")


def _day_of_month(times: Array) -> Array:
    """Returns each time's day of the month, counted from 0."""
    return (_to_dates(times) - _to_dates(times).astype("datetime64[M]")).astype(np.int64)


@dataclass(frozen=True)
class MonthlyStep:
    """A step of whole months. `anchor` says on which day of its month a time falls."""

    months: int
    anchor: MonthAnchor
    latest: int  # the day of the month, from 0, that a shorter month's last day may stand for

    def steps_between(self, earlier: Array, later: Array) -> Array:
        first, last = (_to_dates(times).astype("datetime64[M]") for times in (earlier, later))
        return np.rint((last - first).astype(np.int64) / self.months).astype(np.int64)

    def add_steps(self, times: Array, steps: Array) -> Array:
        days = _to_dates(times)
        month = days.astype("datetime64[M]")
        later = month + np.asarray(steps * self.months).astype("timedelta64[M]")
        first = later.astype("datetime64[D]")
        last = (later + np.timedelta64(1, "M")).astype("datetime64[D]") - _ONE_DAY
        if self.anchor == "first weekday":
            day = np.busday_offset(first, 0, "forward")
        elif self.anchor == "last weekday":
            day = np.busday_offset(last, 0, "backward")
        elif self.anchor == "last day":
            day = last
        else:
            ends = (days + _ONE_DAY).astype("datetime64[M]") > month
            into = np.maximum(_day_of_month(times), ends * self.latest)
            day = np.minimum(first + into * _ONE_DAY, last)
        return day.astype(np.int64) * DAY + times % DAY

    @property
    def seasons(self) -> tuple[int, ...]:
        return () if 12 % self.months else _usable_season_lengths(12 / self.months)

    def __str__(self) -> str:
        years, months = divmod(self.months, 12)
        return (
            _format_count_with_unit(self.months, "month")
            if months
            else _format_count_with_unit(years, "year")
        )


@dataclass(frozen=True)
class TwiceMonthlyStep:
    """A step between two fixed days of each month, counted from 0.

    In a month that is too short for the second day, the month's last day is used.
    """

    first: int
    second: int

    def _steps_since_epoch(self, times: Array) -> Array:
        months = _to_dates(times).astype("datetime64[M]").astype(np.int64)
        return 2 * months + (_day_of_month(times) > self.first)

    def steps_between(self, earlier: Array, later: Array) -> Array:
        return self._steps_since_epoch(later) - self._steps_since_epoch(earlier)

    def add_steps(self, times: Array, steps: Array) -> Array:
        months, half = np.divmod(self._steps_since_epoch(times) + steps, 2)
        start, end = (
            (months + later).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
            for later in (0, 1)
        )
        day = np.minimum(start + np.where(half, self.second, self.first), end - 1)
        return day * DAY + times % DAY

    @property
    def seasons(self) -> tuple[int, ...]:
        return 2, 24

    def __str__(self) -> str:
        return "half a month"


Step: TypeAlias = FixedStep | OpeningHoursStep | MonthlyStep | TwiceMonthlyStep


def typical_step_seconds(step: Step) -> float:
    """Returns the usual length of one step, ignoring closed times: a day for business days."""
    times = step.add_steps(np.zeros(1), np.arange(1, 26))
    return float(
        np.diff(times).min() if isinstance(step, OpeningHoursStep) else np.diff(times).mean()
    )


def _typical_interval(intervals: Array) -> float:
    """Returns the commonest interval, or a rarer one that divides the other common intervals.

    The rarer interval is the true step when many times are absent.
    """
    sizes, counts = np.unique(intervals, return_counts=True)
    commonest = sizes[counts.argmax()]
    often = sizes[counts >= counts.max() / 4]
    multiples = np.allclose(often / often[0], np.rint(often / often[0]))
    return float(often[0] if multiples else commonest)


def _infer_monthly_step(earlier: Array, later: Array) -> MonthlyStep:
    """Returns the monthly step whose anchor most often leads from one time to the next."""
    months = round(_typical_interval(np.rint((later - earlier) / _MEAN_MONTH_SECONDS)))

    def hits(step: MonthlyStep) -> int:
        return int(np.sum(step.add_steps(earlier, step.steps_between(earlier, later)) == later))

    latest = int(_day_of_month(later).max())
    return max((MonthlyStep(months, anchor, latest) for anchor in _MONTH_ANCHORS), key=hits)


def _infer_twice_monthly_step(times: Array) -> TwiceMonthlyStep | None:
    """Returns the step if all times fall on two days of the month, and are not just fortnightly."""
    days = _day_of_month(times)
    step = TwiceMonthlyStep(int(days.min()), int(days.max()))
    on_its_days = np.all(step.add_steps(times, np.zeros(len(times), np.int64)) == times)
    return (
        step if on_its_days and step.first < step.second and np.any(np.diff(times) % WEEK) else None
    )


def _infer_opening_hours(times: Array, size: float) -> OpeningHoursStep | None:
    """Returns a step over the observed hours and weekdays, if they leave part of the week out."""
    if DAY % size or np.any((times - times[0]) % size):
        return None
    span, clock = times[-1] - times[0] + DAY, np.unique(times % DAY)
    weekdays = np.unique(times % WEEK // DAY)
    if span < _MIN_SPAN_FOR_CLOSED_DAYS:
        weekdays = np.arange(7.0)
    slots = np.add.outer(weekdays * DAY, clock).ravel()
    if len(slots) == WEEK // size or (size < DAY and span < _MIN_SPAN_FOR_CLOSED_HOURS):
        return None
    step = OpeningHoursStep(slots, len(weekdays))
    return (
        step
        if len(times) >= _MIN_OPEN_SHARE_WITH_ROWS * step.steps_between(times[0], times[-1])
        else None
    )


def infer_step(earlier: Array, later: Array, dated: bool) -> Step:
    """Infers the step from pairs of consecutive times within a series."""
    intervals = later - earlier
    if not dated:
        near = np.abs(intervals / _typical_interval(intervals) - 1) < _STEP_ROUNDING_TOLERANCE
        return FixedStep(float(intervals[near].mean()), False)
    size = _typical_interval(
        intervals := intervals.round(_SECONDS_DECIMAL_PLACES).clip(10.0**-_SECONDS_DECIMAL_PLACES)
    )
    in_months = (
        np.abs(intervals - np.rint(intervals / _MEAN_MONTH_SECONDS).clip(1) * _MEAN_MONTH_SECONDS)
        <= _MONTH_TOLERANCE_SECONDS
    )
    if size >= _SHORTEST_MONTH_SECONDS and np.mean(in_months) > 0.5:
        months = _infer_monthly_step(earlier, later)
        # Whether the step is a fixed number of days, such as 30.
        even = len(intervals) > 1 and not np.any(np.rint(intervals / DAY) % round(size / DAY))
        if not even or np.all(
            months.add_steps(earlier, months.steps_between(earlier, later)) == later
        ):
            return months
    times = np.unique(np.append(earlier, later))
    if _HALF_MONTH_SECONDS_RANGE[0] <= size <= _HALF_MONTH_SECONDS_RANGE[1] and (
        halves := _infer_twice_monthly_step(times)
    ):
        return halves
    if np.median(intervals) >= (1 - _STEP_ROUNDING_TOLERANCE) * DAY:
        # The step is in days, whatever the hour of each.
        days = np.rint(intervals / DAY).clip(1)
        usual = _typical_interval(days)
        # Days on which something was sold may be any number apart.
        scattered = (
            np.mean(np.abs(days / usual - np.rint(days / usual).clip(1)) > _STEP_ROUNDING_TOLERANCE)
            > 0.25
        )
        size = (np.gcd.reduce(days.astype(int)) if scattered else usual) * float(DAY)
        if usual * DAY < WEEK and np.any(days % usual):  # perhaps Monday, Wednesday and Friday
            return _infer_opening_hours(times, DAY) or FixedStep(size, True)
    elif np.mean(intervals % size == 0) < 0.5:  # a logger's clock, which is never quite on time
        typical = float(np.median(intervals))
        unit = next(
            (unit for unit, _ in _TIME_UNITS if unit * (1 - _STEP_ROUNDING_TOLERANCE) <= typical),
            typical,
        )
        size = round(typical / unit) * unit
    return _infer_opening_hours(times, size) or FixedStep(size, True)
