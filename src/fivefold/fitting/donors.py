"""Generates the synthetic donor rows that missing values are imputed from.

The rows are drawn from a Gaussian copula of the training rows, so they reveal only each column's
distribution and each pair's correlation.
"""

from collections.abc import Collection

import numpy as np
from scipy.special import ndtr, ndtri

from fivefold.arrays import Array
from fivefold.encoding.relevance import spaced, targets_of
from fivefold.runtime.imputing import Donors
from fivefold.runtime.numbers import DAY
from fivefold.tables.private import FEWEST
from fivefold.tables.rows import Rows

_DONORS = 1024
_CHOICES = 64
_MOST_ROWS = 4000
_MOST_CELLS = 1_000_000
_MOST_COLUMNS = 128
# With fewer missing values than both of these, a learner cannot learn what a missing value means.
_FEW_BLANKS = 20
_FEW_BLANKS_SHARE = 0.02
# A date further outside the training range than both of these is likely a typo or a sentinel.
_FAR_SPANS = 4  # in widths of that range
_FAR_SECONDS = 5 * 365 * DAY
_SHRINKAGE = 3  # pseudo-rows that pull a level's mean target to the overall mean


def donors_of(rows: Rows, y: Array, monotonic: Collection[int]) -> Donors | None:
    """Returns synthetic donor rows, or None if no column would need them.

    A `monotonic` column plays no part in choosing a row's donors, since that could break the
    constraint.
    """
    positions = np.array(rows.positions("number", "date", "category"), np.intp)
    blanks = np.isnan(rows.values).sum(axis=0)
    complete = (blanks < _FEW_BLANKS) & (blanks <= _FEW_BLANKS_SHARE * len(rows))
    if not complete[positions].any():
        return None
    some = spaced(len(rows), int(np.clip(_MOST_CELLS // len(positions), 200, _MOST_ROWS)))
    values, target = rows.values[some], targets_of(y)[some, 0]
    means = {j: _means(values[:, j], target, rows, j) for j in rows.positions("category")}
    numbers = values.copy()
    for j, own in means.items():
        known = values[:, j] >= 0
        numbers[:, j] = np.where(known, own[np.where(known, values[:, j], 0).astype(int)], np.nan)
    positions = _most_telling(numbers, target, positions[~np.isnan(numbers[:, positions]).all(0)])
    values, numbers = values[:, positions], numbers[:, positions]
    levelled, centre, spread = np.isin(positions, [*means]), *_moments(numbers)
    sizes = np.array([len(means.get(j, ())) for j in positions])
    has_say = (spread > 0) & ~np.isin(positions, [*monotonic])
    dates = positions[np.isin(positions, rows.positions("date")) & complete[positions] & has_say]
    low, high = (end.reduce(rows.values[:, dates]) for end in (np.fmin, np.fmax))
    reach = np.maximum(_FAR_SPANS * (high - low), _FAR_SECONDS)
    return Donors(
        positions,
        complete[positions],
        np.column_stack(list(map(_choices, values.T, numbers.T, levelled))),
        _drawn(np.column_stack(list(map(_normal_scores, numbers.T)))),
        np.concatenate([*(means[j] for j in positions[levelled]), [0.0]]),
        np.where(levelled, np.cumsum(sizes) - sizes, -1),
        centre,
        np.divide(1, spread, out=np.zeros_like(spread), where=has_say),
        dates,
        np.array([low - reach, high + reach]),
    )


def _means(codes: Array, target: Array, rows: Rows, position: int) -> Array:
    known, count = codes >= 0, len(rows.columns[position].levels)
    levels = codes[known].astype(np.intp)
    sums, sizes = np.bincount(levels, target[known], count), np.bincount(levels, minlength=count)
    return sums / (sizes + _SHRINKAGE)


def _moments(numbers: Array) -> tuple[Array, Array]:
    return np.nanmean(numbers, axis=0), np.nanstd(numbers, axis=0)


def _most_telling(numbers: Array, target: Array, positions: Array) -> Array:
    if len(positions) <= _MOST_COLUMNS:
        return positions
    centre, spread = _moments(own := numbers[:, positions])
    strength = np.abs(target @ np.nan_to_num(own - centre)) / np.maximum(spread, 1e-300)
    return np.sort(positions[np.argsort(-strength, kind="stable")[:_MOST_COLUMNS]])


def _choices(values: Array, numbers: Array, levelled: bool) -> Array:
    """Returns equally likely values of a column, in rising order of their `numbers`. Each value is
    a category's level, or the mean of several numbers."""
    ranked = values[np.argsort(numbers, kind="stable")[: np.count_nonzero(~np.isnan(numbers))]]
    shares = (np.arange(_CHOICES) + 0.5) / _CHOICES
    if levelled:
        return ranked[(shares * len(ranked)).astype(int)]
    count = int(np.clip(len(ranked) // FEWEST, 1, _CHOICES))
    starts = np.arange(count) * len(ranked) // count
    means = np.add.reduceat(ranked, starts) / np.diff(starts, append=len(ranked))
    return means[(shares * count).astype(int)]


def _normal_scores(numbers: Array) -> Array:
    """Returns rank-based normal scores. Ties share their mean score, and a missing value gets 0."""
    known, scores = ~np.isnan(numbers), np.zeros(len(numbers))
    _, tie, sizes = np.unique(numbers[known], return_inverse=True, return_counts=True)
    each = ndtri((np.arange(len(tie)) + 0.5) / len(tie))
    scores[known] = (np.add.reduceat(each, np.cumsum(sizes) - sizes) / sizes)[tie]
    return scores


def _drawn(scores: Array) -> Array:
    """Samples the Gaussian copula. Returns [donors, columns] positions among each column's values.

    Ties hide part of the correlation of the latent normal variables, so the observed correlation is
    scaled up.
    """
    covariance = scores.T @ scores / len(scores)
    kept = np.maximum(np.diag(covariance), 1e-12)
    correlation = np.clip(covariance / np.outer(kept, kept), -1, 1)
    np.fill_diagonal(correlation, 1)
    values, vectors = np.linalg.eigh(correlation)
    root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    root /= np.linalg.norm(root, axis=0)
    normal = np.random.default_rng(0).standard_normal((_DONORS, len(root))) @ root
    return np.minimum(ndtr(normal) * _CHOICES, _CHOICES - 1).astype(np.uint8)
