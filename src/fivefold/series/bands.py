"""Bands around a forecast, from the errors of the backtest and the test.

An error is measured in its row's width: the spread that the classical methods expect, times what a
gamma regression on a few signs of doubt makes of it. Its quantiles are found at each step ahead.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from fivefold.arrays import Array
from fivefold.series.windows import Windows

_TAIL = np.geomspace(0.0005, 0.02, 8)
_SHARES = np.concatenate([_TAIL, np.linspace(0.025, 0.975, 39), 1 - _TAIL[::-1]])
LEVEL = 0.8  # of the bands, unless another is asked for
_FEWEST_ERRORS = 300  # a step with fewer borrows those of the steps nearest to it
_RECENCY = 4  # an error counts as this power of its past's share: shorter pasts err more
# Before any backtest, errors follow Student's t, scaled to the normal's usual band. That counts as
# so many independent windows.
_DEGREES, _PRIOR_WINDOWS = 5, 5
_PRIOR = stdtrit(_DEGREES, _SHARES) * ndtri((1 + LEVEL) / 2) / stdtrit(_DEGREES, (1 + LEVEL) / 2)
# However many series there are, they share the backtest's few moments. So the errors' size, their
# tails and their lean to one side are each believed only so far.
_SIZE_TRUST, _TAILS_TRUST, _LEAN_TRUST = 0.7, 0.7, 0.5
_UNTESTED = 0.12  # a band widens as this power of how far its step is past the tested ones
_STRENGTH, _FEW_WINDOWS = 0.03, 200  # of the regression's penalty, which doubles at so few
_ROUNDS = 12
_FARTHEST, _MOST_MOVE = 5.0, 1.2  # an error over what is expected of it; the log of a width


@dataclass(frozen=True, eq=False)
class Forecasts:
    """Each array has an entry for each row of some windows."""

    series: Array
    position: Array  # in the series
    prediction: Array
    low: Array
    high: Array

    def __getitem__(self, rows: Array) -> "Forecasts":
        return Forecasts(*(getattr(self, one.name)[rows] for one in fields(self)))

    @classmethod
    def joined(cls, parts: list["Forecasts"]) -> "Forecasts":
        return cls(*(np.concatenate([getattr(p, one.name) for p in parts]) for one in fields(cls)))


def normal_reach(level: float) -> float:
    """In deviations, from the middle of a normal band to its end."""
    return float(ndtri((1 + level) / 2))


def _signs(windows: Windows, scaled: Array) -> Array:
    return np.column_stack([windows.signs, np.log1p(windows.step), np.log1p(np.abs(scaled))])


def _gamma_regression(X: Array, y: Array, weights: Array, strength: float) -> Array:
    """The slopes of log E[y], by Fisher scoring with a ridge penalty. `X` is centred."""
    X, weights = np.column_stack([np.ones(len(X)), X]), weights / weights.sum()
    penalty = np.diag([0.0] + [strength] * (X.shape[1] - 1))
    step = np.linalg.inv(X.T @ (weights[:, None] * X) + penalty)
    slopes = np.append(np.log(weights @ y + 1e-12), np.zeros(X.shape[1] - 1))
    for _ in range(_ROUNDS):
        ratios = (y / np.exp(X @ slopes)).clip(max=_FARTHEST)
        slopes += step @ (X.T @ (weights * (ratios - 1)) - penalty @ slopes)
    return slopes[1:]


def _shrunk(seen: Array, trust: float, tested: float) -> Array:
    """Quantiles between those `seen` and the prior's. Where errors were only seen at a share of
    the steps ahead, `tested`, small ones say that much less, and the band is wider."""
    low, high = np.interp([(1 - LEVEL) / 2, (1 + LEVEL) / 2], _SHARES, seen)
    size = max((high - low) / 2 / normal_reach(LEVEL), 1e-3)
    lean = (seen + seen[::-1]) / 2 / size
    shape = _PRIOR + trust * (_TAILS_TRUST * (seen / size - lean - _PRIOR) + _LEAN_TRUST * lean)
    return shape * size ** (_SIZE_TRUST * trust * (tested if size < 1 else 1)) / tested**_UNTESTED


@dataclass(frozen=True, eq=False)
class Bands:
    shares: Array
    quantiles: Array  # [steps ahead, shares], in widths
    regression: Array | None = None  # [4, signs]: their slopes, means, least and greatest values

    @classmethod
    def of(
        cls, unseen: list[tuple[Windows, Array, Array]], horizon: int, independent: float
    ) -> "Bands":
        """From windows, each with its forecasts in spreads and the share of its series that was
        past. They are worth so many `independent` forecasts."""
        bands, parts = cls(_SHARES, np.tile(_PRIOR, (horizon, 1))), []
        for windows, scaled, past in unseen:
            own = windows.step, windows.scaled(windows.actual) - scaled, past**_RECENCY
            used = ~np.isnan(windows.actual) & (windows.spread > 0) & (past > 0)
            parts.append(np.column_stack([*own, _signs(windows, scaled)])[used])
        if not sum(map(len, parts)):
            return bands
        rows = np.vstack(parts)
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
        (steps, errors, weights), signs = rows.T[:3], rows[:, 3:]
        centre = np.average(signs, axis=0, weights=weights)
        strength = _STRENGTH * (1 + _FEW_WINDOWS / max(independent, 1))
        slopes = _gamma_regression(signs - centre, np.abs(errors), weights, strength)
        bands = replace(bands, regression=np.stack([slopes, centre, signs.min(0), signs.max(0)]))
        errors = errors / bands._widths(signs)

        edges, reaches = np.searchsorted(steps, np.arange(horizon + 1)), np.arange(horizon)
        trust = independent / (independent + _PRIOR_WINDOWS)
        for step in range(horizon):
            starts = edges[(step - reaches).clip(0)]
            ends = edges[(step + reaches + 1).clip(max=horizon)]
            reach = np.argmax(ends - starts >= min(_FEWEST_ERRORS, len(errors)))
            near = slice(starts[reach], ends[reach])
            seen = np.quantile(errors[near], _SHARES, method="inverted_cdf", weights=weights[near])
            bands.quantiles[step] = _shrunk(seen, trust, min(1, (steps[-1] + 1) / (step + 1)))
        return bands

    def _widths(self, signs: Array) -> Array:
        """In spreads."""
        if self.regression is None:
            return np.ones(len(signs))
        slopes, centre, least, most = self.regression
        return np.exp(((signs.clip(least, most) - centre) @ slopes).clip(-_MOST_MOVE, _MOST_MOVE))

    def around(self, windows: Windows, scaled: Array, level: float) -> Array:
        """[3, rows], in the series' own units: the forecasts, and the ends of their bands."""
        low, high = (
            np.array([np.interp(share, self.shares, row) for row in self.quantiles])
            for share in ((1 - level) / 2, (1 + level) / 2)
        )
        moves = np.stack([0 * low, low.clip(max=0), high.clip(min=0)])[:, windows.step]
        return windows.unscaled(scaled + moves * self._widths(_signs(windows, scaled)))

    def mixed(
        self, windows: Windows, scaled: Array, level: float, mix: Callable[..., Array], its: Array
    ) -> Array:
        """`around`, mixed with another's forecasts and usual band. At another level, the ends move
        as these do. Where nothing varies, or the other has no answer, these stand."""
        usual, ours = (self.around(windows, scaled, one) for one in (LEVEL, level))
        ends = mix(usual, np.where((windows.spread > 0) & np.isfinite(its), its, usual))
        # An end just above 0 would leave out every day without a sale.
        ends[1] = np.where(usual[1] <= windows.floor, windows.floor, ends[1])
        ratio = np.ones(len(scaled))
        np.divide(ours[2] - ours[1], usual[2] - usual[1], out=ratio, where=usual[2] > usual[1])
        down, up = (ends[1] - ends[0]).clip(max=0), (ends[2] - ends[0]).clip(0)
        return windows.bounded(ends[0] + ratio * np.stack([0 * up, down, up]))
