"""Infers the step between the rows of a series, and its seasons, from the rows' times.

A time is a float: seconds since 1970, or the number that the user gave.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from fivefold.arrays import Array

HOUR, DAY, WEEK = 3600, 86_400, 7 * 86_400
_YEAR = 365.25 * DAY
_MONTH = 365.25 * DAY / 12
_A_DAY = np.timedelta64(1, "D")
_SHORTEST_MONTH = 28 * DAY - HOUR  # a February whose clocks go forward
# Months differ in length, and a weekday may stand in for a date that falls on a weekend.
_MONTH_SLACK = 5 * DAY
_HALF_MONTH = 13 * DAY, 17 * DAY
_MOST_SEASON = 10_080  # a week of minutes
# An hour or a weekday that never occurs counts as closed only if the times span this long, and
# enough of the open times have a row. Otherwise the unseen times may just be absent.
_OPEN_DAYS_SPAN = 3 * DAY
_OPEN_WEEKS_SPAN = 12 * DAY
_LEAST_FILLED = 0.75
# Rounded times such as 1990.08, 1990.17 may be off by this share of a step, and a year of their
# mean step may then be off by this share of a year.
_ROUNDED = 0.2
_NEARLY = 0.01
_DECIMALS = 5  # as many as a float of this century holds
_UNITS = (WEEK, "week"), (DAY, "day"), (HOUR, "hour"), (60, "minute"), (1, "second")

Anchor: TypeAlias = Literal["same day", "last day", "first weekday", "last weekday"]
_ANCHORS: tuple[Anchor, ...] = "last day", "same day", "first weekday", "last weekday"


def _counted(count: float, unit: str) -> str:
    return f"{count:g} {unit}" + "s" * (count != 1)


def _seasons(*lengths: float) -> tuple[int, ...]:
    return tuple(sorted({round(length) for length in lengths if 1.5 < length <= _MOST_SEASON}))


@dataclass(frozen=True)
class Even:
    """A step of constant size. A time that is slightly off, as after a holiday, is rounded."""

    size: float
    dated: bool

    def between(self, earlier: Array, later: Array) -> Array:
        return np.rint((later - earlier) / self.size).astype(np.int64)

    def after(self, times: Array, steps: Array) -> Array:
        return times + steps * self.size

    @property
    def seasons(self) -> tuple[int, ...]:
        if not self.dated:  # 1990.25 and 1990.083 are quarters and months
            return tuple(n for n in (4, 12) if abs(n * self.size - 1) < _NEARLY)
        cycles = (DAY, WEEK) if self.size < DAY else (WEEK, _YEAR)
        whole = [cycle for cycle in cycles if cycle == _YEAR or cycle % self.size == 0]
        return _seasons(*(cycle / self.size for cycle in whole))

    def __str__(self) -> str:
        units = (_counted(self.size / size, name) for size, name in _UNITS if not self.size % size)
        return next(units, _counted(self.size, "second")) if self.dated else f"{self.size:g}"


@dataclass(frozen=True, eq=False)
class Opening:
    """A step that skips the same times in every week, such as nights and weekends."""

    slots: Array  # the open times, as seconds into a week
    days: int  # how many days of the week are open

    def _ticks(self, times: Array) -> Array:
        weeks, within = np.divmod(times, WEEK)
        return (weeks * len(self.slots) + np.searchsorted(self.slots, within)).astype(np.int64)

    def between(self, earlier: Array, later: Array) -> Array:
        return self._ticks(later) - self._ticks(earlier)

    def after(self, times: Array, steps: Array) -> Array:
        weeks, slot = np.divmod(self._ticks(times) + steps, len(self.slots))
        return weeks * WEEK + self.slots[slot]

    @property
    def seasons(self) -> tuple[int, ...]:
        week = len(self.slots)
        return _seasons(week, week / self.days if week > self.days else week * _YEAR / WEEK)

    def __str__(self) -> str:
        daily = len(self.slots) // self.days
        each = "1 day" if daily == 1 else f"{daily} times a day"
        return each if self.days == 7 else f"{each}, on {self.days} days of the week"


def _days(times: Array) -> Array:
    return (times // DAY).astype(np.int64).astype("datetime64[D]")


def _day_of_month(times: Array) -> Array:
    """Returns each time's day of the month, counted from 0."""
    return (_days(times) - _days(times).astype("datetime64[M]")).astype(np.int64)


@dataclass(frozen=True)
class Monthly:
    """A step of whole months. `anchor` says on which day of its month a time falls."""

    months: int
    anchor: Anchor
    latest: int  # the day of the month, from 0, that a shorter month's last day may stand for

    def between(self, earlier: Array, later: Array) -> Array:
        first, last = (_days(times).astype("datetime64[M]") for times in (earlier, later))
        return np.rint((last - first).astype(np.int64) / self.months).astype(np.int64)

    def after(self, times: Array, steps: Array) -> Array:
        days = _days(times)
        month = days.astype("datetime64[M]")
        later = month + np.asarray(steps * self.months).astype("timedelta64[M]")
        first = later.astype("datetime64[D]")
        last = (later + np.timedelta64(1, "M")).astype("datetime64[D]") - _A_DAY
        if self.anchor == "first weekday":
            day = np.busday_offset(first, 0, "forward")
        elif self.anchor == "last weekday":
            day = np.busday_offset(last, 0, "backward")
        elif self.anchor == "last day":
            day = last
        else:
            ends = (days + _A_DAY).astype("datetime64[M]") > month
            into = np.maximum(_day_of_month(times), ends * self.latest)
            day = np.minimum(first + into * _A_DAY, last)
        return day.astype(np.int64) * DAY + times % DAY

    @property
    def seasons(self) -> tuple[int, ...]:
        return () if 12 % self.months else _seasons(12 / self.months)

    def __str__(self) -> str:
        years, months = divmod(self.months, 12)
        return _counted(self.months, "month") if months else _counted(years, "year")


