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
from fivefold.series.classical_methods import (
    OUTLIER_THRESHOLD,
    ClassicalFits,
    PastValues,
    fit_classical_methods,
    fit_known_column_effects,
    fit_special_day_effects,
    row_quantile,
    unusual_known_value_mask,
)
from fivefold.series.forecast_limits import always_zero_step_mask
from fivefold.series.framing import WindowFraming
from fivefold.series.frequency import DAY, HOUR, WEEK
from fivefold.series.panel import Panel

_MAX_ONE_HOT_LEVELS = 12  # of a known category; each level gets a regression slope
# A forecast of the mean must count every value that is not plainly an error, so its outlier
# threshold is high. The unit is the 90th percentile of the step-to-step changes.
_EXTREME_OUTLIER_THRESHOLD = 10.0
# The usual level at a special day is a moving average over this long a time to each side.
_LOCAL_LEVEL_WEEKS = 2
_MIN_LOCAL_LEVEL_STEPS = 4
_MAX_STEP_SECONDS_FOR_DAY_EFFECTS = 2 * WEEK  # in a longer step, holidays are only counted
_ERROR_FLOOR_SHARE_OF_NAIVE = 0.02  # so that a lucky fit is not overconfident
_NEGLIGIBLE_RELATIVE_ERROR = 1e-9  # a smaller expected error counts as zero
_MIN_VALUES_TO_ESTIMATE_ERROR = 3
_FALLBACK_RELATIVE_ERROR = 0.2  # with fewer values: this share of the last value
_MAX_SEASONAL_LEVERAGE = 0.6
# Errors grow with the lift factor: as its square root for counts, and otherwise in proportion.
_ERROR_LIFT_EXPONENT = 0.75
_LIFT_FACTOR_RANGE = 0.25, 8.0


def nan_mean(values: Array, axis: int = 1) -> Array:
    """Returns the mean of the values that are not NaN, keeping the axis; NaN if all are."""
    counts = np.sum(~np.isnan(values), axis, keepdims=True)
    return np.nansum(values, axis, keepdims=True) / np.where(counts, counts, np.nan)


