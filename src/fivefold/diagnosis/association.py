"""Measures of association between two columns of any kinds, on a scale from 0 to 1."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from fivefold.arrays import Array
from fivefold.encoding.relevance import quantile_bin_indices
from fivefold.tables.rows import Rows

MIN_STRONG_ASSOCIATION = 0.8
_MAX_LEVEL_BINS = 32  # a category's rarer levels share one bin
_MAX_NUMBER_COLUMNS = 1000
_MAX_CATEGORY_COLUMNS = 50


@dataclass(frozen=True)
class RelatedPair:
    """Two related columns. Between numbers, `strength` is a rank correlation and has a sign."""

    first_column: str
    second_column: str
    strength: float
    both_numeric: bool


def standardised_ranks(values: Array) -> Array:
    """Returns each column's ranks as z-scores, with missing values at zero."""
    missing = np.isnan(values)
    centred = rankdata(np.where(missing, np.inf, values), axis=0) - ((~missing).sum(axis=0) + 1) / 2
    centred[missing] = 0
    spread = centred.std(axis=0)
    return centred / np.where(spread > 0, spread, 1)


def text_lengths(rows: Rows, position: int) -> Array:
    """Returns the number of characters in each of a column's texts, or NaN for a missing value."""
    counts = np.array([len(text) for text in rows.text_column(position)], float)
    return np.where(np.isnan(rows.values[:, position]), np.nan, counts)


def bin_columns(rows: Rows) -> Array:
    """Returns each cell's bin, [rows, columns]; bin 0 is for missing values.

    Numbers and text lengths are binned by decile, and categories by level.
    """
    values, categories = rows.values.copy(), rows.column_positions("category")
    for j in rows.column_positions("text"):
        values[:, j] = text_lengths(rows, j)
    bins = quantile_bin_indices(values).astype(np.intp)
    bins[:, categories] = np.fmax(values[:, categories] + 1, 0).clip(max=_MAX_LEVEL_BINS)
    return bins


def association_strength(bins: Array, target: Array) -> float:
    """Returns the square root of the share of target variance that the bins explain beyond chance.

    For a float target this is the correlation ratio. An integer target holds classes, whose
    indicators take the target's place (Goodman and Kruskal's τ).
    """
    count, sizes = len(bins), np.bincount(bins)
    if target.dtype.kind == "f":
        sums, squares = np.bincount(bins, target)[:, None], float(target @ target)
    else:
        classes = target.max() + 1
        sums = np.bincount(bins * classes + target, minlength=len(sizes) * classes)
        sums, squares = sums.reshape(-1, classes), count
    within = squares - ((sums**2).sum(axis=1) / np.maximum(sizes, 1)).sum()
    total, free = squares - (sums.sum(axis=0) ** 2).sum() / count, count - np.count_nonzero(sizes)
    if total <= 0 or free == 0:
        return 0.0
    return float(np.sqrt(np.clip(1 - (within / free) / (total / (count - 1)), 0, 1)))


def strongly_associated_pairs(rows: Rows, bins: Array, order: list[int]) -> list[RelatedPair]:
    """Returns the strongly associated pairs of columns, strongest first.

    If there are very many columns, only the first ones in `order` are compared.
    """
    names, kinds = [c.name for c in rows.columns], [c.kind for c in rows.columns]
    # A nearly constant column can agree with another by chance, on the strength of a few rows.
    varied = [j for j in order if np.bincount(bins[:, j]).max() < 0.98 * len(rows)]
    numbers = sorted([j for j in varied if kinds[j] in ("number", "date")][:_MAX_NUMBER_COLUMNS])
    categories = [j for j in varied if kinds[j] == "category"][:_MAX_CATEGORY_COLUMNS]

    z = standardised_ranks(rows.values[:, numbers])
    correlation = np.triu(z.T @ z / len(z), 1)
    pairs = [
        RelatedPair(
            names[numbers[a]], names[numbers[b]], float(correlation[a, b]), both_numeric=True
        )
        for a, b in np.argwhere(np.abs(correlation) >= MIN_STRONG_ASSOCIATION)
    ]
    for place, j in enumerate(categories):
        strengths = {k: association_strength(bins[:, j], z[:, a]) for a, k in enumerate(numbers)}
        for k in categories[place + 1 :]:
            strengths[k] = max(
                association_strength(bins[:, j], bins[:, k]),
                association_strength(bins[:, k], bins[:, j]),
            )
        pairs += [
            RelatedPair(names[j], names[k], s, False)
            for k, s in strengths.items()
            if s >= MIN_STRONG_ASSOCIATION
        ]
    return sorted(pairs, key=lambda pair: -abs(pair.strength))
