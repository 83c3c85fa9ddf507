"""Classifies each day: as a holiday, the month's last working day, and so on.

A scheme is one way to classify days, such as by date in the year. Each of its classes, such as 25
December, is a kind of day.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.series.frequency import DAY, WEEK
from fivefold.tables import time_zones

_DAYS_AFFECTED_NEAR_HOLIDAY = 3  # on each side
_MAX_DAYS_TO_HOLIDAY = 30  # the features that count days to and from a holiday stop here
_MONTH_END_DAY_COUNT = 3
# Days of the month, from 0; pay comes on the last working day up to each.
_PAYDAY_OFFSETS_IN_MONTH = (14, 24)
_MONTH_START_WORKDAY_COUNT = 5
_CLOSURE_SCHEME_COUNT = 3  # the first schemes: which holiday, any holiday, and the date
# Each pair is the minimum number of days and the minimum t² that establish an effect. It is
# higher for a scheme with more kinds of day, or with less reason to expect an effect.
_NAMED_HOLIDAY_MIN_EVIDENCE = 1, 4.0
_ANY_HOLIDAY_MIN_EVIDENCE = 2, 4.0
_NEAR_HOLIDAY_MIN_EVIDENCE = 1, 14.0
_YEARLY_DAY_MIN_EVIDENCE = 2, 22.0
_MONTHLY_DAY_MIN_EVIDENCE = 3, 15.0
_cached_utc_offset_transitions = lru_cache(time_zones.transition_times_and_offsets)


def load_holidays(place: str, years: range) -> Any:
    """Returns the holidays of `place`: a country, or a country and region such as US-CA."""
    import holidays

    country, _, part = place.partition("-")
    country = country.upper() if len(country) <= 3 else country.title().replace(" ", "")
    try:
        return holidays.country_holidays(
            country, part.upper() or None, years, expand=False, language="en_US"
        )
    except (NotImplementedError, TypeError, ValueError):
        raise InputError(
            f"There are no holidays of {place!r}. Give a country's code, such as US or DE, or a "
            "country's and a region's, such as US-CA."
        ) from None


class DayKinds(NamedTuple):
    """The kinds of each day in a run of consecutive days, under every scheme."""

    first_day: int  # in days since 1970
    kind_ids_by_day: Array  # [days, schemes], or −1 for none; no two schemes share a number
    closure_scheme_count: int  # how many of the first schemes can mark a series as closed
    evidence_thresholds: Array  # [2, kinds]: the minimum days and the minimum t² for an effect
    # [days, columns], for the learners; column 0 counts the step's holidays.
    holiday_features: Array

    def day_indices(self, times: Array) -> Array:
        return (times // DAY).astype(np.intp) - self.first_day


@dataclass(frozen=True)
class Calendar:
    step: float  # the usual length of a step, in seconds
    holidays: str | None = None
    zone: str | None = None  # if the times are in UTC, but the series follow a zone's clocks

    @property
    def is_daily_or_finer(self) -> bool:
        """Whether each step lies within a single day."""
        return self.step < WEEK / 2

    def to_local_time(self, times: Array) -> Array:
        if self.zone is None:
            return times
        moments, offsets = _cached_utc_offset_transitions(self.zone)
        return times + offsets[np.searchsorted(moments, times, "right")]

    def daylight_saving_shift_steps(self, origins: Array, offsets: Array) -> Array:
        """Returns how many steps the clocks have moved forward since each origin: [windows,
        offsets]."""
        times = origins[:, None] + self.step * offsets
        ahead = (self.to_local_time(times) - times) - (self.to_local_time(origins) - origins)[
            :, None
        ]
        return np.rint(ahead / self.step).astype(np.intp)

    def day_kinds(self, times: Array) -> DayKinds:
        """Returns the kinds of day for the years of these local times, and a year either side."""
        ends = np.array([times.min(), times.max()]).astype(np.int64).astype("datetime64[s]")
        first, last = ends.astype("datetime64[Y]").astype(int).tolist()
        return _build_day_kinds(self, first - 1, last + 2)


@lru_cache(maxsize=16)
def _build_day_kinds(calendar: Calendar, first_year: int, end_year: int) -> DayKinds:
    """Classifies the days from `first_year` up to `end_year`, both counted from 1970."""
    days = np.arange(
        *(np.datetime64(year, "Y").astype("datetime64[D]") for year in (first_year, end_year))
    )
    holiday, weekend = np.full(len(days), -1), {5, 6}
    if calendar.holidays:
        named = load_holidays(
            calendar.holidays, range(max(1970 + first_year, 1), min(1970 + end_year, 10_000))
        )
        at = (np.array(list(named), "datetime64[D]") - days[0]).astype(int)
        within = (at >= 0) & (at < len(days))
        holiday[at[within]] = np.unique(list(named.values()), return_inverse=True)[1][within]
        weekend = named.weekend
    span = max(1, round(calendar.step / DAY)) if not calendar.is_daily_or_finer else 1
    place, at = np.arange(len(days)), np.r_[-2 * len(days), np.flatnonzero(holiday >= 0), 2**31]
    following = np.searchsorted(at, place)
    until, since = at[following] - place, place - at[np.searchsorted(at, place, "right") - 1]
    coming, passed = (np.r_[-1, holiday[holiday >= 0], -1][k] for k in (following, following - 1))
    features = [np.searchsorted(at, place + span) - following]
    features += [until.clip(max=_MAX_DAYS_TO_HOLIDAY), since.clip(max=_MAX_DAYS_TO_HOLIDAY)]
    if calendar.is_daily_or_finer:
        offset = np.where(until <= since, -until, since)
        beside = (
            np.where(offset < 0, coming, passed) * (2 * _DAYS_AFFECTED_NEAR_HOLIDAY + 1)
            + _DAYS_AFFECTED_NEAR_HOLIDAY
            + offset
        )
        schemes = [
            (holiday, _NAMED_HOLIDAY_MIN_EVIDENCE),
            (holiday.clip(max=0), _ANY_HOLIDAY_MIN_EVIDENCE),
            *_yearly_and_monthly_day_schemes(days, weekend, holiday >= 0),
            (
                np.where((abs(offset) <= _DAYS_AFFECTED_NEAR_HOLIDAY) & (offset != 0), beside, -1),
                _NEAR_HOLIDAY_MIN_EVIDENCE,
            ),
        ]
    else:  # a week's date may be its first day or its last
        schemes = [(np.where(until < span, coming, -1), _NAMED_HOLIDAY_MIN_EVIDENCE)]
        schemes += [
            (np.where((since > 0) & (since < span), passed, -1), _NAMED_HOLIDAY_MIN_EVIDENCE)
        ]
    sizes = np.array([keys.max() + 1 for keys, _ in schemes])
    keys = np.column_stack([keys for keys, _ in schemes])
    return DayKinds(
        int(days[0].astype(int)),
        np.where(keys >= 0, keys + np.cumsum(sizes) - sizes, -1),
        _CLOSURE_SCHEME_COUNT * calendar.is_daily_or_finer,
        np.repeat([limits for _, limits in schemes], sizes, axis=0).T.copy(),
        np.column_stack(features).astype(float),
    )


def _yearly_and_monthly_day_schemes(
    days: Array, weekend: set[int], holiday: Array
) -> list[tuple[Array, tuple[int, float]]]:
    months = days.astype("datetime64[M]")
    starts, ends = (month.astype("datetime64[D]") for month in (months, months + 1))
    month, day = months.astype(int) % 12, (days - starts).astype(int)
    left, weekday = (ends - days).astype(int) - 1, (days.astype(int) + 3) % 7
    week = [weekday not in weekend for weekday in range(7)]
    nth, last = 7 * (day // 7) + weekday, left < 7
    schemes = [
        (31 * month + day, _YEARLY_DAY_MIN_EVIDENCE),
        (35 * month + nth, _YEARLY_DAY_MIN_EVIDENCE),  # the fourth Thursday of November
        (np.where(last, 7 * month + weekday, -1), _YEARLY_DAY_MIN_EVIDENCE),
        (day, _MONTHLY_DAY_MIN_EVIDENCE),
        (nth, _MONTHLY_DAY_MIN_EVIDENCE),
        (np.where(last, weekday, -1), _MONTHLY_DAY_MIN_EVIDENCE),
        (np.where(left < _MONTH_END_DAY_COUNT, left, -1), _MONTHLY_DAY_MIN_EVIDENCE),
        (np.where(left == 0, month % 3, -1), _MONTHLY_DAY_MIN_EVIDENCE),  # a quarter's last day
    ]
    for closed in [days[:0], days[holiday]][: 1 + holiday.any()]:
        working = np.busdaycalendar(week, closed)
        before, after = (
            np.busday_count(a, b, busdaycal=working) for a, b in ((starts, days), (days + 1, ends))
        )
        paid = [
            np.busday_offset(starts + d, 0, "backward", busdaycal=working)
            for d in _PAYDAY_OFFSETS_IN_MONTH
        ]
        kinds = (
            np.where(before < _MONTH_START_WORKDAY_COUNT, before, -1),
            np.where(after < _MONTH_END_DAY_COUNT, after, -1),
            np.where(after == 0, month % 3, -1),
            np.select([days == payday for payday in paid], list(range(len(paid))), -1),
        )
        is_working = np.is_busday(days, busdaycal=working)
        schemes += [(np.where(is_working, kind, -1), _MONTHLY_DAY_MIN_EVIDENCE) for kind in kinds]
    return schemes
