"""Learns how the size of residuals varies from row to row.

The model is additive in the log of the mean absolute residual, as in a gamma regression. Each
column is binned, and offers a few shapes (basis functions) over its bins. Forward selection adds a
shape only if its score test is significant after a correction for the number of shapes tried, so
noise of constant variance gets one constant spread.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from fivefold.arrays import Array
from fivefold.runtime.conformal import Curve, Spread
from fivefold.tables.rows import Rows

# These two limits keep the fit to a few hundredths of a second.
_MOST_ROWS = 5000
_MOST_COLUMNS = 50
_BINS = 20
_ROWS_A_BIN = 15
_MOST_SHAPES = 12
# The probability of wrongly adding a trend when the variance is constant; and, separately, of
# wrongly adding any other shape.
_LUCK = 0.1
_POOLED = 0.02  # this share of the mean residual is added to each, so no spread is zero
_OUTLIER = 6.0  # residuals are capped here, so that one row cannot bend a curve
_STEPS = 6  # after each new shape


@dataclass(frozen=True, eq=False)
class _Binned:
    """One column cut into bins. An extra last bin, which has no knot, holds the missing values."""

    column: int | None
    knots: Array
    bins: Array  # each row's bin
    shapes: Array  # [shapes, bins]; the first is the trend

    @classmethod
    def of(cls, column: int | None, values: Array, ordered: bool) -> "_Binned":
        present = ~np.isnan(values)
        ranked = np.sort(values[present]) if present.any() else np.zeros(1)
        count = int(np.clip(len(ranked) // _ROWS_A_BIN, 2, _BINS))
        middles = ranked[(2 * np.arange(count) + 1) * len(ranked) // (2 * count)]
        knots = np.unique(middles if ordered else ranked)[:_BINS]  # levels come commonest first
        nearest = np.searchsorted((knots[1:] + knots[:-1]) / 2, values)
        bins, every = np.where(present, nearest, len(knots)), np.eye(len(knots) + 1)
        if not ordered:
            return cls(column, knots, bins, np.vstack([0 * every[0], every]))
        sizes = np.bincount(bins, minlength=len(every))[:-1] + 1
        trend = np.append(ndtri((np.cumsum(sizes) - sizes / 2) / sizes.sum()), 0)
        steps = np.cumsum(every, axis=0)[:-2]
        return cls(column, knots, bins, np.vstack([trend, np.abs(trend), steps, every[-1]]))


def spread_of(rows: Rows, predictions: Array, residuals: Array) -> Spread:
    """Fits a model of each row's typical residual size. Row weights are ignored, because a few
    heavy rows would make the curves follow noise."""
    some = np.random.default_rng(0).permutation(len(rows))[:_MOST_ROWS]
    rows, sizes = rows[some], np.abs(residuals[some])
    if sizes.mean() == 0:
        return Spread(())
    columns = [_Binned.of(None, predictions[some], ordered=True)] + [
        _Binned.of(j, rows.values[:, j], rows.columns[j].kind != "category")
        for j in _promising(rows, sizes)
    ]
    amounts = _forward_selection(columns, sizes / sizes.mean() + _POOLED, len(rows.columns) + 1)
    curves, cuts = [], np.cumsum([len(column.shapes) for column in columns])[:-1]
    for column, own in zip(columns, np.split(amounts, cuts), strict=True):
        if own.any():
            heights = own @ column.shapes
            curves.append(Curve(column.column, column.knots, heights[:-1], float(heights[-1])))
    return Spread(tuple(curves))


def _promising(rows: Rows, sizes: Array) -> list[int]:
    """The positions of the columns that are most correlated with the residuals' sizes."""
    positions = np.array(rows.positions("number", "date", "category"), int)
    values = np.nan_to_num(rows.values[:, positions])
    values -= values.mean(axis=0)
    strength = np.abs(sizes @ values) / np.maximum(np.linalg.norm(values, axis=0), 1e-300)
    return sorted(positions[np.argsort(-strength)[:_MOST_COLUMNS]].tolist())


def _forward_selection(columns: list[_Binned], sizes: Array, tried: int) -> Array:
    """The coefficient of each shape of each column, which is zero unless the shape is selected.
    `columns` are the best of `columns_tried` columns."""
    shapes = sparse.block_diag([column.shapes for column in columns], "csr")
    firsts = np.cumsum([0] + [column.shapes.shape[1] for column in columns[:-1]])
    bins = np.stack([column.bins for column in columns]) + firsts[:, None]

    def totals(values: Array) -> Array:
        """The sum of `values` in each bin of each column."""
        return np.bincount(bins.ravel(), np.tile(values, len(bins)), shapes.shape[1])

    # Trends are the likeliest shapes and the fewest, so their critical value is lower.
    is_trend = np.concatenate([np.arange(len(column.shapes)) == 0 for column in columns])
    bars = ndtri(_LUCK / 2 / tried * np.where(is_trend, 1, is_trend.mean())) ** 2
    counts = totals(np.ones(len(sizes)))
    squares = shapes.power(2) @ counts - (shapes @ counts) ** 2 / len(sizes)  # about the mean

    chosen: list[int] = []
    design, amounts = np.ones((len(sizes), 1)), np.zeros(1)
    while True:
        amounts, excess = _gamma_regression(design, sizes, amounts)
        margins = (shapes @ totals(excess)) ** 2 / np.maximum(squares * excess.var(), 1e-9) - bars
        margins[chosen] = 0
        if len(chosen) == _MOST_SHAPES or margins.max() <= 0:
            return np.bincount(np.array(chosen, int), amounts[1:], len(bars))
        chosen.append(int(margins.argmax()))
        shape = shapes[[chosen[-1]]].toarray()[0][bins].sum(axis=0)
        design, amounts = np.column_stack([design, shape]), np.append(amounts, 0)


def _gamma_regression(design: Array, y: Array, at: Array) -> tuple[Array, Array]:
    """The coefficients b for which y ≈ exp(design b), and the centred relative residuals y /
    exp(design b) − 1."""

    def excess() -> Array:
        return np.minimum(y * np.exp(-design @ at), _OUTLIER) - 1

    inverse = np.linalg.pinv(design.T @ design)
    for _ in range(_STEPS):
        at = at + np.clip(inverse @ (excess() @ design), -1, 1)
    return at, excess() - excess().mean()
