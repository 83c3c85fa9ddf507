"""The classical forecast of some windows, and its parts.

    forecast = (level with seasons + known columns' effects) × (1 + special days' effect)

Steps at which a series is closed are left out of its past, and forecast as zero.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.series.calendars import DayKinds
from fivefold.series.framing import Framing
from fivefold.series.limits import always_zero
from fivefold.series.methods import (
    OUTLIER,
    Fits,
    Pasts,
    classical,
    known_effects,
    row_quantile,
    special_days,
    unusual,
)
from fivefold.series.panel import Panel
from fivefold.series.steps import DAY, HOUR, WEEK

_MOST_LEVELS = 12  # of a known category, that get a regression slope each
_WILD = 10.0  # large changes. A mean must count every value, unless it is plainly an error
_LEVEL_WEEKS, _LEVEL_STEPS = 2, 4  # to each side of a special day, that give the usual level
_MOST_SPECIAL_STEP = 2 * WEEK  # in a longer step, holidays are only counted
_LEAST_SPREAD = 0.02  # of the error of seasonal naive, so that a lucky fit is not too sure
_ROUNDING = 1e-9  # of the values: a smaller spread is only that
_FEWEST_FOR_SPREAD, _UNKNOWN_SPREAD = 3, 0.2  # with fewer values, errors are this share of the last
_MOST_LEVERAGE = 0.6
# Errors grow with a lift: by its root for counts, or else in step with it.
_LIFT_POWER, _LIFTS = 0.75, (0.25, 8.0)


def mean(values: Array, axis: int = 1) -> Array:
    """Of those that are there; NaN if none is."""
    counts = np.sum(~np.isnan(values), axis, keepdims=True)
    return np.nansum(values, axis, keepdims=True) / np.where(counts, counts, np.nan)


@dataclass(frozen=True, eq=False)
class Decomposition:
    """Arrays are [windows, steps]: `width` of the past, `horizon` ahead, or both.

    Where hours are in UTC, these steps follow the local clock, and `ahead` picks out the true ones.
    """

    framing: Framing
    panel: Panel
    series: Array
    origins: Array
    width: int

    @cached_property
    def horizon(self) -> int:
        calendar = self.framing.calendar
        spare = round(HOUR / calendar.step) if calendar and calendar.zone else 0
        return self.framing.horizon + spare

    @cached_property
    def _shifts(self) -> Array | int:
        if not (calendar := self.framing.calendar) or not calendar.zone:
            return 0
        first = self.panel.times[self.panel.starts[self.series] + self.origins]
        return calendar.shifts(first, np.arange(-self.width, self.horizon))

    @cached_property
    def ahead(self) -> tuple[Array, Array]:
        """An index that gives [windows, the framing's horizon] of an array of the steps ahead."""
        shape = len(self.series), self.width + self.horizon
        steps = np.arange(-self.width, self.horizon) + np.broadcast_to(self._shifts, shape)
        own = steps[:, self.width :][:, : self.framing.horizon].clip(0, self.horizon - 1)
        return np.arange(len(own))[:, None], own

    @cached_property
    def _places(self) -> Array:
        offsets = np.atleast_2d(np.arange(-self.width, self.horizon) - self._shifts)
        offsets[:, : self.width] = offsets[:, : self.width].clip(max=-1)
        return self.panel.places(self.series, self.origins, offsets)

    @cached_property
    def given(self) -> Array:
        """The past as it is in the panel."""
        return self.panel.values_at(self._places[:, : self.width])

    @cached_property
    def known(self) -> Array:
        """[windows, steps, columns]"""
        return np.where(self._places[..., None] >= 0, self.panel.known[self._places], np.nan)

    @cached_property
    def times(self) -> Array:
        """On the local clock. A step outside its series has the nearest time within it."""
        panel, series, before = (
            self.panel,
            self.series[:, None],
            np.arange(self.width + self.horizon),
        )
        nearest = np.where(before < self.width, panel.starts[series], panel.ends[series] - 1)
        times = panel.times[np.where(self._places >= 0, self._places, nearest)]
        return self.framing.calendar.local(times) if self.framing.calendar else times

    @cached_property
    def days(self) -> tuple[DayKinds, Array] | None:
        """The kinds of day, and each step's row among them."""
        calendar = self.framing.calendar
        if calendar is None or not (calendar.daily or calendar.holidays):
            return None
        kinds = calendar.kinds(self.times)
        return kinds, kinds.rows(self.times)

    @property
    def _weekly(self) -> tuple[int, ...]:
        """The seasons of up to a week. A year is no whole number of days."""
        step = self.framing.calendar.step if self.framing.calendar else 0.0
        return tuple(season for season in self.framing.seasons if season * step < WEEK + DAY)

    @cached_property
    def closed(self) -> dict[str, Array]:
        """The steps, past and ahead, at which nothing is ever sold; by cause."""
        limits, steps = self.framing.limits, np.arange(self.width + self.horizon)
        closed = {cause: np.zeros(self._places.shape, bool) for cause in ("season", "holiday")}
        closed["known"] = limits.shut(self.known) if limits else closed["season"]
        past = np.where(closed["known"][:, : self.width], np.nan, self.given)
        if limits and len(rows := np.flatnonzero((past == 0).any(axis=1))):
            for season in (
                self._weekly if self.days and self.days[0].closing else self.framing.seasons
            ):
                closed["season"][rows] |= always_zero(past[rows], steps[None] % season)
            past[closed["season"][:, : self.width]] = np.nan
            for keying in range(self.days[0].closing if self.days else 0):
                assert self.days is not None
                keys = self.days[0].keys[self.days[1][rows], keying]
                closed["holiday"][rows] |= always_zero(past[rows], keys)
        return closed

    @cached_property
    def shut(self) -> Array:
        return np.logical_or.reduce(list(self.closed.values()))

    @cached_property
    def empty(self) -> Array:
        """[windows, 1]: whether there is no past to go by."""
        return np.asarray((np.isnan(self.given) | self.shut[:, : self.width]).all(1, keepdims=True))

    @cached_property
    def _regressors(self) -> Array:
        """[windows, columns, steps]: the known numbers, and a 0 or 1 for each level of a few."""
        columns, calendar = [], self.framing.calendar
        for values, column in zip(np.moveaxis(self.known, 2, 0), self.framing.known, strict=True):
            if column.kind == "number":
                columns.append(values)
            elif len(column.levels) <= _MOST_LEVELS:  # a blank is a level too: no holiday, say
                columns += [1.0 * (values == code) for code in range(len(column.levels))]
        if self.days and calendar and calendar.step > _MOST_SPECIAL_STEP:
            columns.append(self.days[0].features[self.days[1], 0])
        return np.stack(columns, axis=1) if columns else self.known[..., :0].swapaxes(1, 2)

    @cached_property
    def _cleaned(self) -> tuple[Pasts, Array]:
        """The past without closed steps, special days and outliers; and those days' effects."""
        framing, calendar, seasons = self.framing, self.framing.calendar, self.framing.seasons
        past = np.where(self.shut[:, : self.width], np.nan, self.given)
        pasts = Pasts.of(np.where(self.empty, 0.0, past), seasons)
        excused = unusual(known := self._regressors[..., : self.width])
        effects = np.zeros((len(past), self.horizon))
        if self.days and calendar and calendar.step <= _MOST_SPECIAL_STEP:
            reach = max(_LEVEL_WEEKS * max(self._weekly, default=0), _LEVEL_STEPS)
            effects, added = special_days(pasts, self._weekly, reach, *self.days, known)
            pasts, effects = pasts.holding(pasts.values - added), effects[:, self.width :]
        if framing.power == 1 and "outliers" in framing.corrections:
            pasts = pasts.without_outliers(seasons, excused, OUTLIER)
        elif "wild values" in framing.corrections:
            sale = row_quantile(np.where(past > 0, past, np.nan), 0.5)  # among zeros, each is lone
            excused |= (past == 0).any(axis=1, keepdims=True) & (past > 0) & (past < _WILD * sale)
            pasts = pasts.without_outliers(seasons, excused, _WILD)
        return pasts, effects

    @property
    def raw(self) -> Pasts:
        """The past with the known columns' effects still in it."""
        return self._cleaned[0]

    @cached_property
    def _known_effects(self) -> Array:
        if not self._regressors.size:
            return np.zeros(self._places.shape)
        return known_effects(self.raw, self._regressors, self.framing.seasons)

    @cached_property
    def pasts(self) -> Pasts:
        """What the classical methods are fitted to."""
        if not self._regressors.size:
            return self.raw
        # Missing values are filled in again, or a neighbour's offer would rub off on them.
        rest = self.raw.values - self._known_effects[:, : self.width]
        return Pasts.of(np.where(self.raw.observed, rest, np.nan), self.framing.seasons)

    @cached_property
    def fits(self) -> Fits:
        return classical(self.pasts, self.framing.seasons, self.horizon)

    @property
    def effects(self) -> Array:
        """Of the known columns, ahead."""
        return self._known_effects[:, self.width :]

    @cached_property
    def special(self) -> Array:
        """What the special days add, ahead."""
        usual, signed = self.fits.combination + self.effects, self.given < 0
        return self._cleaned[1] * np.where(signed.any(axis=1, keepdims=True), 1.0, usual.clip(0))

    @cached_property
    def forecast(self) -> Array:
        opened = self.fits.combination + self.effects + self.special
        return np.where(self.shut[:, self.width :], 0.0, opened)

    @cached_property
    def naive_error(self) -> Array:
        """[windows, 1]: that of seasonal naive in the past."""
        y, season, power = self.raw.values, self.framing.season, self.framing.power
        errors = np.abs(y[:, season:] - y[:, : max(0, self.width - season)])
        short = self.raw.lengths[:, None] <= season
        naive = np.where(short, *(mean(e**power) for e in (np.abs(np.diff(y)), errors)))
        return np.nan_to_num(naive) ** (1 / power)

    @cached_property
    def lift(self) -> Array:
        """By what factor the known columns and special days raise a positive series, ahead."""
        usual = self.fits.combination.clip(0) + self.fits.deviation
        factor = np.nan_to_num(1 + (self.effects + self.special) / usual, nan=1).clip(*_LIFTS)
        return np.where((self.given < 0).any(axis=1, keepdims=True), 1.0, factor)

    @cached_property
    def spread(self) -> Array:
        """The error to expect at each step ahead; zero if the past never varies."""
        fits, y = self.fits, self.raw.values
        deviation: Any = fits.deviation
        if "leverage" in self.framing.corrections:
            # Residuals are too small by what each value gave its own seasonal effect, and errors
            # ahead are larger by that effect's noise.
            leverage = fits.leverage.clip(max=_MOST_LEVERAGE)
            deviation = deviation * np.sqrt((1 + leverage) / (1 - leverage))
        if "lift" in self.framing.corrections:
            deviation = deviation * self.lift**_LIFT_POWER
        spread = np.hypot(deviation, fits.share * (fits.ets - fits.theta))
        guess = _UNKNOWN_SPREAD * np.abs(y[:, -1:]) * np.sqrt(np.arange(1, self.horizon + 1))
        spread = np.where(self.raw.lengths[:, None] < _FEWEST_FOR_SPREAD, guess, spread)
        spread = np.maximum(spread, _LEAST_SPREAD * self.naive_error)
        return np.where(spread > _ROUNDING * mean(np.abs(y)), spread, 0.0)
