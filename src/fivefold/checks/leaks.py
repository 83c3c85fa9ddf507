"""Detects target leakage: columns from which the target can be read almost exactly."""

import numpy as np

from fivefold.arrays import Array
from fivefold.checks.target_distances import TargetDistance
from fivefold.errors import Notice
from fivefold.tables.column_names import column_notice
from fivefold.tables.rows import Rows

_SCREENING_ROWS = 96  # every column is screened on this many rows
_CONFIRMATION_ROWS = 4000  # the suspects are then checked on this many
_MIN_ROWS = 20


def leak_notices(rows: Rows, y: Array, strata: Array, distance: TargetDistance) -> list[Notice]:
    """Warns of columns that leak the target.

    When the rows are sorted by a leaking column, neighbouring rows have the same target.
    """
    suspects = np.array(rows.column_positions("number", "date", "category"), np.intp)
    if len(y) < _MIN_ROWS:
        return []
    shuffled = np.random.default_rng(0).permutation(len(y))[:200_000]
    for size in (_SCREENING_ROWS, _CONFIRMATION_ROWS):
        sample = _class_balanced_sample(shuffled, strata, size)
        values = np.ascontiguousarray(rows.values[np.ix_(sample, suspects)].T)
        excess, chance = _sorted_and_chance_distance_sums(
            values, distance.to_ranks_if_numeric(y[sample], "min"), distance
        )
        found = (
            excess <= 0.3 * chance
            if size == _SCREENING_ROWS
            else distance.mask_of_sums_far_below_chance(excess, chance)
        )
        suspects = suspects[
            (found & (chance > 0)) | _missingness_leak_column_mask(values, strata[sample])
        ]
    message = (
        "The target can be read almost exactly from {}. If that is not known when you predict, "
        "the scores are too good: drop it and fit again."
    )
    return column_notice(
        "leak", list(dict.fromkeys(rows.columns[j].source for j in suspects)), message
    )


def _class_balanced_sample(shuffled: Array, y: Array, size: int) -> Array:
    """Samples about `size` rows in random order, with the classes as balanced as possible."""
    if not y.any() or len(shuffled) <= size:
        return shuffled[:size]
    order = np.argsort(y[shuffled], kind="stable")
    ranked = y[shuffled][order]
    place = np.arange(len(order)) - np.searchsorted(ranked, ranked)  # within its class
    each = max(size // int(np.count_nonzero(place == 0)), 8)
    return shuffled[np.sort(order[place < each])]


def _sorted_and_chance_distance_sums(
    values: Array, y: Array, distance: TargetDistance
) -> tuple[Array, Array]:
    """Sorts the rows by each column, and sums how much the targets of neighbouring rows differ.

    `values` is [columns, rows]. Returns each column's sum, and the sum expected by chance. The part
    that remains even when the rows are sorted by the target is not counted. If most neighbours have
    equal values, only those are compared, since the order of levels means nothing.
    """
    differences, typical = distance.adjacent_pair_distances, distance.mean_random_pair_distance(y)
    values = np.nan_to_num(values, nan=np.finfo(float).max)
    order = np.argsort(values, axis=1)
    steps = differences(y[order])
    excess = steps.sum(axis=1) - differences(np.sort(y)).sum()
    ordered = np.take_along_axis(values, order, axis=1)
    tied = ordered[:, 1:] == ordered[:, :-1]
    ties, within = tied.sum(axis=1), (steps * tied).sum(axis=1)
    levelled = (2 * ties > len(y)) & (within * len(y) < excess * ties)
    return np.where(levelled, within, excess), typical * np.where(levelled, ties, len(y) - 1)


def _missingness_leak_column_mask(values: Array, y: Array) -> Array:
    """Whether each column is missing in exactly one class's rows, or present in exactly those."""
    missing = np.isnan(values)
    found = np.zeros(len(values), bool)
    for j in np.flatnonzero(missing.any(axis=1) & ~missing.all(axis=1)):
        for side in (missing[j], ~missing[j]):
            found[j] |= side.sum() >= 8 and np.array_equal(side, y == y[side.argmax()])
    return found
