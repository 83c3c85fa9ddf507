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
from fivefold.task import HeldOut

_ROWS = 20_000
_CELLS = 2_000_000
_COLUMNS = 40  # the most important ones; the others seldom define a weak segment
_LEVELS = 20  # a category's commonest levels
_CUTS = (0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95)  # where a range may end
_FIGURES = 3  # cut points are rounded, so that they are easy to read
_MIN_ROW_SHARE = 0.02  # a smaller segment matters little
_MAX_ROW_SHARE = 0.6  # a larger one is most of the table
_FEWEST = 10  # rows, groups or time blocks, both inside and outside a segment
_RATIO = 1.25  # to the error elsewhere; less is no weakness, however significant
_PROMISING = 2.0  # each segment that is tested uses up some of the significance level
_PICKED = 4
_OVERLAP = 0.5  # a segment with more of its rows in an earlier one repeats that one
_LEVEL = 0.05  # the probability of reporting any segment if none is weak


@dataclass(frozen=True)
class Condition:
    """A test on one column: it equals a level, is missing, or lies in the range [`low`, `high`)."""

    column: str
    kind: Literal["level", "missing", "number", "date", "text"]  # "text" tests the length
    level: str = ""
    low: float | None = None
    high: float | None = None

    def holds(self, rows: Rows) -> Array:
        j = [column.name for column in rows.columns].index(self.column)
        values = _values(rows, j)
        if self.kind == "missing":
            return np.isnan(values)
        if self.kind == "level":
            return values == rows.columns[j].levels.index(self.level)
        low = -np.inf if self.low is None else self.low
        return (low <= values) & (values < (np.inf if self.high is None else self.high))


@dataclass(frozen=True)
class Segment:
    """The rows that meet a condition, with their mean error and the mean error elsewhere.

    The error is the mean absolute error for numbers, or the share of wrong predictions for classes.
    """

    condition: Condition
    rows: int
    share: float
    error: float
    elsewhere: float


