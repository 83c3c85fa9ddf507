"""The classical forecasting methods, each fitted separately to every window's past."""

from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.exponential_smoothing import forecast_averaged_over_grid
from fivefold.kernels.seasons import (
    interpolate_missing,
    moving_average_of_each_series,
    seasonal_effects_and_leverages,
    shrunk_regression_slopes,
)
from fivefold.kernels.special_days import day_effects
from fivefold.series.calendars import DayKinds

_LEVEL_SMOOTHING_ALPHAS = (0.01, 0.05, 0.12, 0.2, 0.3, 0.42, 0.55, 0.7, 0.85, 1.0)
# Each form of trend has a number of fitted parameters, and its pairs of (β / α, φ) to try.
_TREND_FORM_PARAMETER_GRIDS = (
    (0, [(0.0, 0.0)]),  # none
    (1, [(0.0, 1.0)]),  # a steady drift
    (2, [(0.03, 1.0), (0.15, 1.0)]),  # Holt's
    (2, list(product((0.03, 0.15, 0.5), (0.85, 0.96)))),  # damped
)
_SEASON_SMOOTHING_GAMMAS = (0.2, 0.55)  # as shares of 1 − α, for a season that changes
# The values of α, φ and γ to try with autocorrelated errors, which the level need not chase.
_SMOOTHING_GRID_WITH_AR_ERRORS = (0.0, 0.01, 0.05), (0.0, 1.0), (0.0, 0.15, 0.35, 0.6, 0.9)
_MAX_ERROR_AUTOCORRELATION = 0.95
_AUTOCORRELATION_PENALTY = 3
_IMPUTATION_ROUNDS = 3  # of estimating seasons and missing values in turn
# In each round, a special day must explain this share of what the strongest one explains, so that
# small effects wait until the large ones are settled.
_MIN_SPECIAL_DAY_GAIN_BY_ROUND = 0.05, 0.02, 0.01, 0.0
# No model is exactly right, so a longer past should not put all the weight on one of them.
_MAX_EFFECTIVE_SAMPLE_SIZE = 100.0
_MIN_LEVEL_SHARE_OF_MEAN = 0.2  # so that no value near zero gets all the weight
# The threshold is in "large changes": this quantile of the past's step-to-step changes. Two large
# changes are 4.7 standard deviations of normal noise.
OUTLIER_THRESHOLD = 2.0
LARGE_CHANGE_QUANTILE = 0.9
_MIN_CHANGES_FOR_OUTLIERS = 20
_THETA_METHOD_ALPHA_GRID = np.vstack([np.linspace(0.1, 1, 16), np.zeros((5, 16))])


@cache
def _smoothing_grid(seasonal: bool) -> Array:
    """Returns the exponential smoothing settings to try, one per column, each with its log prior.

    A model form's prior is Akaike's penalty for its parameters, shared among the form's settings.
    """
    settings = []
    seasons = [(0, [0.0]), (1, _SEASON_SMOOTHING_GAMMAS)] if seasonal else [(0, [0.0])]
    for (k, trends), (j, gammas) in product(_TREND_FORM_PARAMETER_GRIDS, seasons):
        prior = -k - j - np.log(len(trends) * len(gammas))
        for alpha, (beta, phi), gamma in product(_LEVEL_SMOOTHING_ALPHAS, trends, gammas):
            settings.append((alpha, beta * alpha, phi, gamma * (1 - alpha), 0.0, prior))
    for alpha, phi, gamma in product(*_SMOOTHING_GRID_WITH_AR_ERRORS) if seasonal else ():
        settings.append(
            (alpha, 0.0, phi, gamma, _MAX_ERROR_AUTOCORRELATION, -_AUTOCORRELATION_PENALTY - phi)
        )
    return np.array(settings).T.copy()


def row_quantile(values: Array, level: float) -> Array:
    """Returns each row's quantile, ignoring NaN. `np.nanquantile` would loop over the rows."""
    counts = np.sum(~np.isnan(values), axis=1, keepdims=True)
    return np.take_along_axis(np.sort(values), (level * (counts - 1)).astype(int), axis=1)


def _spike_sizes(values: Array, observed: Array) -> Array:
    """Returns how far each value lies beyond both its neighbours, in units of a large change.

    A row with too few changes, or whose large change is zero, has no spikes.
    """
    changes, seen = np.diff(values), observed[:, 1:] & observed[:, :-1]
    large = row_quantile(np.where(seen, np.abs(changes), np.nan), LARGE_CHANGE_QUANTILE)
    large[(large == 0) | (seen.sum(axis=1, keepdims=True) < _MIN_CHANGES_FOR_OUTLIERS)] = np.inf
    rise, fall = changes[:, :-1], -changes[:, 1:]
    beyond = np.clip(0, np.minimum(rise, fall), np.maximum(rise, fall))
    return np.pad(np.nan_to_num(beyond) / large, [(0, 0), (1, 1)])


