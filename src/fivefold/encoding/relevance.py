"""Quick measures of how well columns predict the target, for choosing derived features."""

import numpy as np

from fivefold.arrays import Array

_QUANTILE_BINS = 10
MAX_ENCODED_CLASSES = 6


def evenly_spaced_slice(count: int, max_rows: int) -> slice:
    """Return a slice that takes at most `max_rows` evenly spaced rows out of `count`."""
    return slice(None, None, -(-count // max_rows))


def z_scored_targets(y: Array, sample: Array | None = None) -> Array:
    """Return the target as z-scored columns: the number, or indicators of the commonest classes.

    If a `sample` of the target is given, it decides the classes, the mean and the scale.
    """
    each = [y[:, None]] if sample is None else [y[:, None], sample[:, None]]
    if y.dtype.kind != "f":
        counts = np.bincount(each[-1][:, 0])
        kept = np.argsort(-counts, kind="stable")[: 1 if len(counts) <= 2 else MAX_ENCODED_CLASSES]
        each = [1.0 * (labels == kept) for labels in each]
    spread = each[-1].std(axis=0)
    return (each[0] - each[-1].mean(axis=0)) / np.where(spread > 0, spread, 1)


def centred_cell_totals(totals: Array, lookups: int) -> tuple[Array, Array, float]:
    """Return each cell's target sums about the overall mean, each cell's weight, and the rows'
    total weight.

    `totals` is [cells, the target's sums and then the weight]. Each row counts in `lookups` cells.
    """
    sums, counts = totals[:, :-1], totals[:, -1:].clip(min=0)
    weight = float(counts.sum()) or 1.0
    return sums - counts * sums.sum(axis=0) / weight, counts, weight / lookups


def column_quantiles(values: Array, levels: Array) -> Array:
    """Return quantiles as [levels, columns], ignoring missing values. An all-missing column gives
    0."""
    ordered = np.sort(np.ascontiguousarray(values.T), axis=1)
    last = np.maximum((ordered == ordered).sum(axis=1) - 1, 0)
    places = np.rint(np.outer(levels, last)).astype(np.intp)
    return np.nan_to_num(ordered[np.arange(len(ordered)), places])


def quantile_bin_indices(values: Array) -> Array:
    """Return the index of each value's quantile bin. Missing values have bin 0 to themselves."""
    bins = (values == values).astype(np.uint8)
    for edge in column_quantiles(values, np.arange(1, _QUANTILE_BINS) / _QUANTILE_BINS):
        bins += values > edge
    return bins


def _bin_means_and_counts(bins: Array, target: Array) -> tuple[Array, Array]:
    counts = np.bincount(bins)
    return np.bincount(bins, target) / np.maximum(counts, 1), counts


def most_predictive_indices(bins: Array, targets: Array, count: int) -> Array:
    """Return the `count` columns whose bins explain the most target variance beyond chance."""
    explained = np.zeros(bins.shape[1])
    columns = np.ascontiguousarray(bins.T)
    for target in targets.T:
        variance = target.var()
        for j, column in enumerate(columns):
            means, counts = _bin_means_and_counts(column, target)
            explained[j] += counts @ means**2 - variance * (np.count_nonzero(counts) - 1)
    return np.argsort(-explained, kind="stable")[:count]


def additive_residuals(bins: Array, targets: Array) -> Array:
    """Return the targets' residuals after backfitting an additive model on the bins."""
    residuals = targets.T.copy()
    for target in residuals:
        for column in 3 * list(bins.T):
            target -= _bin_means_and_counts(column, target)[0][column]
    return residuals.T
