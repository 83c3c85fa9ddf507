"""Finds weak segments: sets of rows, each defined by one column, where a model's errors are larger.

Among hundreds of segments, some look bad by chance. So a few are picked on one set of rows, and
then tested and measured on another.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal, Self

import numpy as np
from scipy.special import stdtrit

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.diagnosis.inputs import DiagnosisInputs
from fivefold.tables.rows import Rows
from fivefold.task import HeldOutPredictions

_MAX_SAMPLE_ROWS = 20_000
_MAX_SAMPLE_CELLS = 2_000_000
_MAX_COLUMNS_SEARCHED = 40  # the most important ones; the others seldom define a weak segment
_MAX_LEVELS_SEARCHED = 20  # a category's commonest levels
_CUT_QUANTILES = (0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95)  # where a range may end
_CUT_SIGNIFICANT_DIGITS = 3  # cut points are rounded, so that they are easy to read
_MIN_ROW_SHARE = 0.02  # a smaller segment matters little
_MAX_ROW_SHARE = 0.6  # a larger one is most of the table
_MIN_INDEPENDENT_UNITS = 10  # rows, groups or time blocks, both inside and outside a segment
_MIN_ERROR_RATIO = 1.25  # to the error elsewhere; less is no weakness, however significant
_MIN_Z_SCORE = 2.0  # to be tested at all, as each test uses up some of the significance level
_MAX_SEGMENTS_TESTED = 4
_MAX_OVERLAP_SHARE = 0.5  # a segment with more of its rows in an earlier one repeats that one
_SIGNIFICANCE_LEVEL = 0.05  # the probability of reporting any segment if none is weak


@dataclass(frozen=True)
class Condition:
    """A test on one column: it equals a level, is missing, or lies in the range [`low`, `high`)."""

    column: str
    kind: Literal["level", "missing", "number", "date", "text"]  # "text" tests the length
    level: str = ""
    low: float | None = None
    high: float | None = None

    def row_mask(self, rows: Rows) -> Array:
        j = [column.name for column in rows.columns].index(self.column)
        values = _values_or_text_lengths(rows, j)
        if self.kind == "missing":
            return np.isnan(values)
        if self.kind == "level":
            return values == rows.columns[j].levels.index(self.level)
        low = -np.inf if self.low is None else self.low
        return (low <= values) & (values < (np.inf if self.high is None else self.high))


@dataclass(frozen=True)
class WeakSegment:
    """The rows that meet a condition, with their mean error and the mean error elsewhere.

    The error is the mean absolute error for numbers, or the share of wrong predictions for classes.
    """

    condition: Condition
    rows: int
    share: float
    error: float
    elsewhere: float


@dataclass(frozen=True, eq=False)
class _RowErrors:
    rows: Rows
    error_sizes: Array  # of each row's error
    weights: Array
    resampling_cluster_ids: Array

    @classmethod
    def from_predictions(
        cls, rows: Rows, held_out: HeldOutPredictions, chosen: Array, positions: Array | None = None
    ) -> Self:
        """Returns the errors of the `chosen` rows of `held_out`, or of a sample if there are very
        many.

        `positions` says where each row of `held_out` lies in `rows`.
        """
        max_rows = min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // len(rows.columns))
        chosen = np.sort(np.random.default_rng(0).permutation(chosen)[:max_rows])
        sample = held_out[chosen]
        sizes = sample.task.row_errors(sample.targets.y, sample.predictions, sample.threshold)
        rows = rows[chosen if positions is None else positions[chosen]]
        return cls(rows, sizes, sample.targets.weights, sample.cluster_ids)

    @property
    def error_size_variance(self) -> float:
        mean = np.average(self.error_sizes, weights=self.weights)
        return float(np.average((self.error_sizes - mean) ** 2, weights=self.weights))


def weak_segments(inputs: DiagnosisInputs, columns: list[int]) -> tuple[WeakSegment, ...]:
    """Returns the confirmed weak segments, largest error first.

    `columns` holds the positions of the columns to search, the most important first.
    """
    searched, fresh = _discovery_and_validation_errors(inputs)
    if (
        min(len(searched.error_sizes), len(fresh.error_sizes)) < 2 * _MIN_INDEPENDENT_UNITS
        or not searched.error_size_variance
    ):
        return ()
    picked = _pick_conditions(searched, columns[:_MAX_COLUMNS_SEARCHED])
    tested = (
        _confirm_segment(condition, fresh, _SIGNIFICANCE_LEVEL / len(picked))
        for condition in picked
    )
    return tuple(sorted(filter(None, tested), key=lambda segment: -segment.error))


def _discovery_and_validation_errors(inputs: DiagnosisInputs) -> tuple[_RowErrors, _RowErrors]:
    """Returns the errors to search (out-of-fold rows) and the errors to confirm on (test rows).

    Without a test, they are two halves of the out-of-fold rows.
    """
    unseen, rows = inputs.evaluation_predictions, inputs.evaluation_rows
    if inputs.oof_indices_and_predictions is not None:
        at, held_out = inputs.oof_indices_and_predictions
        searched = _RowErrors.from_predictions(
            inputs.training_rows, held_out, np.arange(len(at)), at
        )
        return searched, _RowErrors.from_predictions(rows, unseen, np.arange(len(rows)))
    half = (
        np.random.default_rng(0).permutation(unseen.cluster_ids.max() + 1)[unseen.cluster_ids] % 2
    )
    first, second = (
        _RowErrors.from_predictions(rows, unseen, np.flatnonzero(half == side)) for side in (0, 1)
    )
    return first, second


def _values_or_text_lengths(rows: Rows, j: int) -> Array:
    if rows.columns[j].kind != "text":
        return rows.values[:, j]
    return np.array([len(text) or np.nan for text in rows.text_column(j)], float)


def _cut_points(seen: Array, kind: str) -> Array:
    """Returns rounded cut points that have rows on both sides.

    A value that many rows share also gets a cut point just above it.
    """
    distinct = np.unique(seen)
    usual = np.quantile(seen, _CUT_QUANTILES, method="lower")
    values, counts = np.unique(usual, return_counts=True)
    crowded = values[(counts > 1) | (values == distinct[0])]
    after = np.searchsorted(distinct, crowded, side="right")
    cuts = np.union1d(values, distinct[after[after < len(distinct)]])
    if kind == "date":
        return cuts
    # Keep more digits where values lie close together far from zero, as years and latitudes do.
    spread = np.ptp(cuts) or np.ptp(distinct) or 1.0
    figures = _CUT_SIGNIFICANT_DIGITS + max(
        0, int(np.log10(max(np.abs(cuts).max() / spread, 1)) + 0.5)
    )
    return np.unique([float(f"{cut:.{figures}g}") for cut in cuts])


def _row_bins_and_candidate_conditions(
    rows: Rows, j: int
) -> tuple[Array, list[tuple[Condition, slice]]]:
    """Returns each row's bin, and each candidate condition with the slice of bins that meet it.

    Bin 0 is for missing values.
    """
    column, values = rows.columns[j], _values_or_text_lengths(rows, j)
    missing, conditions = np.isnan(values), [(Condition(column.name, "missing"), slice(0, 1))]
    if column.kind == "category":
        # Bin 1 is for unseen levels.
        for k, level in enumerate(column.levels[:_MAX_LEVELS_SEARCHED], start=2):
            conditions.append((Condition(column.name, "level", level), slice(k, k + 1)))
        return np.where(missing, 0, np.minimum(values, _MAX_LEVELS_SEARCHED) + 2).astype(
            np.intp
        ), conditions
    if missing.all():
        return np.zeros(len(values), np.intp), conditions
    cuts = _cut_points(values[~missing], column.kind)
    whole = replace(conditions[0][0], kind=column.kind)  # type: ignore[arg-type]
    for (a, low), (b, high) in combinations(enumerate([None, *cuts.tolist(), None], start=1), 2):
        if (low, high) != (None, None):
            conditions.append((replace(whole, low=low, high=high), slice(a, b)))
    return np.where(missing, 0, np.searchsorted(cuts, values, side="right") + 1), conditions


def _score_conditions(errors: _RowErrors, j: int) -> Iterator[tuple[float, Condition]]:
    """Yields the column's segments that are worth testing, each with the z-score of its excess
    error."""
    bins, candidates = _row_bins_and_candidate_conditions(errors.rows, j)
    weights, variance = errors.weights, errors.error_size_variance
    parts = None, weights, weights**2, weights * errors.error_sizes
    sums = np.array([np.bincount(bins, part, _MAX_LEVELS_SEARCHED + 3) for part in parts]).T
    running = np.vstack([np.zeros(len(parts)), sums.cumsum(axis=0)])
    inside = np.array([running[run.stop] - running[run.start] for _, run in candidates])
    count, weight, square, total = np.stack([inside, running[-1] - inside]).transpose(2, 0, 1)
    with np.errstate(all="ignore"):
        here, there = total / weight
        excess = (here - there) / np.sqrt(variance * (square / weight**2).sum(axis=0))
    share = weight[0] / weights.sum()
    eligible = (
        (count.min(axis=0) >= _MIN_INDEPENDENT_UNITS)
        & (share >= _MIN_ROW_SHARE)
        & (share <= _MAX_ROW_SHARE)
    )
    for k in np.flatnonzero(
        eligible & (here >= _MIN_ERROR_RATIO * there) & (excess >= _MIN_Z_SCORE)
    ):
        yield excess[k], candidates[k][0]


def _pick_conditions(errors: _RowErrors, columns: list[int]) -> list[Condition]:
    """Returns the segments with the highest z-scores, unless they mostly overlap a higher one."""
    best = []
    for j in columns:
        check_deadline()
        best += sorted(_score_conditions(errors, j), key=lambda pair: -pair[0])[:1]
    picked: dict[Condition, Array] = {}
    for _, condition in sorted(best, key=lambda pair: -pair[0]):
        inside = condition.row_mask(errors.rows)
        if all(other[inside].mean() <= _MAX_OVERLAP_SHARE for other in picked.values()):
            picked[condition] = inside
        if len(picked) == _MAX_SEGMENTS_TESTED:
            break
    return list(picked)


def _confirm_segment(condition: Condition, errors: _RowErrors, level: float) -> WeakSegment | None:
    """Returns the segment if a one-sided t test finds more error inside it than outside, else None.

    The test uses the larger of two variances: the cluster-robust (sandwich) one, and the pooled
    one, which stays valid when a few rows happen to have similar errors.
    """
    inside, sizes, weights = condition.row_mask(errors.rows), errors.error_sizes, errors.weights
    independent = min(
        len(np.unique(errors.resampling_cluster_ids[side])) for side in (inside, ~inside)
    )
    if independent < _MIN_INDEPENDENT_UNITS:
        return None
    totals = np.bincount(inside, weights)
    elsewhere, error = np.bincount(inside, weights * sizes) / totals
    contrast = weights / np.where(inside, totals[1], -totals[0])
    influence = np.bincount(
        errors.resampling_cluster_ids, contrast * (sizes - np.where(inside, error, elsewhere))
    )
    sandwich = influence @ influence * independent / (independent - 1)
    margin = stdtrit(independent - 1, 1 - level) * np.sqrt(
        max(sandwich, errors.error_size_variance * contrast @ contrast)
    )
    if error - elsewhere <= margin or error < _MIN_ERROR_RATIO * elsewhere:
        return None
    share = float(totals[1] / totals.sum())
    return WeakSegment(condition, int(inside.sum()), share, float(error), float(elsewhere))