def unusual_known_value_mask(known: Array) -> Array:
    """Marks the steps at which any known column is far from its median.

    `known` is [windows, columns, steps].
    """
    is_unusual = np.zeros(known.shape[::2], bool)
    for column in np.moveaxis(known, 1, 0):
        distance = np.abs(column - row_quantile(column, 0.5))
        is_unusual |= distance > row_quantile(distance, LARGE_CHANGE_QUANTILE)
    return is_unusual


@dataclass(frozen=True, eq=False)
class PastValues:
    """The past of many windows, with missing values filled in.

    `values` is [windows, steps], latest last, with NaN before each row's start.
    """

    values: Array
    first_observed_indices: Array
    is_observed: Array  # False where a value was filled in

    @classmethod
    def with_missing_filled(cls, values: Array, seasons: tuple[int, ...]) -> "PastValues":
        """Interpolates missing values in the seasonally adjusted series. Each row must have a
        value."""
        observed = ~np.isnan(values)
        starts = observed.argmax(axis=1)
        filled = interpolate_missing(values, starts)
        incomplete = np.flatnonzero(observed.sum(axis=1) < values.shape[1] - starts)
        for _ in range(_IMPUTATION_ROUNDS if len(incomplete) and seasons else 0):
            effects = cls(filled, starts, observed)[incomplete].seasonal_component(seasons, 0)
            imputed = (
                interpolate_missing(values[incomplete] - effects, starts[incomplete]) + effects
            )
            least = np.nanmin(values[incomplete], axis=1, keepdims=True)
            filled[incomplete] = np.where(
                observed[incomplete], values[incomplete], np.maximum(imputed, least)
            )
        return cls(filled, starts, observed)

    def __getitem__(self, rows: Array) -> "PastValues":
        return PastValues(
            self.values[rows], self.first_observed_indices[rows], self.is_observed[rows]
        )

    def with_values(self, values: Array) -> "PastValues":
        return PastValues(values, self.first_observed_indices, self.is_observed)

    def without_outliers(
        self, seasons: tuple[int, ...], exempt: Array, threshold: float
    ) -> "PastValues":
        """Treats isolated spikes as missing values, and fills them in.

        A spike lies `threshold` large changes beyond both its neighbours. It is kept if it is
        `exempt`, if it recurs one season away, or if it is the last value.
        """
        if self.step_count < _MIN_CHANGES_FOR_OUTLIERS:
            return self
        spikes = _spike_sizes(self.values - self.seasonal_component(seasons, 0), self.is_observed)
        is_outlier = np.abs(spikes) > threshold
        if not is_outlier.any():
            return self
        is_outlier &= ~exempt
        for lag in np.add.outer(seasons, (0, 1)).ravel().astype(int):  # +1 for a leap year
            earlier, later = spikes[:, :-lag], spikes[:, lag:]
            again = (earlier * later > 0) & (np.minimum(abs(earlier), abs(later)) > threshold / 2)
            is_outlier[:, :-lag] &= ~again
            is_outlier[:, lag:] &= ~again
        return PastValues.with_missing_filled(
            np.where(self.is_observed & ~is_outlier, self.values, np.nan), seasons
        )

    @property
    def step_count(self) -> int:
        return int(self.values.shape[1])

    @property
    def lengths(self) -> Array:
        return self.step_count - self.first_observed_indices

    def seasonal_component(self, seasons: tuple[int, ...], horizon: int) -> Array:
        """Returns the sum of the seasonal effects, past and ahead.

        Each season is estimated from the residuals of the shorter seasons.
        """
        return self.seasonal_component_and_leverage(seasons, horizon)[0]

    def seasonal_component_and_leverage(
        self, seasons: tuple[int, ...], horizon: int
    ) -> tuple[Array, Array]:
        """Returns the seasonal effects, and each window's leverage of a value on its own effect."""
        effects = np.zeros((len(self.values), self.step_count + horizon))
        leverage = np.zeros((len(self.values), 1))
        for season in seasons:
            rest = self.values - effects[:, : self.step_count]
            effect, own_weight = seasonal_effects_and_leverages(
                rest, self.first_observed_indices, season, horizon
            )
            effects, leverage = effects + effect, leverage + own_weight[:, None]
        return effects, leverage

    def seasonal_lag_values(self, season: int, horizon: int, cycle: int = 1) -> Array:
        """Returns, for each step ahead, the value at the same point of an earlier season, or NaN.

        `cycle` is 1 for the latest such value, 2 for the value a season before that, and so on.
        """
        at = self.step_count - cycle * season + np.arange(horizon) % season
        return np.where(at >= 0, self.values[:, np.maximum(at, 0)], np.nan)


