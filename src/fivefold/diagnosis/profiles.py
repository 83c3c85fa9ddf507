"""The distribution of one column, and how the target varies across it."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.diagnosis.association import lengths, ranks, strength
from fivefold.tables.levels import shown
from fivefold.tables.private import common_words
from fivefold.tables.rows import Rows

_BARS = 16
_LEVELS = 6
_COMMON = 0.01  # a level is common if it has this share of the rows,
_COMMON_ROWS = 50  # or this many rows
_WORDS_TRIED = 150  # the commonest words are the candidates
_FEWEST_FOR_A_MEAN = 5


@dataclass(frozen=True, eq=False)
class Histogram:
    """A histogram's range: equal bars from `low` to `high`, or one for each whole value."""

    low: float
    high: float
    clipped: tuple[bool, bool]  # whether the first, and the last, bar also holds a long tail
    extremes: tuple[float, float]
    median: float


@dataclass(frozen=True, eq=False)
class Profile:
    """A column's distribution as a bar chart.

    The bars are a histogram of values or of text lengths, a category's levels, or some words.
    """

    name: str
    kind: str
    missing: float  # as a share of the rows
    distinct: int
    histogram: Histogram | None
    levels: tuple[str, ...]
    shares: Array  # of the rows, in each bar
    # In each bar: the target's mean, or each class's share, [bars, classes]. NaN if rows are few.
    target: Array | None = None
    strength: float | None = None
    where_missing: Array | None = None  # as for one bar, over the rows with no value


def _histogram(values: Array) -> tuple[Histogram, Array, int]:
    """Returns the histogram of non-missing values, each value's bar, and the number of bars."""
    least, lower, median, upper, most = np.quantile(
        values, [0, 0.01, 0.5, 0.99, 1], method="nearest"
    )
    # A few outliers would squeeze all the others into one bar.
    low = lower if 0 < upper - lower < lower - least else least
    high = upper if 0 < upper - lower < most - upper else most
    if (values == np.round(values)).all():  # each bar must span as many whole numbers as the next
        width = np.ceil((high - low + 1) / _BARS)
        bars = int((high - low) // width) + 1
    else:
        width, bars = (high - low) / _BARS or 1.0, _BARS
    bar = ((values.clip(low, high) - low) / width).clip(0, bars - 1).astype(np.intp)
    return Histogram(low, high, (low > least, high < most), (least, most), median), bar, bars


def _by_bar(bar: Array, sizes: Array, y: Array, classes: int) -> Array:
    if classes:
        totals = np.bincount(bar * classes + y, minlength=len(sizes) * classes).reshape(-1, classes)
    else:
        totals = np.bincount(bar, y, len(sizes))
    return (totals.T / np.where(sizes >= _FEWEST_FOR_A_MEAN, sizes, np.nan)).T


def profile(
    rows: Rows, j: int, y: Array | None = None, classes: int = 0, power: float | None = None
) -> Profile:
    """Profiles column `j`. `association` is the strength of its association with the target.

    `y` holds numbers, or class indices if `classes`, the number of classes, is not 0.
    """
    column = rows.columns[j]
    present = ~np.isnan(rows.values[:, j])
    values = (lengths(rows, j) if column.kind == "text" else rows.values[:, j])[present]
    histogram, levels = None, column.levels
    if column.kind == "category":
        if len(levels) > _LEVELS + 1:  # commonest first; rare levels are not named
            counts = (values[:, None] == np.arange(_LEVELS)).sum(axis=0)
            levels = levels[: np.sum(counts >= min(_COMMON * len(rows), _COMMON_ROWS))]
        levels = tuple(map(shown, levels))
        bar = np.where(values < 0, len(levels), values).clip(max=len(levels)).astype(np.intp)
        bars = len(levels)
    elif len(values):
        histogram, bar, bars = _histogram(values)
    else:
        bar, bars = values.astype(np.intp), 0
    sizes = np.bincount(bar, minlength=bars)
    distinct = len(set(rows.text(j)[present]) if column.kind == "text" else np.unique(values))
    target = None if y is None else _by_bar(bar, sizes, y[present], classes)
    missing, shares = 1 - present.mean(), sizes / len(rows)
    parts = column.name, column.kind, missing, distinct, histogram, levels, shares, target, power
    if y is None or not missing:
        return Profile(*parts)
    return Profile(
        *parts, _by_bar(1 * present, np.bincount(present, minlength=2), y, classes)[0, ...]
    )


def words(rows: Rows, j: int, y: Array | None, classes: int) -> Profile | None:
    """Profiles a text column's commonest words or, given `y`, its most predictive common words."""
    texts = [set(re.findall(r"\w+", text.lower())) for text in rows.text(j)]
    usage = Counter(word for text in texts for word in sorted(text))
    allowed = common_words(rows.text(j))
    common = [word for word, _ in usage.most_common(_WORDS_TRIED) if word in allowed]
    if not common:
        return None
    holds = {word: np.array([word in text for text in texts], np.intp) for word in common}
    if y is not None:
        told = y if classes else ranks(y[:, None])[:, 0]
        common.sort(key=lambda word: -strength(holds[word], told))
    drawn = tuple(common[: _LEVELS + 1])
    bar, row = np.nonzero([holds[word] for word in drawn])
    sizes = np.bincount(bar)
    target = None if y is None else _by_bar(bar, sizes, y[row], classes)
    name = rows.columns[j].name
    return Profile(name, "words", 0.0, len(usage), None, drawn, sizes / len(rows), target)
