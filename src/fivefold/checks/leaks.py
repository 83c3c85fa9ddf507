"""Detects target leakage: columns from which the target can be read almost exactly."""

import numpy as np

from fivefold.arrays import Array
from fivefold.checks.differences import Difference
from fivefold.errors import Notice
from fivefold.tables.names import about
from fivefold.tables.rows import Rows

_GLANCE = 96  # every column is screened on this many rows
_LOOK = 4000  # the suspects are then checked on this many
_FEWEST = 20


def leak_notices(rows: Rows, y: Array, strata: Array, difference: Difference) -> list[Notice]:
    """Warns of columns that leak the target.

    When the rows are sorted by a leaking column, neighbouring rows have the same target.
    """
    suspects = np.array(rows.positions("number", "date", "category"), np.intp)
    if len(y) < _FEWEST:
        return []
    shuffled = np.random.default_rng(0).permutation(len(y))[:200_000]
    for size in (_GLANCE, _LOOK):
        sample = _sample(shuffled, strata, size)
        values = np.ascontiguousarray(rows.values[np.ix_(sample, suspects)].T)
        excess, chance = _roughness(values, difference.coded(y[sample], "min"), difference)
        found = excess <= 0.3 * chance if size == _GLANCE else difference.negligible(excess, chance)
        suspects = suspects[(found & (chance > 0)) | _missing_marks_a_class(values, strata[sample])]
    message = (
        "The target can be read almost exactly from {}. If that is not known when you predict, "
        "the scores are too good: drop it and fit again."
    )
    return about("leak", list(dict.fromkeys(rows.columns[j].source for j in suspects)), message)


def _sample(shuffled: Array, y: Array, size: int) -> Array:
    """Samples about `size` rows in random order, with the classes as balanced as possible."""
    if not y.any() or len(shuffled) <= size:
        return shuffled[:size]
    order = np.argsort(y[shuffled], kind="stable")
    ranked = y[shuffled][order]
    place = np.arange(len(order)) - np.searchsorted(ranked, ranked)  # within its class
    each = max(size // int(np.count_nonzero(place == 0)), 8)
    return shuffled[np.sort(order[place < each])]


def _roughness(values: Array, y: Array, difference: Difference) -> tuple[Array, Array]:
    """Sorts the rows by each column, and sums how much the targets of neighbouring rows differ.

    `values` is [columns, rows]. Returns each column's sum, and the sum expected by chance. The part
    that remains even when the rows are sorted by the target is not counted. If most neighbours have
    equal values, only those are compared, since the order of levels means nothing.
    """
    differences, typical = difference.between, difference.by_chance(y)
    values = np.nan_to_num(values, nan=np.finfo(float).max)
    order = np.argsort(values, axis=1)
    steps = differences(y[order])
    excess = steps.sum(axis=1) - differences(np.sort(y)).sum()
    ordered = np.take_along_axis(values, order, axis=1)
    tied = ordered[:, 1:] == ordered[:, :-1]
    ties, within = tied.sum(axis=1), (steps * tied).sum(axis=1)
    levelled = (2 * ties > len(y)) & (within * len(y) < excess * ties)
    return np.where(levelled, within, excess), typical * np.where(levelled, ties, len(y) - 1)


def _missing_marks_a_class(values: Array, y: Array) -> Array:
    """Whether each column is missing in exactly one class's rows, or present in exactly those."""
    missing = np.isnan(values)
    found = np.zeros(len(values), bool)
    for j in np.flatnonzero(missing.any(axis=1) & ~missing.all(axis=1)):
        for side in (missing[j], ~missing[j]):
            found[j] |= side.sum() >= 8 and np.array_equal(side, y == y[side.argmax()])
    return found
