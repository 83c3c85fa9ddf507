"""Prediction bands around a forecast, estimated from the errors of the backtest and the test.

Each error is divided by its row's width: the error that the classical methods expect, times a
factor from a gamma regression on a few uncertainty features. The quantiles of these ratios are
estimated for each step ahead.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from fivefold.arrays import Array
from fivefold.series.windows import Windows

_TAIL = np.geomspace(0.0005, 0.02, 8)
_SHARES = np.concatenate([_TAIL, np.linspace(0.025, 0.975, 39), 1 - _TAIL[::-1]])
LEVEL = 0.8
_FEWEST_ERRORS = 300  # a step with fewer also uses the nearest steps' errors
# An error's weight is this power of the share of its series that was past: short pasts err more.
_RECENCY = 4
# The prior is Student's t, scaled to match the normal distribution's default band.
_DEGREES = 5
_PRIOR_WINDOWS = 5
_PRIOR = stdtrit(_DEGREES, _SHARES) * ndtri((1 + LEVEL) / 2) / stdtrit(_DEGREES, (1 + LEVEL) / 2)
# However many series there are, they share the backtest's few dates. So the observed size, tails
# and skew of the errors each get at most this weight against the prior.
_SIZE_TRUST = 0.7
_TAILS_TRUST = 0.7
_LEAN_TRUST = 0.5
# Past the tested steps, a band widens as this power of (step ahead / last tested step).
_UNTESTED = 0.12
_STRENGTH = 0.03
_FEW_WINDOWS = 200
_ROUNDS = 12
_FARTHEST = 5.0
_MOST_MOVE = 1.2


@dataclass(frozen=True, eq=False)
class Forecasts:
    """Forecasts with their bands. Each array has one entry per series and step that is forecast."""

    series: Array
    position: Array  # the step's index within its series
    prediction: Array
    low: Array
    high: Array

    def __getitem__(self, rows: Array) -> "Forecasts":
        return Forecasts(*(getattr(self, one.name)[rows] for one in fields(self)))

    @classmethod
    def joined(cls, parts: list["Forecasts"]) -> "Forecasts":
        return cls(*(np.concatenate([getattr(p, one.name) for p in parts]) for one in fields(cls)))


def normal_reach(level: float) -> float:
    """Returns the half-width, in standard deviations, of a normal interval with this coverage."""
    return float(ndtri((1 + level) / 2))


def _signs(windows: Windows, scaled: Array) -> Array:
    return np.column_stack([windows.signs, np.log1p(windows.step), np.log1p(np.abs(scaled))])


def _gamma_regression(X: Array, y: Array, weights: Array, strength: float) -> Array:
    """Returns the slopes of log E[y], by Fisher scoring with a ridge penalty. `X` is centred."""
    X, weights = np.column_stack([np.ones(len(X)), X]), weights / weights.sum()
    penalty = np.diag([0.0] + [strength] * (X.shape[1] - 1))
    step = np.linalg.inv(X.T @ (weights[:, None] * X) + penalty)
    slopes = np.append(np.log(weights @ y + 1e-12), np.zeros(X.shape[1] - 1))
    for _ in range(_ROUNDS):
        ratios = (y / np.exp(X @ slopes)).clip(max=_FARTHEST)
        slopes += step @ (X.T @ (weights * (ratios - 1)) - penalty @ slopes)
    return slopes[1:]


def _shrunk(seen: Array, trust: float, tested: float) -> Array:
    """Returns error quantiles that lie between the `observed` ones and the prior's.

    A `tested_share` below 1 means that the tests covered only that share of the way to this step
    ahead. Small observed errors then count for less, and the band is wider.
    """
    low, high = np.interp([(1 - LEVEL) / 2, (1 + LEVEL) / 2], _SHARES, seen)
    size = max((high - low) / 2 / normal_reach(LEVEL), 1e-3)
    lean = (seen + seen[::-1]) / 2 / size
    shape = _PRIOR + trust * (_TAILS_TRUST * (seen / size - lean - _PRIOR) + _LEAN_TRUST * lean)
    return shape * size ** (_SIZE_TRUST * trust * (tested if size < 1 else 1)) / tested**_UNTESTED


@dataclass(frozen=True, eq=False)
class Bands:
    """The quantiles of the errors at each step ahead, and a regression for each row's width."""

    shares: Array  # the quantile levels
    quantiles: Array  # [steps ahead, levels], in units of a row's width
    regression: Array | None = None  # [4, features]: slopes, means, minima and maxima

    @classmethod
    def of(
        cls, unseen: list[tuple[Windows, Array, Array]], horizon: int, independent: float
    ) -> "Bands":
        """Fits the bands to held-out errors.

        Each item of `held_out` holds rows, their standardised forecasts, and the share of each
        row's series that was past. Together they count as `effective_windows` independent
        forecasts.
        """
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
        """Returns each row's width as a multiple of its expected error."""
        if self.regression is None:
            return np.ones(len(signs))
        slopes, centre, least, most = self.regression
        return np.exp(((signs.clip(least, most) - centre) @ slopes).clip(-_MOST_MOVE, _MOST_MOVE))

    def around(self, windows: Windows, scaled: Array, level: float) -> Array:
        """Returns [3, rows], in the series' units: each forecast and the two ends of its band."""
        low, high = (
            np.array([np.interp(share, self.shares, row) for row in self.quantiles])
            for share in ((1 - level) / 2, (1 + level) / 2)
        )
        moves = np.stack([0 * low, low.clip(max=0), high.clip(min=0)])[:, windows.step]
        return windows.unscaled(scaled + moves * self._widths(_signs(windows, scaled)))

    def mixed(
        self, windows: Windows, scaled: Array, level: float, mix: Callable[..., Array], its: Array
    ) -> Array:
        """Returns `forecast_with_band`, mixed with a pretrained model's forecast and default band.

        At another `level`, the mixed band is stretched by the same ratio as the unmixed band. Rows
        whose past is constant, or for which the pretrained model has no forecast, are not mixed.
        """
        usual, ours = (self.around(windows, scaled, one) for one in (LEVEL, level))
        ends = mix(usual, np.where((windows.spread > 0) & np.isfinite(its), its, usual))
        # A lower end just above 0 would exclude every day without a sale.
        ends[1] = np.where(usual[1] <= windows.floor, windows.floor, ends[1])
        ratio = np.ones(len(scaled))
        np.divide(ours[2] - ours[1], usual[2] - usual[1], out=ratio, where=usual[2] > usual[1])
        down, up = (ends[1] - ends[0]).clip(max=0), (ends[2] - ends[0]).clip(0)
        return windows.bounded(ends[0] + ratio * np.stack([0 * up, down, up]))
