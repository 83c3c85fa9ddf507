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
from fivefold.runtime.conformal import LogResidualSpreadTerm, ResidualSpreadModel
from fivefold.tables.rows import Rows

# These two limits keep the fit to a few hundredths of a second.
_MAX_ROWS = 5000
_MAX_COLUMNS = 50
_MAX_BINS = 20
_MIN_ROWS_PER_BIN = 15
_MAX_SELECTED_SHAPES = 12
# The probability of wrongly adding a trend when the variance is constant; and, separately, of
# wrongly adding any other shape.
_SIGNIFICANCE_LEVEL = 0.1
_RESIDUAL_FLOOR = 0.02  # this share of the mean residual is added to each, so no spread is zero
_MAX_RESIDUAL_IN_SPREADS = 6.0  # residuals are capped here, so that one row cannot bend a curve
_FISHER_SCORING_STEPS = 6  # after each new shape


@dataclass(frozen=True, eq=False)
class _BinnedColumn:
    """One column cut into bins. An extra last bin, which has no knot, holds the missing values."""

    column_position: int | None
    knots: Array
    row_bins: Array  # each row's bin
    basis_functions: Array  # [shapes, bins]; the first is the trend

    @classmethod
    def from_values(cls, column: int | None, values: Array, ordered: bool) -> "_BinnedColumn":
        present = ~np.isnan(values)
        ranked = np.sort(values[present]) if present.any() else np.zeros(1)
        count = int(np.clip(len(ranked) // _MIN_ROWS_PER_BIN, 2, _MAX_BINS))
        middles = ranked[(2 * np.arange(count) + 1) * len(ranked) // (2 * count)]
        knots = np.unique(middles if ordered else ranked)[:_MAX_BINS]  # levels come commonest first
        nearest = np.searchsorted((knots[1:] + knots[:-1]) / 2, values)
        bins, every = np.where(present, nearest, len(knots)), np.eye(len(knots) + 1)
        if not ordered:
            return cls(column, knots, bins, np.vstack([0 * every[0], every]))
        sizes = np.bincount(bins, minlength=len(every))[:-1] + 1
        trend = np.append(ndtri((np.cumsum(sizes) - sizes / 2) / sizes.sum()), 0)
        steps = np.cumsum(every, axis=0)[:-2]
        return cls(column, knots, bins, np.vstack([trend, np.abs(trend), steps, every[-1]]))


def fit_spread(rows: Rows, predictions: Array, residuals: Array) -> ResidualSpreadModel:
    """Fits a model of each row's typical residual size. Row weights are ignored, because a few
    heavy rows would make the curves follow noise."""
    some = np.random.default_rng(0).permutation(len(rows))[:_MAX_ROWS]
    rows, sizes = rows[some], np.abs(residuals[some])
    if sizes.mean() == 0:
        return ResidualSpreadModel(())
    columns = [_BinnedColumn.from_values(None, predictions[some], ordered=True)] + [
        _BinnedColumn.from_values(j, rows.values[:, j], rows.columns[j].kind != "category")
        for j in _most_correlated_columns(rows, sizes)
    ]
    coefficients = _forward_select_coefficients(
        columns, sizes / sizes.mean() + _RESIDUAL_FLOOR, len(rows.columns) + 1
    )
    curves, cuts = [], np.cumsum([len(column.basis_functions) for column in columns])[:-1]
    for column, own in zip(columns, np.split(coefficients, cuts), strict=True):
        if own.any():
            heights = own @ column.basis_functions
            curves.append(
                LogResidualSpreadTerm(
                    column.column_position, column.knots, heights[:-1], float(heights[-1])
                )
            )
    return ResidualSpreadModel(tuple(curves))


def _most_correlated_columns(rows: Rows, sizes: Array) -> list[int]:
    """The positions of the columns that are most correlated with the residuals' sizes."""
    positions = np.array(rows.column_positions("number", "date", "category"), int)
    values = np.nan_to_num(rows.values[:, positions])
    values -= values.mean(axis=0)
    strength = np.abs(sizes @ values) / np.maximum(np.linalg.norm(values, axis=0), 1e-300)
    return sorted(positions[np.argsort(-strength)[:_MAX_COLUMNS]].tolist())


def _forward_select_coefficients(
    columns: list[_BinnedColumn], sizes: Array, columns_tried: int
) -> Array:
    """The coefficient of each shape of each column, which is zero unless the shape is selected.
    `columns` are the best of `columns_tried` columns."""
    shapes = sparse.block_diag([column.basis_functions for column in columns], "csr")
    firsts = np.cumsum([0] + [column.basis_functions.shape[1] for column in columns[:-1]])
    bins = np.stack([column.row_bins for column in columns]) + firsts[:, None]

    def totals(values: Array) -> Array:
        """The sum of `values` in each bin of each column."""
        return np.bincount(bins.ravel(), np.tile(values, len(bins)), shapes.shape[1])

    # Trends are the likeliest shapes and the fewest, so their critical value is lower.
    is_trend = np.concatenate([np.arange(len(column.basis_functions)) == 0 for column in columns])
    critical = (
        ndtri(_SIGNIFICANCE_LEVEL / 2 / columns_tried * np.where(is_trend, 1, is_trend.mean())) ** 2
    )
    counts = totals(np.ones(len(sizes)))
    squares = shapes.power(2) @ counts - (shapes @ counts) ** 2 / len(sizes)  # about the mean

    chosen: list[int] = []
    design, coefficients = np.ones((len(sizes), 1)), np.zeros(1)
    while True:
        coefficients, excess = _gamma_coefficients_and_residuals(design, sizes, coefficients)
        margins = (shapes @ totals(excess)) ** 2 / np.maximum(
            squares * excess.var(), 1e-9
        ) - critical
        margins[chosen] = 0
        if len(chosen) == _MAX_SELECTED_SHAPES or margins.max() <= 0:
            return np.bincount(np.array(chosen, int), coefficients[1:], len(critical))
        chosen.append(int(margins.argmax()))
        shape = shapes[[chosen[-1]]].toarray()[0][bins].sum(axis=0)
        design, coefficients = np.column_stack([design, shape]), np.append(coefficients, 0)


def _gamma_coefficients_and_residuals(design: Array, y: Array, at: Array) -> tuple[Array, Array]:
    """The coefficients b for which y ≈ exp(design b), and the centred relative residuals y /
    exp(design b) − 1."""

    def excess() -> Array:
        return np.minimum(y * np.exp(-design @ at), _MAX_RESIDUAL_IN_SPREADS) - 1

    inverse = np.linalg.pinv(design.T @ design)
    for _ in range(_FISHER_SCORING_STEPS):
        at = at + np.clip(inverse @ (excess() @ design), -1, 1)
    return at, excess() - excess().mean()
