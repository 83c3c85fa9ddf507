"""Windows of the past as rows to learn from: one for each series, origin and step ahead.

Every feature that is itself a guess at the value is given as its distance from the classical
methods' combination, in units of the error that they expect. So is the target. Series of any size
then look alike, and a learner that finds nothing to add forecasts that combination.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.threads import blocks, parallel_map
from fivefold.runtime.encoding import Origin
from fivefold.runtime.numbers import calendar
from fivefold.series.methods import Fits, Pasts, classical, known_effects, seasonal_naive
from fivefold.series.panel import Panel
from fivefold.tables.rows import Column, Rows

METHODS = "combination", "ets", "theta", "seasonal_naive"  # the first columns of every row
_CYCLES, _FEWEST_CYCLES = 6, 3  # of the longest season, that a window looks back
_CONTEXT = 400, 1500  # steps; it looks back further only for the fewest cycles
_CELLS_AT_ONCE = 200_000
_MEANS = 1, 2, 3, 6, 12, 24, 60, 200  # steps, of the rolling means
_SEASON_MEANS = 2, 4  # cycles, of the means of one phase
_MOST_LEVELS = 12  # of a known category, that get a regression slope each
_FARTHEST = 12.0  # expected errors: a feature is held within this
_LEAST_SPREAD = 0.02  # of the error of seasonal naive, so that a lucky fit is not too sure
_ROUNDING = 1e-9  # of the values: a smaller spread is only that
_FEWEST_FOR_SPREAD, _UNKNOWN_SPREAD = 3, 0.2  # with fewer values, errors are this share of the last


@dataclass(frozen=True, eq=False)
class Windows:
    """Each array has an entry for each row."""

    features: Array
    series: Array
    origin: Array  # how many steps of the series are past
    step: Array  # from 0
    actual: Array  # NaN if it is not known
    base: Array  # the combination's forecast
    spread: Array  # the error expected of it; zero if the past never varies
    scale: Array  # the error of seasonal naive in the past, which errors are judged by
    floor: Array  # zero, if the past has no negative value
    seasonal_naive: Array  # the yardstick's forecast, outliers and all

    def __len__(self) -> int:
        return len(self.step)

    def __getitem__(self, rows: Array) -> "Windows":
        return Windows(*(getattr(self, one.name)[rows] for one in fields(self)))

    @classmethod
    def joined(cls, parts: list["Windows"]) -> "Windows":
        return cls(*(np.concatenate([getattr(p, one.name) for p in parts]) for one in fields(cls)))

    def scaled(self, values: Array) -> Array:
        return _in_spreads(values - self.base, self.spread)

    def unscaled(self, scaled: Array) -> Array:
        return np.maximum(self.base + self.spread * scaled, self.floor)


@dataclass(frozen=True)
class OneColumn:
    """A block that gives one column of the rows as it is: a classical method's forecast."""

    position: int

    def __call__(self, rows: Rows) -> Array:
        return rows.values[:, [self.position]].astype(np.float32)

    def origins(self) -> list[Origin]:
        return [Origin((self.position,), rises=True)]


def _in_spreads(distance: Array, spread: Array) -> Array:
    shape = np.broadcast_shapes(distance.shape, spread.shape)
    return np.divide(distance, spread, out=np.zeros(shape), where=spread > 0)


def _mean(values: Array, axis: int = 1) -> Array:
    """Of those that are there; NaN if none is."""
    counts = np.sum(~np.isnan(values), axis, keepdims=True)
    return np.nansum(values, axis, keepdims=True) / np.where(counts, counts, np.nan)


