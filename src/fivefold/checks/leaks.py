"""Columns that give the target away, and classes that are too rare to learn or to test."""

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.tables.names import about, listed
from fivefold.tables.rows import Rows
from fivefold.targets import Targets

_RARE = 5  # with fewer rows, some of five folds has none
_GLANCE, _LOOK = 96, 4000  # rows for screening every column, and for judging the suspects
_FEWEST = 20
_UNTESTED = 0.02  # of the rows; leaving out fewer moves a score by less than its noise


def check_training(rows: Rows, y: Array, target: str, labels: Array | None) -> list[Notice]:
    """`y` holds numbers, or positions in `labels`."""
    message = (
        "The target can be read almost exactly from {}. If that is not known when you predict, "
        "the scores are too good: drop it and fit again."
    )
    notices = about("leak", _leaks(rows, y, labels is not None), message)
    if labels is not None:
        counts = np.bincount(y.astype(np.intp), minlength=len(labels))
        if rare := labels[counts < _RARE].tolist():
            message = (
                f"Classes with fewer than {_RARE} training rows can hardly be learned or scored: "
                f"{listed(rare)}. Get more rows of them, or merge them with others."
            )
            notices.append(Notice("rare_class", message, (target,)))
    return notices


def untested_classes(every: Targets, tested: Array, target: str) -> list[Notice]:
    """Every class is trained on, so one of a row or two, or of one group, is never in the test."""
    share = np.average(~np.isin(every.y, tested), weights=every.weight)
    if share < _UNTESTED:
        return []
    message = (
        f"The test scores are too high: {share:.0%} of the rows are in classes too rare to reach "
        f"the test. The model will get most such rows wrong, so its accuracy can be as low as "
        f"{1 - share:.0%} of the test's. Merge the rare classes, or get more rows of them."
    )
    return [Notice("untested_classes", message, (target,))]


def _leaks(rows: Rows, y: Array, classify: bool) -> list[str]:
    """Sort the rows by a column: if it gives the target away, neighbours have the same target."""
    suspects = np.array(rows.positions("number", "date", "category"), np.intp)
    if len(y) < _FEWEST:
        return []
    shuffled = np.random.default_rng(0).permutation(len(y))[:200_000]
    for size in (_GLANCE, _LOOK):
        sample = _sample(shuffled, y, size, classify)
        values = np.ascontiguousarray(rows.values[np.ix_(sample, suspects)].T)
        labels = y[sample] if classify else np.searchsorted(np.sort(y[sample]), y[sample])
        excess, chance = _roughness(values, labels, classify)
        if size == _GLANCE:
            found = excess <= 0.3 * chance
        elif classify:  # a few slips are allowed only where there are rows enough to be sure
            found = (excess + 3 <= 0.05 * chance) | ((excess <= 0) & (chance >= 12))
        else:
            found = excess <= 0.002 * chance
        found &= chance > 0
        suspects = suspects[found | (classify and _missing_marks_a_class(values, labels))]
    return list(dict.fromkeys(rows.columns[j].source for j in suspects))


def _sample(shuffled: Array, y: Array, size: int, classify: bool) -> Array:
    """Rows in random order, with as many of each class as there is room for."""
    if not classify or len(shuffled) <= size:
        return shuffled[:size]
    order = np.argsort(y[shuffled], kind="stable")
    ranked = y[shuffled][order]
    place = np.arange(len(order)) - np.searchsorted(ranked, ranked)  # within its class
    each = max(size // int(np.count_nonzero(place == 0)), 8)
    return shuffled[np.sort(order[place < each])]


def _roughness(values: Array, y: Array, classify: bool) -> tuple[Array, Array]:
    """How much neighbours' targets differ, and would by chance, for each of [columns, rows].

    The difference is 0 or 1 for classes, and the squared one of ranks for numbers. What is left
    even when the rows are sorted by the target is not counted. Where most neighbours have equal
    values only those are compared, since the order of levels means nothing.
    """

    def differences(ordered: Array) -> Array:
        steps = np.diff(ordered)
        return steps != 0 if classify else np.square(steps, dtype=float)

    if classify:
        shares = np.unique(y, return_counts=True)[1] / len(y)
        typical = 1 - shares @ shares
    else:
        typical = 2 * y.var()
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
    """Whether a column is empty in all the rows of one class and no others, or the reverse."""
    missing = np.isnan(values)
    found = np.zeros(len(values), bool)
    for j in np.flatnonzero(missing.any(axis=1) & ~missing.all(axis=1)):
        for side in (missing[j], ~missing[j]):
            found[j] |= side.sum() >= 8 and np.array_equal(side, y == y[side.argmax()])
    return found
