"""The classical forecasting methods, each fitted separately to every window's past."""

from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.seasons import (
    interpolated,
    moving_averages,
    regression_slopes,
    seasonal_effects,
)
from fivefold.kernels.smoothing import smoothed
from fivefold.kernels.special_days import day_effects
from fivefold.series.calendars import DayKinds

_ALPHAS = (0.01, 0.05, 0.12, 0.2, 0.3, 0.42, 0.55, 0.7, 0.85, 1.0)
# Each form of trend has a number of fitted parameters, and its pairs of (β / α, φ) to try.
_TRENDS = (
    (0, [(0.0, 0.0)]),  # none
    (1, [(0.0, 1.0)]),  # a steady drift
    (2, [(0.03, 1.0), (0.15, 1.0)]),  # Holt's
    (2, list(product((0.03, 0.15, 0.5), (0.85, 0.96)))),  # damped
)
_GAMMAS = (0.2, 0.55)  # as shares of 1 − α, for a season that changes
# The values of α, φ and γ to try with autocorrelated errors, which the level need not chase.
_ECHOING = (0.0, 0.01, 0.05), (0.0, 1.0), (0.0, 0.15, 0.35, 0.6, 0.9)
_MOST_CORRELATED = 0.95
_ECHO_PENALTY = 3
_FILLING_ROUNDS = 3  # of estimating seasons and missing values in turn
# In each round, a special day must explain this share of what the strongest one explains, so that
# small effects wait until the large ones are settled.
_SPECIAL_ROUNDS = 0.05, 0.02, 0.01, 0.0
# No model is exactly right, so a longer past should not put all the weight on one of them.
_TRUST = 100.0
_LEAST_LEVEL = 0.2  # so that no value near zero gets all the weight
# The threshold is in "large changes": this quantile of the past's step-to-step changes. Two large
# changes are 4.7 standard deviations of normal noise.
OUTLIER = 2.0
_LARGE_CHANGE = 0.9
_FEWEST_CHANGES = 20
_THETA_GRID = np.vstack([np.linspace(0.1, 1, 16), np.zeros((5, 16))])


@cache
def _grid(seasonal: bool) -> Array:
    """Returns the exponential smoothing settings to try, one per column, each with its log prior.

    A model form's prior is Akaike's penalty for its parameters, shared among the form's settings.
    """
    settings, seasons = [], [(0, [0.0]), (1, _GAMMAS)] if seasonal else [(0, [0.0])]
    for (k, trends), (j, gammas) in product(_TRENDS, seasons):
        prior = -k - j - np.log(len(trends) * len(gammas))
        for alpha, (beta, phi), gamma in product(_ALPHAS, trends, gammas):
            settings.append((alpha, beta * alpha, phi, gamma * (1 - alpha), 0.0, prior))
    for alpha, phi, gamma in product(*_ECHOING) if seasonal else ():
        settings.append((alpha, 0.0, phi, gamma, _MOST_CORRELATED, -_ECHO_PENALTY - phi))
    return np.array(settings).T.copy()


def row_quantile(values: Array, share: float) -> Array:
    """Returns each row's quantile, ignoring NaN. `np.nanquantile` would loop over the rows."""
    counts = np.sum(~np.isnan(values), axis=1, keepdims=True)
    return np.take_along_axis(np.sort(values), (share * (counts - 1)).astype(int), axis=1)


def _spikes(values: Array, observed: Array) -> Array:
    """Returns how far each value lies beyond both its neighbours, in units of a large change.

    A row with too few changes, or whose large change is zero, has no spikes.
    """
    changes, seen = np.diff(values), observed[:, 1:] & observed[:, :-1]
    large = row_quantile(np.where(seen, np.abs(changes), np.nan), _LARGE_CHANGE)
    large[(large == 0) | (seen.sum(axis=1, keepdims=True) < _FEWEST_CHANGES)] = np.inf
    rise, fall = changes[:, :-1], -changes[:, 1:]
    beyond = np.clip(0, np.minimum(rise, fall), np.maximum(rise, fall))
    return np.pad(np.nan_to_num(beyond) / large, [(0, 0), (1, 1)])


def unusual(known: Array) -> Array:
    """Marks the steps at which any known column is far from its median.

    `known` is [windows, columns, steps].
    """
    found = np.zeros(known.shape[::2], bool)
    for column in np.moveaxis(known, 1, 0):
        far = np.abs(column - row_quantile(column, 0.5))
        found |= far > row_quantile(far, _LARGE_CHANGE)
    return found


