"""Generates the synthetic donor rows that missing values are imputed from.

The rows are drawn from a Gaussian copula of the training rows, so they reveal only each column's
distribution and each pair's correlation.
"""

from collections.abc import Collection

import numpy as np
from scipy.special import ndtr, ndtri

from fivefold.arrays import Array
from fivefold.encoding.relevance import evenly_spaced_slice, z_scored_targets
from fivefold.runtime.imputation import DonorImputer
from fivefold.tables.privacy import MIN_ANONYMOUS_COUNT
from fivefold.tables.rows import Rows
from fivefold.tables.units import SECONDS_PER_DAY

_DONOR_ROW_COUNT = 1024
_DONOR_QUANTILES_PER_COLUMN = 64
_MAX_COPULA_ROWS = 4000
_MAX_COPULA_CELLS = 1_000_000
_MAX_COPULA_COLUMNS = 128
# With fewer missing values than both of these, a learner cannot learn what a missing value means.
_FEW_MISSING_COUNT = 20
_FEW_MISSING_SHARE = 0.02
# A date further outside the training range than both of these is likely a typo or a sentinel.
_OUTLIER_DATE_RANGE_WIDTHS = 4  # in widths of that range
_OUTLIER_DATE_SECONDS = 5 * 365 * SECONDS_PER_DAY
_LEVEL_MEAN_PRIOR_ROWS = 3  # pseudo-rows that pull a level's mean target to the overall mean


def build_donor_imputer(rows: Rows, y: Array, monotonic: Collection[int]) -> DonorImputer | None:
    """Returns an imputer that holds synthetic donor rows. Returns None if every column has enough
    missing values for the learners to learn what they mean.

    A `monotonic` column plays no part in choosing a row's donors, since that could break the
    constraint.
    """
    positions = np.array(rows.column_positions("number", "date", "category"), np.intp)
    missing = np.isnan(rows.values).sum(axis=0)
    complete = (missing < _FEW_MISSING_COUNT) & (missing <= _FEW_MISSING_SHARE * len(rows))
    if not complete[positions].any():
        return None
    sampled = evenly_spaced_slice(
        len(rows), int(np.clip(_MAX_COPULA_CELLS // len(positions), 200, _MAX_COPULA_ROWS))
    )
    values, target = rows.values[sampled], z_scored_targets(y)[sampled, 0]
    means = {
        j: _level_target_means(values[:, j], target, rows, j)
        for j in rows.column_positions("category")
    }
    numbers = values.copy()
    for j, own in means.items():
        known = values[:, j] >= 0
        numbers[:, j] = np.where(known, own[np.where(known, values[:, j], 0).astype(int)], np.nan)
    positions = _most_predictive_columns(
        numbers, target, positions[~np.isnan(numbers[:, positions]).all(0)]
    )
    values, numbers = values[:, positions], numbers[:, positions]
    is_category, centre, spread = np.isin(positions, [*means]), *_column_means_and_stds(numbers)
    sizes = np.array([len(means.get(j, ())) for j in positions])
    has_weight = (spread > 0) & ~np.isin(positions, [*monotonic])
    dates = positions[
        np.isin(positions, rows.column_positions("date")) & complete[positions] & has_weight
    ]
    low, high = (end.reduce(rows.values[:, dates]) for end in (np.fmin, np.fmax))
    reach = np.maximum(_OUTLIER_DATE_RANGE_WIDTHS * (high - low), _OUTLIER_DATE_SECONDS)
    return DonorImputer(
        positions,
        complete[positions],
        np.column_stack(list(map(_equally_likely_values, values.T, numbers.T, is_category))),
        _sample_copula(np.column_stack(list(map(_normal_scores, numbers.T)))),
        np.concatenate([*(means[j] for j in positions[is_category]), [0.0]]),
        np.where(is_category, np.cumsum(sizes) - sizes, -1),
        centre,
        np.divide(1, spread, out=np.zeros_like(spread), where=has_weight),
        dates,
        np.array([low - reach, high + reach]),
    )


def _level_target_means(codes: Array, target: Array, rows: Rows, position: int) -> Array:
    known, count = codes >= 0, len(rows.columns[position].levels)
    levels = codes[known].astype(np.intp)
    sums, sizes = np.bincount(levels, target[known], count), np.bincount(levels, minlength=count)
    return sums / (sizes + _LEVEL_MEAN_PRIOR_ROWS)


def _column_means_and_stds(numbers: Array) -> tuple[Array, Array]:
    return np.nanmean(numbers, axis=0), np.nanstd(numbers, axis=0)


def _most_predictive_columns(numbers: Array, target: Array, positions: Array) -> Array:
    if len(positions) <= _MAX_COPULA_COLUMNS:
        return positions
    centre, spread = _column_means_and_stds(own := numbers[:, positions])
    strength = np.abs(target @ np.nan_to_num(own - centre)) / np.maximum(spread, 1e-300)
    return np.sort(positions[np.argsort(-strength, kind="stable")[:_MAX_COPULA_COLUMNS]])


def _equally_likely_values(values: Array, numbers: Array, is_category: bool) -> Array:
    """Returns equally likely values of a column, in rising order of their `numbers`. Each value is
    a category's level, or the mean of several numbers."""
    ranked = values[np.argsort(numbers, kind="stable")[: np.count_nonzero(~np.isnan(numbers))]]
    shares = (np.arange(_DONOR_QUANTILES_PER_COLUMN) + 0.5) / _DONOR_QUANTILES_PER_COLUMN
    if is_category:
        return ranked[(shares * len(ranked)).astype(int)]
    count = int(np.clip(len(ranked) // MIN_ANONYMOUS_COUNT, 1, _DONOR_QUANTILES_PER_COLUMN))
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


def _sample_copula(scores: Array) -> Array:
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
    normal = np.random.default_rng(0).standard_normal((_DONOR_ROW_COUNT, len(root))) @ root
    return np.minimum(
        ndtr(normal) * _DONOR_QUANTILES_PER_COLUMN, _DONOR_QUANTILES_PER_COLUMN - 1
    ).astype(np.uint8)
