"""Quick measures of which columns tell most about the target, for choosing derived features."""

import numpy as np

from fivefold.arrays import Array

_BINS = 10
MOST_CLASSES = 6


def spaced(count: int, most: int) -> slice:
    """At most `most` evenly spaced rows."""
    return slice(None, None, -(-count // most))


def targets_of(y: Array, sample: Array | None = None) -> Array:
    """The target as z-scored columns: a number, or indicators of the commonest classes.

    Any `sample` of the target sets those classes and the scale.
    """
    each = [y[:, None]] if sample is None else [y[:, None], sample[:, None]]
    if y.dtype.kind != "f":
        counts = np.bincount(each[-1][:, 0])
        kept = np.argsort(-counts, kind="stable")[: 1 if len(counts) <= 2 else MOST_CLASSES]
        each = [1.0 * (own == kept) for own in each]
    spread = each[-1].std(axis=0)
    return (each[0] - each[-1].mean(axis=0)) / np.where(spread > 0, spread, 1)


def centred(totals: Array, lookups: int) -> tuple[Array, Array, float]:
    """From [cells, the target's sums and then the weight], where each row is in `lookups` cells:
    the sums about the overall mean, the cells' weights, and the rows' whole weight."""
    sums, counts = totals[:, :-1], totals[:, -1:].clip(min=0)
    weight = float(counts.sum()) or 1.0
    return sums - counts * sums.sum(axis=0) / weight, counts, weight / lookups


def quantiles(values: Array, levels: Array) -> Array:
    """[levels, columns], ignoring missing values; 0 for a column that has only missing values."""
    ordered = np.sort(np.ascontiguousarray(values.T), axis=1)
    last = np.maximum((ordered == ordered).sum(axis=1) - 1, 0)
    places = np.rint(np.outer(levels, last)).astype(np.intp)
    return np.nan_to_num(ordered[np.arange(len(ordered)), places])


def in_bins(values: Array) -> Array:
    """The number of each value's quantile bin; missing values have a bin of their own."""
    bins = (values == values).astype(np.uint8)
    for edge in quantiles(values, np.arange(1, _BINS) / _BINS):
        bins += values > edge
    return bins


def _effects(bins: Array, target: Array) -> tuple[Array, Array]:
    counts = np.bincount(bins)
    return np.bincount(bins, target) / np.maximum(counts, 1), counts


def most_telling(bins: Array, targets: Array, count: int) -> Array:
    """The `count` columns whose bins explain most variance, beyond what chance would."""
    explained = np.zeros(bins.shape[1])
    columns = np.ascontiguousarray(bins.T)
    for target in targets.T:
        variance = target.var()
        for j, column in enumerate(columns):
            means, counts = _effects(column, target)
            explained[j] += counts @ means**2 - variance * (np.count_nonzero(counts) - 1)
    return np.argsort(-explained, kind="stable")[:count]


def unexplained(bins: Array, targets: Array) -> Array:
    """What is left of the targets after an additive model on the bins, by backfitting."""
    rest = targets.T.copy()
    for target in rest:
        for column in 3 * list(bins.T):
            target -= _effects(column, target)[0][column]
    return rest.T
