"""Blocks for numbers and dates."""

from typing import Any, Literal

import numpy as np

from fivefold.arrays import Array
from fivefold.encoding.encoder import Block
from fivefold.encoding.quantities import LARGEST, Quantities
from fivefold.encoding.relevance import quantiles, spaced
from fivefold.tables.rows import Rows

Scaling = Literal["standard", "robust", "log", "range"]


def _sample(rows: Rows) -> Rows:
    """Enough rows to find quantiles."""
    return rows[spaced(len(rows), int(np.clip(1_000_000 // len(rows.columns), 500, 8000)))]


class Raw(Block):
    """For trees: gaps stay gaps. Taking off the median keeps the detail that float32 would lose."""

    def __init__(self, pairs: int = 0) -> None:
        self.pairs = pairs

    def learn(self, rows: Rows, y: Array, weights: Array | None, inner: Any) -> None:
        self.source_ = Quantities.learn(rows, y, cyclic=False, pairs=self.pairs)
        self.median_ = quantiles(self.source_(_sample(rows)), np.array([0.5]))[0]

    def transform(self, rows: Rows) -> Array:
        return np.clip(self.source_(rows) - self.median_, -LARGEST, LARGEST).astype(np.float32)


class Scaled(Block):
    """Numbers on a common scale, gaps at the median, then a flag for each column that has gaps.

    With u = (x − median) / unit, held to a little beyond the range seen in training:
    standard is u in standard deviations; range is u in units of the range, which keeps the
    proportions between pixels or ratings; robust is u in interquartile ranges, smoothly clipped
    as u / √(1 + (u / 3)²); log is asinh(u) for a small unit, which tames long tails.
    """

    def __init__(self, scaling: Scaling = "standard", pairs: int = 0) -> None:
        self.scaling = scaling
        self.pairs = pairs

    def learn(self, rows: Rows, y: Array, weights: Array | None, inner: Any) -> None:
        self.source_ = Quantities.learn(rows, y, cyclic=True, pairs=self.pairs)
        values, sample = self.source_(rows), self.source_(_sample(rows))
        lower, self.median_, upper = quantiles(sample, np.array([0.25, 0.5, 0.75]))
        low = np.fmin.reduce(values, initial=np.inf).clip(max=self.median_)
        high = np.fmax.reduce(values, initial=-np.inf).clip(min=self.median_)
        span, distance = high - low, np.abs(np.nan_to_num(sample - self.median_))
        if self.scaling == "standard":
            unit = np.maximum(np.sqrt((distance**2).mean(axis=0)), span / np.sqrt(2 * len(rows)))
        elif self.scaling == "range":
            unit = span / 3
        else:
            typical = quantiles(np.where(distance > 0, distance, np.nan), np.array([0.5]))[0]
            unit = (
                typical
                if self.scaling == "log"
                else np.where(upper > lower, upper - lower, typical)
            )
            unit = np.where(unit > 0, np.maximum(unit, span * 1e-12), span)
        self.factor_ = np.divide(1, unit, out=np.zeros_like(unit), where=unit > 1e-300)
        self.low_, self.high_ = low - 10 * span, high + 10 * span
        self.gaps_ = np.flatnonzero(np.isnan(values).any(axis=0))

    def transform(self, rows: Rows) -> Array:
        values = self.source_(rows)
        gaps = np.isnan(values)
        np.clip(values, self.low_, self.high_, out=values)
        values -= self.median_
        values *= self.factor_
        u = values.astype(np.float32)
        u[gaps] = 0
        if self.scaling == "robust":
            u /= np.sqrt(1 + u * u / 9)
        elif self.scaling == "log":
            u = np.arcsinh(u)
        return np.hstack([u, gaps[:, self.gaps_]]) if len(self.gaps_) else u


class Ramps(Block):
    """A linear spline: for each stretch between quantiles, a column that climbs from −½ to ½."""

    def __init__(self, knots: int = 8) -> None:
        self.knots = knots

    def learn(self, rows: Rows, y: Array, weights: Array | None, inner: Any) -> None:
        self.source_ = Quantities.learn(rows, y, cyclic=False, pairs=0)
        sample = self.source_(_sample(rows))
        levels = np.linspace(0, 1, self.knots + 1)
        # A value that many rows share would take most of the knots, so it counts only once.
        self.median_ = quantiles(sample, np.array([0.5]))[0]
        crowded = (sample == self.median_).mean(axis=0) > 0.5
        others = np.where(crowded & (sample == self.median_), np.nan, sample)
        knots = np.sort(np.vstack([quantiles(others, levels), self.median_]), axis=0).T
        widths = np.diff(knots, axis=1)
        useful = widths > 1e-300
        useful &= useful.sum(axis=1, keepdims=True) > 1  # one stretch is the column itself
        self.column_ = np.nonzero(useful)[0]
        self.middle_, self.slope_ = (knots[:, :-1] + widths / 2)[useful], 1 / widths[useful]

    def transform(self, rows: Rows) -> Array:
        values = self.source_(rows)
        ramps = np.take(np.where(np.isnan(values), self.median_, values), self.column_, axis=1)
        ramps -= self.middle_
        ramps *= self.slope_
        return np.clip(ramps, -0.5, 0.5, out=ramps).astype(np.float32)
