"""Measures of association between two columns of any kinds, on a scale from 0 to 1."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from fivefold.arrays import Array
from fivefold.encoding.relevance import in_bins
from fivefold.tables.rows import Rows

STRONG = 0.8
_LEVELS = 32  # a category's rarer levels share one bin
_MOST_NUMBERS = 1000
_MOST_CATEGORIES = 50


@dataclass(frozen=True)
class Pair:
    """Two related columns. Between numbers, `strength` is a rank correlation and has a sign."""

    first: str
    second: str
    strength: float
    numbers: bool


def ranks(values: Array) -> Array:
    """Returns each column's ranks as z-scores, with missing values at zero."""
    missing = np.isnan(values)
    centred = rankdata(np.where(missing, np.inf, values), axis=0) - ((~missing).sum(axis=0) + 1) / 2
    centred[missing] = 0
    spread = centred.std(axis=0)
    return centred / np.where(spread > 0, spread, 1)


def lengths(rows: Rows, position: int) -> Array:
    """Returns the number of characters in each of a column's texts, or NaN for a missing value."""
    counts = np.array([len(text) for text in rows.text(position)], float)
    return np.where(np.isnan(rows.values[:, position]), np.nan, counts)


def bins_of(rows: Rows) -> Array:
    """Returns each cell's bin, [rows, columns]; bin 0 is for missing values.

    Numbers and text lengths are binned by decile, and categories by level.
    """
    values, categories = rows.values.copy(), rows.positions("category")
    for j in rows.positions("text"):
        values[:, j] = lengths(rows, j)
    bins = in_bins(values).astype(np.intp)
    bins[:, categories] = np.fmax(values[:, categories] + 1, 0).clip(max=_LEVELS)
    return bins


def strength(bins: Array, target: Array) -> float:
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


def related(rows: Rows, bins: Array, order: list[int]) -> list[Pair]:
    """Returns the strongly associated pairs of columns, strongest first.

    If there are very many columns, only the first ones in `order` are compared.
    """
    names, kinds = [c.name for c in rows.columns], [c.kind for c in rows.columns]
    # A nearly constant column can agree with another by chance, on the strength of a few rows.
    varied = [j for j in order if np.bincount(bins[:, j]).max() < 0.98 * len(rows)]
    numbers = sorted([j for j in varied if kinds[j] in ("number", "date")][:_MOST_NUMBERS])
    categories = [j for j in varied if kinds[j] == "category"][:_MOST_CATEGORIES]

    z = ranks(rows.values[:, numbers])
    correlation = np.triu(z.T @ z / len(z), 1)
    pairs = [
        Pair(names[numbers[a]], names[numbers[b]], float(correlation[a, b]), numbers=True)
        for a, b in np.argwhere(np.abs(correlation) >= STRONG)
    ]
    for place, j in enumerate(categories):
        found = {k: strength(bins[:, j], z[:, a]) for a, k in enumerate(numbers)}
        for k in categories[place + 1 :]:
            found[k] = max(strength(bins[:, j], bins[:, k]), strength(bins[:, k], bins[:, j]))
        pairs += [Pair(names[j], names[k], s, False) for k, s in found.items() if s >= STRONG]
    return sorted(pairs, key=lambda pair: -abs(pair.strength))