@dataclass(frozen=True, eq=False)
class Pasts:
    """The past of many windows, with missing values filled in.

    `values` is [windows, steps], latest last, with NaN before each row's start.
    """

    values: Array
    starts: Array
    observed: Array  # False where a value was filled in

    @classmethod
    def of(cls, values: Array, seasons: tuple[int, ...]) -> "Pasts":
        """Interpolates missing values in the seasonally adjusted series. Each row must have a
        value."""
        observed = ~np.isnan(values)
        starts = observed.argmax(axis=1)
        filled = interpolated(values, starts)
        some = np.flatnonzero(observed.sum(axis=1) < values.shape[1] - starts)
        for _ in range(_FILLING_ROUNDS if len(some) and seasons else 0):
            effects = cls(filled, starts, observed)[some].seasonal(seasons, 0)
            guesses = interpolated(values[some] - effects, starts[some]) + effects
            least = np.nanmin(values[some], axis=1, keepdims=True)
            filled[some] = np.where(observed[some], values[some], np.maximum(guesses, least))
        return cls(filled, starts, observed)

    def __getitem__(self, rows: Array) -> "Pasts":
        return Pasts(self.values[rows], self.starts[rows], self.observed[rows])

    def holding(self, values: Array) -> "Pasts":
        return Pasts(values, self.starts, self.observed)

    def without_outliers(self, seasons: tuple[int, ...], excused: Array, bar: float) -> "Pasts":
        """Treats isolated spikes as missing values, and fills them in.

        A spike lies `threshold` large changes beyond both its neighbours. It is kept if it is
        `exempt`, if it recurs one season away, or if it is the last value.
        """
        if self.width < _FEWEST_CHANGES:
            return self
        spikes = _spikes(self.values - self.seasonal(seasons, 0), self.observed)
        wild = np.abs(spikes) > bar
        if not wild.any():
            return self
        wild &= ~excused
        for lag in np.add.outer(seasons, (0, 1)).ravel().astype(int):  # +1 for a leap year
            earlier, later = spikes[:, :-lag], spikes[:, lag:]
            again = (earlier * later > 0) & (np.minimum(abs(earlier), abs(later)) > bar / 2)
            wild[:, :-lag] &= ~again
            wild[:, lag:] &= ~again
        return Pasts.of(np.where(self.observed & ~wild, self.values, np.nan), seasons)

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def lengths(self) -> Array:
        return self.width - self.starts

    def seasonal(self, seasons: tuple[int, ...], horizon: int) -> Array:
        """Returns the sum of the seasonal effects, past and ahead.

        Each season is estimated from the residuals of the shorter seasons.
        """
        return self.decomposed(seasons, horizon)[0]

    def decomposed(self, seasons: tuple[int, ...], horizon: int) -> tuple[Array, Array]:
        """Returns the seasonal effects, and each window's leverage of a value on its own effect."""
        effects = np.zeros((len(self.values), self.width + horizon))
        leverage = np.zeros((len(self.values), 1))
        for season in seasons:
            rest = self.values - effects[:, : self.width]
            own, say = seasonal_effects(rest, self.starts, season, horizon)
            effects, leverage = effects + own, leverage + say[:, None]
        return effects, leverage

    def same_phase(self, season: int, horizon: int, cycle: int = 1) -> Array:
        """Returns, for each step ahead, the value at the same point of an earlier season, or NaN.

        `cycle` is 1 for the latest such value, 2 for the value a season before that, and so on.
        """
        at = self.width - cycle * season + np.arange(horizon) % season
        return np.where(at >= 0, self.values[:, np.maximum(at, 0)], np.nan)


def seasonal_naive(pasts: Pasts, season: int, horizon: int) -> Array:
    """Repeats the last season; or the last value, if the past is shorter than a season."""
    whole = pasts.lengths[:, None] >= season
    return np.where(whole, pasts.same_phase(season, horizon), pasts.values[:, -1:])


def theta(pasts: Pasts, weights: Array, horizon: int) -> tuple[Array, Array]:
    """Returns the Theta method's forecast and its variance.

    Theta is simple exponential smoothing with a drift of half the linear trend's slope (Hyndman and
    Billah, 2003).
    """
    fit = smoothed(pasts.values, pasts.starts, weights, _THETA_GRID, 1, horizon, np.inf)
    level, variance, settings = fit
    alpha, slope = settings[:, :1], settings[:, 4:]
    lag = (1 - (1 - alpha).clip(0) ** pasts.lengths[:, None]) / alpha
    return level + slope / 2 * (np.arange(horizon) + lag), variance


