"""Bands around a forecast, from the backtest's errors at each step ahead."""

from dataclasses import dataclass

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
_MOST_TRUST = 0.7  # however many series there are, they share the backtest's few moments


@dataclass(frozen=True, eq=False)
class Forecasts:
    """Each array has an entry for each row of some windows."""

    series: Array
    position: Array  # in the series
    prediction: Array
    low: Array
    high: Array


def _errors(windows: Windows, predictions: Array, lengths: Array) -> Array:
    """For each row that has one: its step, its error in spreads, and how much it counts."""
    weights = (windows.origin / lengths[windows.series]) ** _RECENCY
    rows = np.column_stack([windows.step, windows.scaled(windows.actual) - predictions, weights])
    return rows[~np.isnan(windows.actual) & (windows.spread > 0)]


@dataclass(frozen=True, eq=False)
class Bands:
    """Quantiles of the error, in units of each row's spread: [steps ahead, shares]."""

    shares: Array
    quantiles: Array

    @classmethod
    def of(
        cls, unseen: list[tuple[Windows, Array]], lengths: Array, horizon: int, independent: float
    ) -> "Bands":
        """From windows of series of these lengths, each with its predictions in spreads. They are
        worth so many `independent` forecasts."""
        quantiles = np.tile(_PRIOR, (horizon, 1))
        rows = np.vstack([np.empty((0, 3)), *(_errors(*part, lengths) for part in unseen)])
        steps, errors, weights = rows[np.argsort(rows[:, 0], kind="stable")].T
        edges, reaches = np.searchsorted(steps, np.arange(horizon + 1)), np.arange(horizon)
        trust = _MOST_TRUST * independent / (independent + _PRIOR_WINDOWS)
        for step in range(horizon if len(errors) else 0):
            starts = edges[(step - reaches).clip(0)]
            ends = edges[(step + reaches + 1).clip(max=horizon)]
            reach = np.argmax(ends - starts >= min(_FEWEST_ERRORS, len(errors)))
            near = slice(starts[reach], ends[reach])
            seen = np.quantile(errors[near], _SHARES, method="inverted_cdf", weights=weights[near])
            quantiles[step] += trust * (seen - quantiles[step])
        return cls(_SHARES, quantiles)

    def around(self, windows: Windows, scaled: Array, level: float) -> Forecasts:
        """The forecasts in the series' own units, each inside its band."""
        low, high = (
            np.array([np.interp(share, self.shares, row) for row in self.quantiles])
            for share in ((1 - level) / 2, (1 + level) / 2)
        )
        moves = 0.0, low.clip(max=0)[windows.step], high.clip(min=0)[windows.step]
        ends = (windows.unscaled(scaled + move) for move in moves)
        return Forecasts(windows.series, windows.origin + windows.step, *ends)
