"""The classical methods, each fitted afresh to every window's past."""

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
# The forms of trend: how many numbers each fits, and its pairs of β / α and φ.
_TRENDS = (
    (0, [(0.0, 0.0)]),  # none
    (1, [(0.0, 1.0)]),  # a steady drift
    (2, [(0.03, 1.0), (0.15, 1.0)]),  # Holt's
    (2, list(product((0.03, 0.15, 0.5), (0.85, 0.96)))),  # damped
)
_GAMMAS = (0.2, 0.55)  # of 1 − α, for a season that changes
# With errors that echo the one before: α, φ and γ. The level then need not chase each of them.
_ECHOING, _MOST_CORRELATED = ((0.0, 0.01, 0.05), (0.0, 1.0), (0.0, 0.15, 0.35, 0.6, 0.9)), 0.95
_ECHO_PENALTY = 3
_FILLING_ROUNDS = 3  # of finding the seasons and filling missing values, each from the other
_SPECIAL_ROUNDS = 0.05, 0.02, 0.01, 0.0  # small effects wait until the large ones are settled
_TRUST = 100.0  # values; no model is so right that a longer past should single one out
_LEAST_LEVEL = 0.2  # of the mean, so that one value near zero does not get all the weight
# An outlier stands out by so many large changes, which is 4.7 deviations of normal noise. A large
# change is this quantile of the past's changes, of which there must be enough.
OUTLIER, _LARGE_CHANGE, _FEWEST_CHANGES = 2.0, 0.9, 20
_THETA_GRID = np.vstack([np.linspace(0.1, 1, 16), np.zeros((5, 16))])


@cache
def _grid(seasonal: bool) -> Array:
    """Each form's prior is Akaike's penalty for the numbers it fits, shared among its settings."""
    settings, seasons = [], [(0, [0.0]), (1, _GAMMAS)] if seasonal else [(0, [0.0])]
    for (k, trends), (j, gammas) in product(_TRENDS, seasons):
        prior = -k - j - np.log(len(trends) * len(gammas))
        for alpha, (beta, phi), gamma in product(_ALPHAS, trends, gammas):
            settings.append((alpha, beta * alpha, phi, gamma * (1 - alpha), 0.0, prior))
    for alpha, phi, gamma in product(*_ECHOING) if seasonal else ():
        settings.append((alpha, 0.0, phi, gamma, _MOST_CORRELATED, -_ECHO_PENALTY - phi))
    return np.array(settings).T.copy()


def row_quantile(values: Array, share: float) -> Array:
    """Of each row's values that are not NaN. NumPy's own goes through the rows one by one."""
    counts = np.sum(~np.isnan(values), axis=1, keepdims=True)
    return np.take_along_axis(np.sort(values), (share * (counts - 1)).astype(int), axis=1)


def _spikes(values: Array, observed: Array) -> Array:
    """How far each value lies beyond both its neighbours, in large changes, if there are any."""
    changes, seen = np.diff(values), observed[:, 1:] & observed[:, :-1]
    large = row_quantile(np.where(seen, np.abs(changes), np.nan), _LARGE_CHANGE)
    large[(large == 0) | (seen.sum(axis=1, keepdims=True) < _FEWEST_CHANGES)] = np.inf
    rise, fall = changes[:, :-1], -changes[:, 1:]
    beyond = np.clip(0, np.minimum(rise, fall), np.maximum(rise, fall))
    return np.pad(np.nan_to_num(beyond) / large, [(0, 0), (1, 1)])


def unusual(known: Array) -> Array:
    """The steps at which a column of `known`, [windows, columns, steps], is far from its median."""
    found = np.zeros(known.shape[::2], bool)
    for column in np.moveaxis(known, 1, 0):
        far = np.abs(column - row_quantile(column, 0.5))
        found |= far > row_quantile(far, _LARGE_CHANGE)
    return found