def special_days(
    pasts: Pasts, seasons: tuple[int, ...], reach: int, kinds: DayKinds, days: Array, known: Array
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
    rows, heard = np.arange(len(days)), pasts.observed & ~unusual(known)
    explained = known_effects(pasts, known, seasons) if known.size else np.zeros(added.shape)
    for least in _SPECIAL_ROUNDS:
        usual = pasts[rows].holding(pasts.values[rows] - added[rows] - explained[rows])
        pattern = usual.seasonal(seasons, 0)
        level = pattern + moving_averages(usual.values - pattern, usual.starts, reach)
        level += explained[rows]
        unit = np.where(relative[rows, None], level.clip(0), 1.0)
        given = (np.where(heard[rows], a, 0.0) for a in (pasts.values[rows] - level, unit))
        effects[rows] = day_effects(
            *given, days[rows], kinds.keys, kinds.limits, relative[rows], least
        )
        effects[relative] = effects[relative].clip(-1)
        added[rows] = effects[rows, : pasts.width] * np.nan_to_num(unit)
        rows = rows[effects[rows].any(axis=1)]
    return effects, added


def known_effects(pasts: Pasts, known: Array, seasons: tuple[int, ...]) -> Array:
    """Returns what the known columns add, past and ahead, by a regression on first differences.

    `known` is [windows, columns, steps past and ahead]. A missing value takes its column's past
    mean.
    """
    width, count = pasts.width, known.shape[1]
    seen = ~np.isnan(known[..., :width])
    means = np.nansum(known[..., :width], axis=2) / seen.sum(axis=2).clip(1)
    known = np.nan_to_num(known - means[..., None])

    def changes(values: Array) -> Array:
        rest = values - pasts.holding(np.ascontiguousarray(values)).seasonal(seasons, 0)
        return np.where(pasts.observed[:, 1:] & pasts.observed[:, :-1], np.diff(rest), 0.0)

    X = np.stack([changes(known[:, j, :width]) for j in range(count)], axis=1)
    all_season = np.abs(X).max(axis=2, initial=0) < 1e-6 * np.abs(known[..., :width]).max(axis=2)
    X[all_season] = 0
    return np.einsum("wj,wjt->wt", regression_slopes(changes(pasts.values), X), known)


class Fits(NamedTuple):
    """The forecasts, [windows, horizon], of exponential smoothing (ETS) and Theta.

    A seasonally adjusted level L gets its seasons back as L × `seasonal_factor` + `seasonal_term`.
    """

    ets: Array
    theta: Array
    share: Array  # from weighting the two methods by precision; at most a half
    deviation: Array  # the standard deviation of the errors that ETS expects to make
    settings: Array  # α, β, φ, γ, and the slope of the linear trend
    adjusted: Array  # the past values without their seasons
    factor: Array
    term: Array
    leverage: Array  # the weight of a value in its own seasonal effect

    @property
    def combination(self) -> Array:
        return self.ets + self.share * (self.theta - self.ets)


def _fits(
    pasts: Pasts, weights: Array, factor: Array, term: Array, leverage: Array, season: int
) -> Fits:
    """Fits ETS and Theta after removing the seasonal `factor` and `term`, given past and ahead."""
    width, horizon = pasts.width, term.shape[1] - pasts.width
    adjusted = (pasts.values - term[:, :width]) / factor[:, :width]
    factor, term = factor[:, width:], term[:, width:]
    ets, variance, settings = smoothed(
        adjusted, pasts.starts, weights, _grid(season > 1), season, horizon, _TRUST
    )
    line, its_variance = theta(pasts.holding(adjusted), weights, horizon)
    ours, its = (each.mean(axis=1, keepdims=True) for each in (variance, its_variance))
    share = np.divide(ours, ours + its, out=np.zeros_like(ours), where=its > 0).clip(max=0.5)
    forecasts = ets * factor + term, line * factor + term
    deviation = np.sqrt(variance) * factor
    return Fits(*forecasts, share, deviation, settings, adjusted, factor, term, leverage)


def _relative(pasts: Pasts) -> Array:
    """Returns weights that make each error relative to its step's level, in units of the last
    level."""
    values = pasts.values
    before = np.hstack([values[:, :1], values[:, :-1]])
    mean = np.nanmean(values, axis=1, keepdims=True)
    level = np.fmax((values + np.where(np.isnan(before), values, before)) / 2, _LEAST_LEVEL * mean)
    return pasts.observed * (level[:, -1:] / level) ** 2


def classical(pasts: Pasts, seasons: tuple[int, ...], horizon: int) -> Fits:
    """Fits exponential smoothing and Theta to the seasonally adjusted past, then restores seasons.

    Seasons are additive. For a positive past a multiplicative form is fitted too: Theta then uses
    that form, and exponential smoothing uses the mean of the two forms.
    """
    season, (term, leverage) = min(seasons, default=1), pasts.decomposed(seasons, horizon)
    fits = _fits(pasts, pasts.observed.astype(float), np.ones_like(term), term, leverage, season)
    if len(rows := np.flatnonzero(np.nanmin(pasts.values, axis=1) > 0)):
        positive = pasts[rows]
        factor = np.exp(positive.holding(np.log(positive.values)).seasonal(seasons, horizon))
        weights = _relative(positive.holding(positive.values / factor[:, : pasts.width]))
        other = _fits(positive, weights, factor, np.zeros_like(factor), leverage[rows], season)
        other = other._replace(
            ets=(other.ets + fits.ets[rows]) / 2,
            deviation=(other.deviation + fits.deviation[rows]) / 2,
        )
        for whole, part in zip(fits, other, strict=True):
            whole[rows] = part
    return fits