def seasonal_naive(pasts: PastValues, season: int, horizon: int) -> Array:
    """Repeats the last season; or the last value, if the past is shorter than a season."""
    whole = pasts.lengths[:, None] >= season
    return np.where(whole, pasts.seasonal_lag_values(season, horizon), pasts.values[:, -1:])


def theta_forecast_and_variance(
    pasts: PastValues, weights: Array, horizon: int
) -> tuple[Array, Array]:
    """Returns the Theta method's forecast and its variance.

    Theta is simple exponential smoothing with a drift of half the linear trend's slope (Hyndman and
    Billah, 2003).
    """
    fit = forecast_averaged_over_grid(
        pasts.values,
        pasts.first_observed_indices,
        weights,
        _THETA_METHOD_ALPHA_GRID,
        1,
        horizon,
        np.inf,
    )
    level, variance, settings = fit
    alpha, slope = settings[:, :1], settings[:, 4:]
    lag = (1 - (1 - alpha).clip(0) ** pasts.lengths[:, None]) / alpha
    return level + slope / 2 * (np.arange(horizon) + lag), variance


def fit_special_day_effects(
    pasts: PastValues,
    seasons: tuple[int, ...],
    half_width: int,
    kinds: DayKinds,
    days: Array,
    known: Array,
) -> tuple[Array, Array]:
    """Returns the special days' relative effects, past and ahead, and the amounts added in the
    past.

    An effect is a multiple of the usual value, which is taken as 1 if the past has a negative
    value. A peak also raises the estimated level and season around it, so these and the effects are
    estimated in turn. Whatever the `known` columns, [windows, columns, steps], explain in the past
    is not credited to a special day.
    """
    relative: Array = np.asarray(~(pasts.values < 0).any(axis=1))
    effects, added = np.zeros(days.shape), np.zeros(pasts.values.shape)
    rows, usable = np.arange(len(days)), pasts.is_observed & ~unusual_known_value_mask(known)
    explained = (
        fit_known_column_effects(pasts, known, seasons) if known.size else np.zeros(added.shape)
    )
    for min_gain in _MIN_SPECIAL_DAY_GAIN_BY_ROUND:
        usual = pasts[rows].with_values(pasts.values[rows] - added[rows] - explained[rows])
        pattern = usual.seasonal_component(seasons, 0)
        level = pattern + moving_average_of_each_series(
            usual.values - pattern, usual.first_observed_indices, half_width
        )
        level += explained[rows]
        unit = np.where(relative[rows, None], level.clip(0), 1.0)
        given = (np.where(usable[rows], a, 0.0) for a in (pasts.values[rows] - level, unit))
        effects[rows] = day_effects(
            *given,
            days[rows],
            kinds.kind_ids_by_day,
            kinds.evidence_thresholds,
            relative[rows],
            min_gain,
        )
        effects[relative] = effects[relative].clip(-1)
        added[rows] = effects[rows, : pasts.step_count] * np.nan_to_num(unit)
        rows = rows[effects[rows].any(axis=1)]
    return effects, added


def fit_known_column_effects(pasts: PastValues, known: Array, seasons: tuple[int, ...]) -> Array:
    """Returns what the known columns add, past and ahead, by a regression on first differences.

    `known` is [windows, columns, steps past and ahead]. A missing value takes its column's past
    mean.
    """
    width, count = pasts.step_count, known.shape[1]
    seen = ~np.isnan(known[..., :width])
    means = np.nansum(known[..., :width], axis=2) / seen.sum(axis=2).clip(1)
    known = np.nan_to_num(known - means[..., None])

    def changes(values: Array) -> Array:
        rest = values - pasts.with_values(np.ascontiguousarray(values)).seasonal_component(
            seasons, 0
        )
        return np.where(pasts.is_observed[:, 1:] & pasts.is_observed[:, :-1], np.diff(rest), 0.0)

    X = np.stack([changes(known[:, j, :width]) for j in range(count)], axis=1)
    all_season = np.abs(X).max(axis=2, initial=0) < 1e-6 * np.abs(known[..., :width]).max(axis=2)
    X[all_season] = 0
    return np.einsum("wj,wjt->wt", shrunk_regression_slopes(changes(pasts.values), X), known)