@dataclass(frozen=True, eq=False)
class Decomposition:
    """The classical forecast of a batch of windows, with each component computed on demand.

    Arrays are [windows, steps], over the past steps, the steps ahead, or both. Where times are in
    UTC, these steps follow the local clock, and `horizon_steps_indexer` picks out the real steps
    ahead.
    """

    framing: WindowFraming
    panel: Panel
    series_indices: Array
    origins: Array
    past_step_count: int

    @cached_property
    def horizon_with_spare_hour(self) -> int:
        """The horizon in steps, plus one spare hour if the local clock may change."""
        calendar = self.framing.calendar
        spare = round(HOUR / calendar.step) if calendar and calendar.zone else 0
        return self.framing.horizon + spare

    @cached_property
    def _daylight_saving_shift_steps(self) -> Array | int:
        if not (calendar := self.framing.calendar) or not calendar.zone:
            return 0
        first = self.panel.times[self.panel.start_indices[self.series_indices] + self.origins]
        return calendar.daylight_saving_shift_steps(
            first, np.arange(-self.past_step_count, self.horizon_with_spare_hour)
        )

    @cached_property
    def horizon_steps_indexer(self) -> tuple[Array, Array]:
        """An index that picks the real steps, [windows, horizon], from an array of steps ahead."""
        shape = len(self.series_indices), self.past_step_count + self.horizon_with_spare_hour
        steps = np.arange(-self.past_step_count, self.horizon_with_spare_hour) + np.broadcast_to(
            self._daylight_saving_shift_steps, shape
        )
        true_steps = steps[:, self.past_step_count :][:, : self.framing.horizon].clip(
            0, self.horizon_with_spare_hour - 1
        )
        return np.arange(len(true_steps))[:, None], true_steps

    @cached_property
    def _panel_indices(self) -> Array:
        offsets = np.atleast_2d(
            np.arange(-self.past_step_count, self.horizon_with_spare_hour)
            - self._daylight_saving_shift_steps
        )
        offsets[:, : self.past_step_count] = offsets[:, : self.past_step_count].clip(max=-1)
        return self.panel.flat_indices(self.series_indices, self.origins, offsets)

    @cached_property
    def raw_past(self) -> Array:
        """The past values exactly as the panel holds them."""
        return self.panel.values_at(self._panel_indices[:, : self.past_step_count])

    @cached_property
    def known_column_values(self) -> Array:
        """The values of the known columns, past and ahead: [windows, steps, columns]."""
        return np.where(
            self._panel_indices[..., None] >= 0, self.panel.known[self._panel_indices], np.nan
        )

    @cached_property
    def local_times(self) -> Array:
        """Each step's local time. A step outside its series takes the series' nearest time."""
        panel = self.panel
        series = self.series_indices[:, None]
        before = np.arange(self.past_step_count + self.horizon_with_spare_hour)
        nearest = np.where(
            before < self.past_step_count,
            panel.start_indices[series],
            panel.end_indices[series] - 1,
        )
        times = panel.times[np.where(self._panel_indices >= 0, self._panel_indices, nearest)]
        return self.framing.calendar.to_local_time(times) if self.framing.calendar else times

    @cached_property
    def day_kinds_and_indices(self) -> tuple[DayKinds, Array] | None:
        """The table of kinds of day, and each step's row in that table."""
        calendar = self.framing.calendar
        if calendar is None or not (calendar.is_daily_or_finer or calendar.holidays):
            return None
        kinds = calendar.day_kinds(self.local_times)
        return kinds, kinds.day_indices(self.local_times)

    @property
    def _seasons_up_to_week(self) -> tuple[int, ...]:
        """The seasons no longer than a week. A year is left out, being no whole number of days."""
        step = self.framing.calendar.step if self.framing.calendar else 0.0
        return tuple(season for season in self.framing.seasons if season * step < WEEK + DAY)

    @cached_property
    def closure_masks_by_cause(self) -> dict[str, Array]:
        """For each cause of closure, a mask of the steps, past and ahead, that are always zero."""
        limits = self.framing.limits
        steps = np.arange(self.past_step_count + self.horizon_with_spare_hour)
        closed = {
            cause: np.zeros(self._panel_indices.shape, bool) for cause in ("season", "holiday")
        }
        closed["known"] = (
            limits.closed_step_mask(self.known_column_values) if limits else closed["season"]
        )
        past = np.where(closed["known"][:, : self.past_step_count], np.nan, self.raw_past)
        if limits and len(rows := np.flatnonzero((past == 0).any(axis=1))):
            for season in (
                self._seasons_up_to_week
                if self.day_kinds_and_indices and self.day_kinds_and_indices[0].closure_scheme_count
                else self.framing.seasons
            ):
                closed["season"][rows] |= always_zero_step_mask(past[rows], steps[None] % season)
            past[closed["season"][:, : self.past_step_count]] = np.nan
            for keying in range(
                self.day_kinds_and_indices[0].closure_scheme_count
                if self.day_kinds_and_indices
                else 0
            ):
                assert self.day_kinds_and_indices is not None
                keys = self.day_kinds_and_indices[0].kind_ids_by_day[
                    self.day_kinds_and_indices[1][rows], keying
                ]
                closed["holiday"][rows] |= always_zero_step_mask(past[rows], keys)
        return closed

    @cached_property
    def is_closed(self) -> Array:
        return np.logical_or.reduce(list(self.closure_masks_by_cause.values()))

    @cached_property
    def has_no_past(self) -> Array:
        """Whether each window lacks any past value at an open step: [windows, 1]."""
        return np.asarray(np.isnan(self._open_past).all(1, keepdims=True))

    @cached_property
    def _known_regressors(self) -> Array:
        """The known numbers and one-hot small categories, as [windows, columns, steps]."""
        columns, calendar = [], self.framing.calendar
        for values, column in zip(
            np.moveaxis(self.known_column_values, 2, 0), self.framing.known, strict=True
        ):
            if column.kind == "number":
                columns.append(values)
            elif len(column.levels) <= _MAX_ONE_HOT_LEVELS:
                # An empty cell acts as a level too, such as "no holiday".
                columns += [1.0 * (values == code) for code in range(len(column.levels))]
        if (
            self.day_kinds_and_indices
            and calendar
            and calendar.step > _MAX_STEP_SECONDS_FOR_DAY_EFFECTS
        ):
            columns.append(
                self.day_kinds_and_indices[0].holiday_features[self.day_kinds_and_indices[1], 0]
            )
        return (
            np.stack(columns, axis=1)
            if columns
            else self.known_column_values[..., :0].swapaxes(1, 2)
        )

    @cached_property
    def _open_past(self) -> Array:
        """The past values, with NaN at closed steps."""
        return np.where(self.is_closed[:, : self.past_step_count], np.nan, self.raw_past)

    @cached_property
    def _filled_past(self) -> PastValues:
        past = np.where(self.has_no_past, 0.0, self._open_past)
        return PastValues.with_missing_filled(past, self.framing.seasons)

    @cached_property
    def _special_day_fit(self) -> tuple[Array, Array]:
        """Special days' relative effects, past and ahead; and the amounts added in the past."""
        calendar, kinds = self.framing.calendar, self.day_kinds_and_indices
        if not (kinds and calendar and calendar.step <= _MAX_STEP_SECONDS_FOR_DAY_EFFECTS):
            return np.zeros(self._panel_indices.shape), np.zeros(self.raw_past.shape)
        seasons = self._seasons_up_to_week
        reach = max(_LOCAL_LEVEL_WEEKS * max(seasons, default=0), _MIN_LOCAL_LEVEL_STEPS)
        known = self._known_regressors[..., : self.past_step_count]
        return fit_special_day_effects(self._filled_past, seasons, reach, *kinds, known)

    @property
    def past_without_special_days(self) -> Array:
        """The past less what special days added, with NaN where closed for a holiday."""
        closed = self.closure_masks_by_cause["holiday"][:, : self.past_step_count]
        return np.where(closed, np.nan, self.raw_past - self._special_day_fit[1])

    @cached_property
    def cleaned_past(self) -> PastValues:
        """The past without closed steps, special days' effects or outliers. It still includes the
        effects of the known columns."""
        framing, seasons, past = self.framing, self.framing.seasons, self._open_past
        pasts = self._filled_past.with_values(self._filled_past.values - self._special_day_fit[1])
        exempt = unusual_known_value_mask(self._known_regressors[..., : self.past_step_count])
        if framing.power == 1 and "outliers" in framing.corrections:
            pasts = pasts.without_outliers(seasons, exempt, OUTLIER_THRESHOLD)
        elif "wild values" in framing.corrections:
            # Among zeros every sale looks like a spike, so only a very large one is an outlier.
            median_sale = row_quantile(np.where(past > 0, past, np.nan), 0.5)
            exempt |= (
                (past == 0).any(axis=1, keepdims=True)
                & (past > 0)
                & (past < _EXTREME_OUTLIER_THRESHOLD * median_sale)
            )
            pasts = pasts.without_outliers(seasons, exempt, _EXTREME_OUTLIER_THRESHOLD)
        return pasts

    @cached_property
    def _known_column_effects(self) -> Array:
        if not self._known_regressors.size:
            return np.zeros(self._panel_indices.shape)
        return fit_known_column_effects(
            self.cleaned_past, self._known_regressors, self.framing.seasons
        )

    @cached_property
    def past_less_known_effects(self) -> PastValues:
        """The cleaned past less the known columns' effects: the classical methods' input."""
        if not self._known_regressors.size:
            return self.cleaned_past
        # Missing values are filled in again, or they would inherit a neighbouring step's promotion.
        rest = self.cleaned_past.values - self._known_column_effects[:, : self.past_step_count]
        return PastValues.with_missing_filled(
            np.where(self.cleaned_past.is_observed, rest, np.nan), self.framing.seasons
        )

    @cached_property
    def classical_fits(self) -> ClassicalFits:
        return fit_classical_methods(
            self.past_less_known_effects, self.framing.seasons, self.horizon_with_spare_hour
        )

    @property
    def known_effects_ahead(self) -> Array:
        return self._known_column_effects[:, self.past_step_count :]

    @cached_property
    def special_day_effects_ahead(self) -> Array:
        """The amount that special days add at each step ahead."""
        usual = self.classical_fits.combined_forecast + self.known_effects_ahead
        signed = self.raw_past < 0
        return self._special_day_fit[0][:, self.past_step_count :] * np.where(
            signed.any(axis=1, keepdims=True), 1.0, usual.clip(0)
        )

    @cached_property
    def forecast(self) -> Array:
        opened = (
            self.classical_fits.combined_forecast
            + self.known_effects_ahead
            + self.special_day_effects_ahead
        )
        return np.where(self.is_closed[:, self.past_step_count :], 0.0, opened)

    @cached_property
    def past_seasonal_naive_error(self) -> Array:
        """The error of seasonal naive over each window's past: [windows, 1]."""
        y = self.cleaned_past.values
        season = self.framing.shortest_season
        power = self.framing.power
        errors = np.abs(y[:, season:] - y[:, : max(0, self.past_step_count - season)])
        short = self.cleaned_past.lengths[:, None] <= season
        naive = np.where(short, *(nan_mean(e**power) for e in (np.abs(np.diff(y)), errors)))
        return np.nan_to_num(naive) ** (1 / power)

    @cached_property
    def lift_factor(self) -> Array:
        """The factor by which known columns and special days raise a positive series, ahead."""
        usual = self.classical_fits.combined_forecast.clip(0) + self.classical_fits.ets_error_std
        factor = np.nan_to_num(
            1 + (self.known_effects_ahead + self.special_day_effects_ahead) / usual, nan=1
        ).clip(*_LIFT_FACTOR_RANGE)
        return np.where((self.raw_past < 0).any(axis=1, keepdims=True), 1.0, factor)

    @cached_property
    def expected_error(self) -> Array:
        """The expected size of the error at each step ahead; zero if the past never varies."""
        fits, y = self.classical_fits, self.cleaned_past.values
        deviation: Any = fits.ets_error_std
        if "leverage" in self.framing.corrections:
            # Each value helped to estimate its own seasonal effect, so residuals are too small;
            # and errors ahead are larger by the noise in that estimate.
            leverage = fits.leverage_on_own_seasonal_effect.clip(max=_MAX_SEASONAL_LEVERAGE)
            deviation = deviation * np.sqrt((1 + leverage) / (1 - leverage))
        if "lift" in self.framing.corrections:
            deviation = deviation * self.lift_factor**_ERROR_LIFT_EXPONENT
        error = np.hypot(deviation, fits.theta_weight * (fits.ets_forecast - fits.theta_forecast))
        fallback = (
            _FALLBACK_RELATIVE_ERROR
            * np.abs(y[:, -1:])
            * np.sqrt(np.arange(1, self.horizon_with_spare_hour + 1))
        )
        error = np.where(
            self.cleaned_past.lengths[:, None] < _MIN_VALUES_TO_ESTIMATE_ERROR, fallback, error
        )
        error = np.maximum(error, _ERROR_FLOOR_SHARE_OF_NAIVE * self.past_seasonal_naive_error)
        return np.where(error > _NEGLIGIBLE_RELATIVE_ERROR * nan_mean(np.abs(y)), error, 0.0)