def _guesses(pasts: Pasts, fits: Fits, seasons: tuple[int, ...], horizon: int) -> Iterator[Array]:
    """Rolling means with the seasons put back; then each season's lags, as they were and moved."""
    y = pasts.values
    for count in _MEANS:
        yield _mean(fits.adjusted[:, -count:]) * fits.factor + fits.term
    yield y[:, -1:]
    yield (
        fits.adjusted[:, -1:] * fits.factor
        + fits.term
        + fits.settings[:, 4:] * np.arange(1, horizon + 1)
    )
    for season in seasons:
        lags = np.stack(
            [pasts.same_phase(season, horizon, c + 1) for c in range(_SEASON_MEANS[-1])]
        )
        changes = y[:, season:] - y[:, : max(0, pasts.width - season)]
        yield from lags[:2]
        yield from (_mean(lags[:count], axis=0)[0] for count in _SEASON_MEANS)
        for count in (1, round(season**0.5), season):
            yield lags[0] + _mean(changes[:, -count:]) * (1 + np.arange(horizon) // season)


@dataclass(frozen=True)
class Framing:
    """How a series is cut into windows, and what is made of each."""

    horizon: int
    seasons: tuple[int, ...]  # shortest first
    power: int  # of the errors that count: 1 for the median, 2 for the mean
    dated: bool
    known: tuple[Column, ...]

    @property
    def season(self) -> int:
        """The one that seasonal naive repeats."""
        return min(self.seasons, default=1)

    @property
    def context(self) -> int:
        longest = max(self.seasons, default=1)
        return max(int(np.clip(_CYCLES * longest, *_CONTEXT)), _FEWEST_CYCLES * longest)

    def rows(self, windows: Windows) -> Rows:
        count = windows.features.shape[1] - len(self.known)
        numbers = (Column(f"past {j}", "number") for j in range(count))
        return Rows((*numbers, *self.known), windows.features)

    def windows(
        self, panel: Panel, series: Array, origins: Array, wanted: Array | None = None
    ) -> Windows:
        """The rows of these origins, or those that `wanted`, [windows, horizon], marks.

        There must be some origin. One with no value within reach before it gives no rows.
        """
        width = min(self.context, int(origins.max()))
        chosen = np.ones((len(series), self.horizon), bool) if wanted is None else wanted

        def part(some: slice) -> Windows:
            with np.errstate(all="ignore"):
                return self._windows(panel, series[some], origins[some], chosen[some], width)

        size = max(1, _CELLS_AT_ONCE // (width + self.horizon))
        return Windows.joined(parallel_map(part, blocks(len(series), size)))

    def _windows(
        self, panel: Panel, series: Array, origins: Array, wanted: Array, width: int
    ) -> Windows:
        horizon, places = (
            self.horizon,
            panel.places(series, origins, np.arange(-width, self.horizon)),
        )
        past, actual = np.hsplit(panel.values_at(places), [width])
        empty = np.isnan(past).all(axis=1, keepdims=True)
        raw = Pasts.of(np.where(empty, 0.0, past), self.seasons)
        repeated = seasonal_naive(raw, self.season, horizon)
        known = np.where(places[..., None] >= 0, panel.known[places], np.nan)
        regressors, effects = self._regressors(known), np.zeros((len(series), horizon))
        if self.power == 1:  # a mean must count every value
            raw = raw.without_outliers(self.seasons, regressors[..., :width])
        pasts = raw
        if regressors.size:
            before, effects = np.hsplit(known_effects(raw, regressors, self.seasons), [width])
            # Missing values are filled in again, or a neighbour's offer would rub off on them.
            pasts = Pasts.of(np.where(raw.observed, raw.values - before, np.nan), self.seasons)
        fits = classical(pasts, self.seasons, horizon)
        base, spread, naive = fits.combination, *self._spreads(raw, fits)

        guesses = [base, fits.ets, fits.theta, seasonal_naive(raw, self.season, horizon) - effects]
        guesses += [*_guesses(pasts, fits, self.seasons, horizon), -effects]  # the last is zero
        distances = [guess - base for guess in guesses]
        distances += [base - (base - fits.term) / fits.factor, naive]
        distances += [base[:, -1:] - base[:, :1], *[effects] * bool(self.known)]
        columns = [_in_spreads(distance, spread) for distance in distances]
        columns[len(METHODS) :] = [c.clip(-_FARTHEST, _FARTHEST) for c in columns[len(METHODS) :]]
        columns += [
            np.arcsinh(_in_spreads(base, spread)),
            *fits.settings.T[:4, :, None],
            fits.share,
        ]
        columns += [np.log1p(np.arange(horizon)), np.log(raw.lengths)[:, None]]
        columns += [_mean(np.where(raw.observed, raw.values == 0, np.nan))]
        if self.dated:
            parts = calendar(panel.times[places[:, width:]].reshape(-1, 1))
            columns += list(parts.T.reshape(-1, *base.shape))
        numbers = [j for j, column in enumerate(self.known) if column.kind == "number"]
        columns += [
            known[:, width:, j] - _mean(known[:, :width, j][:, -_MEANS[4] :]) for j in numbers
        ]
        columns = [*map(np.nan_to_num, columns), *np.moveaxis(known[:, width:], 2, 0)]

        floor = np.where((past < 0).any(axis=1, keepdims=True), -np.inf, 0.0)
        about = (
            series[:, None],
            origins[:, None],
            np.arange(horizon),
            actual,
            base + effects,
            spread,
        )
        kept = wanted & ~empty
        features = np.column_stack([np.broadcast_to(c, base.shape)[kept] for c in columns])
        return Windows(
            features,
            *(np.broadcast_to(a, base.shape)[kept] for a in (*about, naive, floor, repeated)),
        )

    def _regressors(self, known: Array) -> Array:
        """[windows, columns, steps]: the known numbers, and a 0 or 1 for each level of a few."""
        columns = []
        for values, column in zip(np.moveaxis(known, 2, 0), self.known, strict=True):
            if column.kind == "number":
                columns.append(values)
            elif len(column.levels) <= _MOST_LEVELS:  # a blank is a level too: no holiday, say
                columns += [1.0 * (values == code) for code in range(len(column.levels))]
        return np.stack(columns, axis=1) if columns else known[..., :0].swapaxes(1, 2)

    def _spreads(self, pasts: Pasts, fits: Fits) -> tuple[Array, Array]:
        """The error to expect at each step ahead; and that of seasonal naive in the past."""
        y, season = pasts.values, self.season
        errors = np.abs(y[:, season:] - y[:, : max(0, pasts.width - season)])
        short = pasts.lengths[:, None] <= season
        naive = np.where(short, *(_mean(e**self.power) for e in (np.abs(np.diff(y)), errors)))
        naive = np.nan_to_num(naive) ** (1 / self.power)
        spread = np.hypot(fits.deviation, fits.share * (fits.ets - fits.theta))
        guess = _UNKNOWN_SPREAD * np.abs(y[:, -1:]) * np.sqrt(np.arange(1, self.horizon + 1))
        spread = np.where(pasts.lengths[:, None] < _FEWEST_FOR_SPREAD, guess, spread)
        spread = np.maximum(spread, _LEAST_SPREAD * naive)
        return np.where(spread > _ROUNDING * _mean(np.abs(y)), spread, 0.0), naive