@dataclass(frozen=True)
class TwiceMonthly:
    """A step between two fixed days of each month, counted from 0.

    In a month that is too short for the second day, the month's last day is used.
    """

    first: int
    second: int

    def _ticks(self, times: Array) -> Array:
        months = _days(times).astype("datetime64[M]").astype(np.int64)
        return 2 * months + (_day_of_month(times) > self.first)

    def between(self, earlier: Array, later: Array) -> Array:
        return self._ticks(later) - self._ticks(earlier)

    def after(self, times: Array, steps: Array) -> Array:
        months, half = np.divmod(self._ticks(times) + steps, 2)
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


Step: TypeAlias = Even | Opening | Monthly | TwiceMonthly


def usual_length(step: Step) -> float:
    """Returns the usual length of one step, ignoring closed times: a day for business days."""
    times = step.after(np.zeros(1), np.arange(1, 26))
    return float(np.diff(times).min() if isinstance(step, Opening) else np.diff(times).mean())


def _usual(gaps: Array) -> float:
    """Returns the commonest interval, or a rarer one that divides the other common intervals.

    The rarer interval is the true step when many times are absent.
    """
    sizes, counts = np.unique(gaps, return_counts=True)
    commonest = sizes[counts.argmax()]
    often = sizes[counts >= counts.max() / 4]
    multiples = np.allclose(often / often[0], np.rint(often / often[0]))
    return float(often[0] if multiples else commonest)


def _monthly(earlier: Array, later: Array) -> Monthly:
    """Returns the monthly step whose anchor most often leads from one time to the next."""
    months = round(_usual(np.rint((later - earlier) / _MONTH)))

    def hits(step: Monthly) -> int:
        return int(np.sum(step.after(earlier, step.between(earlier, later)) == later))

    latest = int(_day_of_month(later).max())
    return max((Monthly(months, anchor, latest) for anchor in _ANCHORS), key=hits)


def _twice_monthly(times: Array) -> TwiceMonthly | None:
    """Returns the step if all times fall on two days of the month, and are not just fortnightly."""
    days = _day_of_month(times)
    step = TwiceMonthly(int(days.min()), int(days.max()))
    on_its_days = np.all(step.after(times, np.zeros(len(times), np.int64)) == times)
    return (
        step if on_its_days and step.first < step.second and np.any(np.diff(times) % WEEK) else None
    )


def _opening(times: Array, size: float) -> Opening | None:
    """Returns a step over the observed hours and weekdays, if they leave part of the week out."""
    if DAY % size or np.any((times - times[0]) % size):
        return None
    span, clock = times[-1] - times[0] + DAY, np.unique(times % DAY)
    weekdays = np.unique(times % WEEK // DAY)
    if span < _OPEN_WEEKS_SPAN:
        weekdays = np.arange(7.0)
    slots = np.add.outer(weekdays * DAY, clock).ravel()
    if len(slots) == WEEK // size or (size < DAY and span < _OPEN_DAYS_SPAN):
        return None
    step = Opening(slots, len(weekdays))
    return step if len(times) >= _LEAST_FILLED * step.between(times[0], times[-1]) else None


def step_of(earlier: Array, later: Array, dated: bool) -> Step:
    """Infers the step from pairs of consecutive times within a series."""
    gaps = later - earlier
    if not dated:
        near = np.abs(gaps / _usual(gaps) - 1) < _ROUNDED
        return Even(float(gaps[near].mean()), False)
    size = _usual(gaps := gaps.round(_DECIMALS).clip(10.0**-_DECIMALS))
    in_months = np.abs(gaps - np.rint(gaps / _MONTH).clip(1) * _MONTH) <= _MONTH_SLACK
    if size >= _SHORTEST_MONTH and np.mean(in_months) > 0.5:
        months = _monthly(earlier, later)
        even = len(gaps) > 1 and not np.any(np.rint(gaps / DAY) % round(size / DAY))  # 30 days, say
        if not even or np.all(months.after(earlier, months.between(earlier, later)) == later):
            return months
    times = np.unique(np.append(earlier, later))
    if _HALF_MONTH[0] <= size <= _HALF_MONTH[1] and (halves := _twice_monthly(times)):
        return halves
    if np.median(gaps) >= (1 - _ROUNDED) * DAY:  # days, whatever the hour of each
        days = np.rint(gaps / DAY).clip(1)
        usual = _usual(days)
        # Days on which something was sold may be any number apart.
        scattered = np.mean(np.abs(days / usual - np.rint(days / usual).clip(1)) > _ROUNDED) > 0.25
        size = (np.gcd.reduce(days.astype(int)) if scattered else usual) * float(DAY)
        if usual * DAY < WEEK and np.any(days % usual):  # perhaps Monday, Wednesday and Friday
            return _opening(times, DAY) or Even(size, True)
    elif np.mean(gaps % size == 0) < 0.5:  # a logger's clock, which is never quite on time
        typical = float(np.median(gaps))
        unit = next((unit for unit, _ in _UNITS if unit * (1 - _ROUNDED) <= typical), typical)
        size = round(typical / unit) * unit
    return _opening(times, size) or Even(size, True)
