"""The classical forecast of a batch of windows, and its components.

    forecast = (level with seasons + known columns' effects) × (1 + special days' effect)

Steps at which a series is closed are left out of its past, and are forecast as zero.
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

_MOST_LEVELS = 12  # of a known category; each level gets a regression slope
# A forecast of the mean must count every value that is not plainly an error, so its outlier
# threshold is high. The unit is the 90th percentile of the step-to-step changes.
_WILD = 10.0
# The usual level at a special day is a moving average over this long a time to each side.
_LEVEL_WEEKS = 2
_LEVEL_STEPS = 4
_MOST_SPECIAL_STEP = 2 * WEEK  # in a longer step, holidays are only counted
_LEAST_SPREAD = 0.02  # so that a lucky fit is not overconfident
_ROUNDING = 1e-9  # a smaller expected error counts as zero
_FEWEST_FOR_SPREAD = 3
_UNKNOWN_SPREAD = 0.2  # with fewer values: this share of the last value
_MOST_LEVERAGE = 0.6
# Errors grow with the lift factor: as its square root for counts, and otherwise in proportion.
_LIFT_POWER = 0.75
_LIFTS = 0.25, 8.0


def mean(values: Array, axis: int = 1) -> Array:
    """Returns the mean of the values that are not NaN, keeping the axis; NaN if all are."""
    counts = np.sum(~np.isnan(values), axis, keepdims=True)
    return np.nansum(values, axis, keepdims=True) / np.where(counts, counts, np.nan)


@dataclass(frozen=True, eq=False)
class Decomposition:
    """The classical forecast of a batch of windows, with each component computed on demand.

    Arrays are [windows, steps], over the past steps, the steps ahead, or both. Where times are in
    UTC, these steps follow the local clock, and `true_steps_index` picks out the real steps ahead.
    """

    framing: Framing
    panel: Panel
    series: Array
    origins: Array
    width: int

    @cached_property
    def horizon(self) -> int:
        """The horizon in steps, plus one spare hour if the local clock may change."""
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
        """An index that picks the real steps, [windows, horizon], from an array of steps ahead."""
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
        """The past values exactly as the panel holds them."""
        return self.panel.values_at(self._places[:, : self.width])

    @cached_property
    def known(self) -> Array:
        """The values of the known columns, past and ahead: [windows, steps, columns]."""
        return np.where(self._places[..., None] >= 0, self.panel.known[self._places], np.nan)

    @cached_property
    def times(self) -> Array:
        """Each step's local time. A step outside its series takes the series' nearest time."""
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
        """The table of kinds of day, and each step's row in that table."""
        calendar = self.framing.calendar
        if calendar is None or not (calendar.daily or calendar.holidays):
            return None
        kinds = calendar.kinds(self.times)
        return kinds, kinds.rows(self.times)

    @property
    def _weekly(self) -> tuple[int, ...]:
        """The seasons no longer than a week. A year is left out, being no whole number of days."""
        step = self.framing.calendar.step if self.framing.calendar else 0.0
        return tuple(season for season in self.framing.seasons if season * step < WEEK + DAY)

    @cached_property
    def closed(self) -> dict[str, Array]:
        """For each cause of closure, a mask of the steps, past and ahead, that are always zero."""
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
        """Whether each window lacks any past value at an open step: [windows, 1]."""
        return np.asarray((np.isnan(self.given) | self.shut[:, : self.width]).all(1, keepdims=True))

    @cached_property
    def _regressors(self) -> Array:
        """The known numbers and one-hot small categories, as [windows, columns, steps]."""
        columns, calendar = [], self.framing.calendar
        for values, column in zip(np.moveaxis(self.known, 2, 0), self.framing.known, strict=True):
            if column.kind == "number":
                columns.append(values)
            elif len(column.levels) <= _MOST_LEVELS:
                # An empty cell acts as a level too, such as "no holiday".
                columns += [1.0 * (values == code) for code in range(len(column.levels))]
        if self.days and calendar and calendar.step > _MOST_SPECIAL_STEP:
            columns.append(self.days[0].features[self.days[1], 0])
        return np.stack(columns, axis=1) if columns else self.known[..., :0].swapaxes(1, 2)

    @cached_property
    def _cleaned(self) -> tuple[Pasts, Array]:
        """The past without closed steps, special days' effects or outliers; and those effects
        ahead."""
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
            # Among zeros every sale looks like a spike, so only a very large one is an outlier.
            sale = row_quantile(np.where(past > 0, past, np.nan), 0.5)
            excused |= (past == 0).any(axis=1, keepdims=True) & (past > 0) & (past < _WILD * sale)
            pasts = pasts.without_outliers(seasons, excused, _WILD)
        return pasts, effects

    @property
    def raw(self) -> Pasts:
        """The cleaned past, which still includes the effects of the known columns."""
        return self._cleaned[0]

    @cached_property
    def _known_effects(self) -> Array:
        if not self._regressors.size:
            return np.zeros(self._places.shape)
        return known_effects(self.raw, self._regressors, self.framing.seasons)

    @cached_property
    def pasts(self) -> Pasts:
        """The cleaned past less the known columns' effects: the classical methods' input."""
        if not self._regressors.size:
            return self.raw
        # Missing values are filled in again, or they would inherit a neighbouring step's promotion.
        rest = self.raw.values - self._known_effects[:, : self.width]
        return Pasts.of(np.where(self.raw.observed, rest, np.nan), self.framing.seasons)

    @cached_property
    def fits(self) -> Fits:
        return classical(self.pasts, self.framing.seasons, self.horizon)

    @property
    def effects(self) -> Array:
        return self._known_effects[:, self.width :]

    @cached_property
    def special(self) -> Array:
        """The amount that special days add at each step ahead."""
        usual, signed = self.fits.combination + self.effects, self.given < 0
        return self._cleaned[1] * np.where(signed.any(axis=1, keepdims=True), 1.0, usual.clip(0))

    @cached_property
    def forecast(self) -> Array:
        opened = self.fits.combination + self.effects + self.special
        return np.where(self.shut[:, self.width :], 0.0, opened)

    @cached_property
    def naive_error(self) -> Array:
        """The error of seasonal naive over each window's past: [windows, 1]."""
        y, season, power = self.raw.values, self.framing.season, self.framing.power
        errors = np.abs(y[:, season:] - y[:, : max(0, self.width - season)])
        short = self.raw.lengths[:, None] <= season
        naive = np.where(short, *(mean(e**power) for e in (np.abs(np.diff(y)), errors)))
        return np.nan_to_num(naive) ** (1 / power)

    @cached_property
    def lift(self) -> Array:
        """The factor by which known columns and special days raise a positive series, ahead."""
        usual = self.fits.combination.clip(0) + self.fits.deviation
        factor = np.nan_to_num(1 + (self.effects + self.special) / usual, nan=1).clip(*_LIFTS)
        return np.where((self.given < 0).any(axis=1, keepdims=True), 1.0, factor)

    @cached_property
    def spread(self) -> Array:
        """The expected size of the error at each step ahead; zero if the past never varies."""
        fits, y = self.fits, self.raw.values
        deviation: Any = fits.deviation
        if "leverage" in self.framing.corrections:
            # Each value helped to estimate its own seasonal effect, so residuals are too small;
            # and errors ahead are larger by the noise in that estimate.
            leverage = fits.leverage.clip(max=_MOST_LEVERAGE)
            deviation = deviation * np.sqrt((1 + leverage) / (1 - leverage))
        if "lift" in self.framing.corrections:
            deviation = deviation * self.lift**_LIFT_POWER
        spread = np.hypot(deviation, fits.share * (fits.ets - fits.theta))
        guess = _UNKNOWN_SPREAD * np.abs(y[:, -1:]) * np.sqrt(np.arange(1, self.horizon + 1))
        spread = np.where(self.raw.lengths[:, None] < _FEWEST_FOR_SPREAD, guess, spread)
        spread = np.maximum(spread, _LEAST_SPREAD * self.naive_error)
        return np.where(spread > _ROUNDING * mean(np.abs(y)), spread, 0.0)