@dataclass(frozen=True, eq=False)
class Pasts:
    """`values` is [windows, steps], latest last, with NaN before each row's start."""

    values: Array
    starts: Array
    observed: Array  # False where a value was filled in

    @classmethod
    def of(cls, values: Array, seasons: tuple[int, ...]) -> "Pasts":
        """Missing values are interpolated beneath the seasons. Each row must have some value."""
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
        """A lone value that is `bar` large changes beyond both its neighbours counts as missing,
        unless it is `excused`, or comes again a season away. The last value stays."""
        if self.width < _FEWEST_CHANGES:
            return self
        spikes = _spikes(self.values - self.seasonal(seasons, 0), self.observed)
        wild = np.abs(spikes) > bar
        if not wild.any():
            return self
        wild &= ~excused
        for lag in np.add.outer(seasons, (0, 1)).ravel().astype(int):  # a leap year is one longer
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
        """What the seasons add, past and ahead. Each is found in what the shorter ones leave."""
        return self.decomposed(seasons, horizon)[0]

    def decomposed(self, seasons: tuple[int, ...], horizon: int) -> tuple[Array, Array]:
        """`seasonal`; and for each window, how much say a value has in its own seasonal effect."""
        effects = np.zeros((len(self.values), self.width + horizon))
        leverage = np.zeros((len(self.values), 1))
        for season in seasons:
            rest = self.values - effects[:, : self.width]
            own, say = seasonal_effects(rest, self.starts, season, horizon)
            effects, leverage = effects + own, leverage + say[:, None]
        return effects, leverage

    def same_phase(self, season: int, horizon: int, cycle: int = 1) -> Array:
        """For each step ahead, the value so many seasons before the last of its phase; or NaN."""
        at = self.width - cycle * season + np.arange(horizon) % season
        return np.where(at >= 0, self.values[:, np.maximum(at, 0)], np.nan)


def seasonal_naive(pasts: Pasts, season: int, horizon: int) -> Array:
    """The last season again; or, without a whole one, the last value."""
    whole = pasts.lengths[:, None] >= season
    return np.where(whole, pasts.same_phase(season, horizon), pasts.values[:, -1:])


def theta(pasts: Pasts, weights: Array, horizon: int) -> tuple[Array, Array]:
    """Simple smoothing with half the line's slope (Hyndman and Billah, 2003); and its variance."""
    fit = smoothed(pasts.values, pasts.starts, weights, _THETA_GRID, 1, horizon, np.inf)
    level, variance, settings = fit
    alpha, slope = settings[:, :1], settings[:, 4:]
    lag = (1 - (1 - alpha).clip(0) ** pasts.lengths[:, None]) / alpha
    return level + slope / 2 * (np.arange(horizon) + lag), variance


def special_days(
    pasts: Pasts, seasons: tuple[int, ...], reach: int, kinds: DayKinds, days: Array, known: Array
) -> tuple[Array, Array]:
    """The effects of the `days`, past and ahead, as multiples of the usual value; and what they
    added in the past. For a past with a negative value, the usual value is taken as 1.

    A peak also lifts the level and the season round it, so each is found again from the other.
    What the `known` columns of the past, [windows, columns, steps], account for is no special
    day's.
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
    """What the known columns add, past and ahead, by a regression of changes on changes.

    `known` is [windows, columns, steps past and ahead]. A missing one is at its past mean.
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
    """Forecasts are [windows, horizon]. A level L, reseasoned, is L × `factor` + `term`."""

    ets: Array
    theta: Array
    share: Array  # Theta's, when the two are weighted by precision; at most half
    deviation: Array  # of the errors that exponential smoothing expects of itself
    settings: Array  # its α, β, φ and γ, and the slope of the line
    adjusted: Array  # the pasts without their seasons
    factor: Array
    term: Array
    leverage: Array  # of a value on its own seasonal effect

    @property
    def combination(self) -> Array:
        return self.ets + self.share * (self.theta - self.ets)


def _fits(
    pasts: Pasts, weights: Array, factor: Array, term: Array, leverage: Array, season: int
) -> Fits:
    """`factor` and `term` are the seasons' part of each step, past and ahead."""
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
    """Weights that make each error relative to the level then, in units of the level now."""
    values = pasts.values
    before = np.hstack([values[:, :1], values[:, :-1]])
    mean = np.nanmean(values, axis=1, keepdims=True)
    level = np.fmax((values + np.where(np.isnan(before), values, before)) / 2, _LEAST_LEVEL * mean)
    return pasts.observed * (level[:, -1:] / level) ** 2


def classical(pasts: Pasts, seasons: tuple[int, ...], horizon: int) -> Fits:
    """Exponential smoothing and Theta, on pasts whose seasons are taken out and then put back.

    Seasons add. For a positive past they also multiply: Theta then uses that form, and exponential
    smoothing the mean of the two.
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