class ClassicalFits(NamedTuple):
    """The forecasts, [windows, horizon], of exponential smoothing (ETS) and Theta.

    A seasonally adjusted level L gets its seasons back as L × `seasonal_factor` + `seasonal_term`.
    """

    ets_forecast: Array
    theta_forecast: Array
    theta_weight: Array  # from weighting the two methods by precision; at most a half
    ets_error_std: Array  # the standard deviation of the errors that ETS expects to make
    ets_parameters: Array  # α, β, φ, γ, and the slope of the linear trend
    seasonally_adjusted: Array  # the past values without their seasons
    seasonal_factor: Array
    seasonal_term: Array
    leverage_on_own_seasonal_effect: Array  # the weight of a value in its own seasonal effect

    @property
    def combined_forecast(self) -> Array:
        return self.ets_forecast + self.theta_weight * (self.theta_forecast - self.ets_forecast)


def _fit_seasonally_adjusted(
    pasts: PastValues, weights: Array, factor: Array, term: Array, leverage: Array, season: int
) -> ClassicalFits:
    """Fits ETS and Theta after removing the seasonal `factor` and `term`, given past and ahead."""
    width, horizon = pasts.step_count, term.shape[1] - pasts.step_count
    adjusted = (pasts.values - term[:, :width]) / factor[:, :width]
    factor, term = factor[:, width:], term[:, width:]
    ets, variance, settings = forecast_averaged_over_grid(
        adjusted,
        pasts.first_observed_indices,
        weights,
        _smoothing_grid(season > 1),
        season,
        horizon,
        _MAX_EFFECTIVE_SAMPLE_SIZE,
    )
    line, theta_variance = theta_forecast_and_variance(
        pasts.with_values(adjusted), weights, horizon
    )
    ets_mean_variance, theta_mean_variance = (
        each.mean(axis=1, keepdims=True) for each in (variance, theta_variance)
    )
    share = np.divide(
        ets_mean_variance,
        ets_mean_variance + theta_mean_variance,
        out=np.zeros_like(ets_mean_variance),
        where=theta_mean_variance > 0,
    ).clip(max=0.5)
    forecasts = ets * factor + term, line * factor + term
    deviation = np.sqrt(variance) * factor
    return ClassicalFits(*forecasts, share, deviation, settings, adjusted, factor, term, leverage)


def _relative_error_weights(pasts: PastValues) -> Array:
    """Returns weights that make each error relative to its step's level, in units of the last
    level."""
    values = pasts.values
    before = np.hstack([values[:, :1], values[:, :-1]])
    mean = np.nanmean(values, axis=1, keepdims=True)
    level = np.fmax(
        (values + np.where(np.isnan(before), values, before)) / 2, _MIN_LEVEL_SHARE_OF_MEAN * mean
    )
    return pasts.is_observed * (level[:, -1:] / level) ** 2


def fit_classical_methods(
    pasts: PastValues, seasons: tuple[int, ...], horizon: int
) -> ClassicalFits:
    """Fits exponential smoothing and Theta to the seasonally adjusted past, then restores seasons.

    Seasons are additive. For a positive past a multiplicative form is fitted too: Theta then uses
    that form, and exponential smoothing uses the mean of the two forms.
    """
    season = min(seasons, default=1)
    term, leverage = pasts.seasonal_component_and_leverage(seasons, horizon)
    fits = _fit_seasonally_adjusted(
        pasts, pasts.is_observed.astype(float), np.ones_like(term), term, leverage, season
    )
    if len(rows := np.flatnonzero(np.nanmin(pasts.values, axis=1) > 0)):
        positive = pasts[rows]
        factor = np.exp(
            positive.with_values(np.log(positive.values)).seasonal_component(seasons, horizon)
        )
        weights = _relative_error_weights(
            positive.with_values(positive.values / factor[:, : pasts.step_count])
        )
        other = _fit_seasonally_adjusted(
            positive, weights, factor, np.zeros_like(factor), leverage[rows], season
        )
        other = other._replace(
            ets_forecast=(other.ets_forecast + fits.ets_forecast[rows]) / 2,
            ets_error_std=(other.ets_error_std + fits.ets_error_std[rows]) / 2,
        )
        for whole, part in zip(fits, other, strict=True):
            whole[rows] = part
    return fits