@dataclass(frozen=True, eq=False)
class _Errors:
    rows: Rows
    sizes: Array  # of each row's error
    weights: Array
    clusters: Array

    @classmethod
    def of(cls, rows: Rows, held: HeldOut, chosen: Array, at: Array | None = None) -> Self:
        """Returns the errors of the `chosen` rows of `held_out`, or of a sample if there are very
        many.

        `positions` says where each row of `held_out` lies in `rows`.
        """
        most = min(_ROWS, _CELLS // len(rows.columns))
        chosen = np.sort(np.random.default_rng(0).permutation(chosen)[:most])
        some = held[chosen]
        sizes = some.task.errors(some.targets.y, some.predictions, some.threshold)
        rows = rows[chosen if at is None else at[chosen]]
        return cls(rows, sizes, some.targets.weights, some.clusters)

    @property
    def variance(self) -> float:
        mean = np.average(self.sizes, weights=self.weights)
        return float(np.average((self.sizes - mean) ** 2, weights=self.weights))


def weak_segments(inputs: DiagnosisInputs, columns: list[int]) -> tuple[Segment, ...]:
    """Returns the confirmed weak segments, largest error first.

    `columns` holds the positions of the columns to search, the most important first.
    """
    searched, fresh = _two_sets(inputs)
    if min(len(searched.sizes), len(fresh.sizes)) < 2 * _FEWEST or not searched.variance:
        return ()
    picked = _picked(searched, columns[:_COLUMNS])
    tested = (_confirmed(condition, fresh, _LEVEL / len(picked)) for condition in picked)
    return tuple(sorted(filter(None, tested), key=lambda segment: -segment.error))


def _two_sets(inputs: DiagnosisInputs) -> tuple[_Errors, _Errors]:
    """Returns the errors to search (out-of-fold rows) and the errors to confirm on (test rows).

    Without a test, they are two halves of the out-of-fold rows.
    """
    unseen, rows = inputs.unseen, inputs.unseen_rows
    if inputs.out_of_fold is not None:
        at, held = inputs.out_of_fold
        searched = _Errors.of(inputs.rows, held, np.arange(len(at)), at)
        return searched, _Errors.of(rows, unseen, np.arange(len(rows)))
    half = np.random.default_rng(0).permutation(unseen.clusters.max() + 1)[unseen.clusters] % 2
    first, second = (_Errors.of(rows, unseen, np.flatnonzero(half == side)) for side in (0, 1))
    return first, second


def _values(rows: Rows, j: int) -> Array:
    if rows.columns[j].kind != "text":
        return rows.values[:, j]
    return np.array([len(text) or np.nan for text in rows.text(j)], float)


def _cuts(seen: Array, kind: str) -> Array:
    """Returns rounded cut points that have rows on both sides.

    A value that many rows share also gets a cut point just above it.
    """
    distinct = np.unique(seen)
    usual = np.quantile(seen, _CUTS, method="lower")
    values, counts = np.unique(usual, return_counts=True)
    crowded = values[(counts > 1) | (values == distinct[0])]
    after = np.searchsorted(distinct, crowded, side="right")
    cuts = np.union1d(values, distinct[after[after < len(distinct)]])
    if kind == "date":
        return cuts
    # Keep more digits where values lie close together far from zero, as years and latitudes do.
    spread = np.ptp(cuts) or np.ptp(distinct) or 1.0
    figures = _FIGURES + max(0, int(np.log10(max(np.abs(cuts).max() / spread, 1)) + 0.5))
    return np.unique([float(f"{cut:.{figures}g}") for cut in cuts])


def _candidates(rows: Rows, j: int) -> tuple[Array, list[tuple[Condition, slice]]]:
    """Returns each row's bin, and each candidate condition with the slice of bins that meet it.

    Bin 0 is for missing values.
    """
    column, values = rows.columns[j], _values(rows, j)
    missing, found = np.isnan(values), [(Condition(column.name, "missing"), slice(0, 1))]
    if column.kind == "category":
        # Bin 1 is for unseen levels.
        for k, level in enumerate(column.levels[:_LEVELS], start=2):
            found.append((Condition(column.name, "level", level), slice(k, k + 1)))
        return np.where(missing, 0, np.minimum(values, _LEVELS) + 2).astype(np.intp), found
    if missing.all():
        return np.zeros(len(values), np.intp), found
    cuts = _cuts(values[~missing], column.kind)
    whole = replace(found[0][0], kind=column.kind)  # type: ignore[arg-type]
    for (a, low), (b, high) in combinations(enumerate([None, *cuts.tolist(), None], start=1), 2):
        if (low, high) != (None, None):
            found.append((replace(whole, low=low, high=high), slice(a, b)))
    return np.where(missing, 0, np.searchsorted(cuts, values, side="right") + 1), found


def _scored(errors: _Errors, j: int) -> Iterator[tuple[float, Condition]]:
    """Yields the column's segments that are worth testing, each with the z-score of its excess
    error."""
    bins, candidates = _candidates(errors.rows, j)
    weights, variance = errors.weights, errors.variance
    parts = None, weights, weights**2, weights * errors.sizes
    sums = np.array([np.bincount(bins, part, _LEVELS + 3) for part in parts]).T
    running = np.vstack([np.zeros(len(parts)), sums.cumsum(axis=0)])
    inside = np.array([running[run.stop] - running[run.start] for _, run in candidates])
    count, weight, square, total = np.stack([inside, running[-1] - inside]).transpose(2, 0, 1)
    with np.errstate(all="ignore"):
        here, there = total / weight
        excess = (here - there) / np.sqrt(variance * (square / weight**2).sum(axis=0))
    share = weight[0] / weights.sum()
    fit = (count.min(axis=0) >= _FEWEST) & (share >= _MIN_ROW_SHARE) & (share <= _MAX_ROW_SHARE)
    for k in np.flatnonzero(fit & (here >= _RATIO * there) & (excess >= _PROMISING)):
        yield excess[k], candidates[k][0]


def _picked(errors: _Errors, columns: list[int]) -> list[Condition]:
    """Returns the segments with the highest z-scores, unless they mostly overlap a higher one."""
    best = []
    for j in columns:
        check_deadline()
        best += sorted(_scored(errors, j), key=lambda pair: -pair[0])[:1]
    picked: dict[Condition, Array] = {}
    for _, condition in sorted(best, key=lambda pair: -pair[0]):
        own = condition.holds(errors.rows)
        if all(other[own].mean() <= _OVERLAP for other in picked.values()):
            picked[condition] = own
        if len(picked) == _PICKED:
            break
    return list(picked)


def _confirmed(condition: Condition, errors: _Errors, level: float) -> Segment | None:
    """Returns the segment if a one-sided t test finds more error inside it than outside, else None.

    The test uses the larger of two variances: the cluster-robust (sandwich) one, and the pooled
    one, which stays valid when a few rows happen to have similar errors.
    """
    inside, sizes, weights = condition.holds(errors.rows), errors.sizes, errors.weights
    independent = min(len(np.unique(errors.clusters[side])) for side in (inside, ~inside))
    if independent < _FEWEST:
        return None
    totals = np.bincount(inside, weights)
    elsewhere, error = np.bincount(inside, weights * sizes) / totals
    pulls = weights / np.where(inside, totals[1], -totals[0])
    influence = np.bincount(errors.clusters, pulls * (sizes - np.where(inside, error, elsewhere)))
    sandwich = influence @ influence * independent / (independent - 1)
    reach = stdtrit(independent - 1, 1 - level) * np.sqrt(
        max(sandwich, errors.variance * pulls @ pulls)
    )
    if error - elsewhere <= reach or error < _RATIO * elsewhere:
        return None
    share = float(totals[1] / totals.sum())
    return Segment(condition, int(inside.sum()), share, float(error), float(elsewhere))
