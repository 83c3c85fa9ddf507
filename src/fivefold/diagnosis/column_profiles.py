"""The distribution of one column, and how the target varies across it."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.diagnosis.association import association_strength, standardised_ranks, text_lengths
from fivefold.tables.levels import level_for_display
from fivefold.tables.privacy import words_safe_to_show
from fivefold.tables.rows import Rows

_MAX_HISTOGRAM_BARS = 16
_MAX_NAMED_LEVELS = 6
_MIN_SHARE_FOR_COMMON_LEVEL = 0.01  # a level is common if it has this share of the rows,
_MIN_ROWS_FOR_COMMON_LEVEL = 50  # or this many rows
_MAX_CANDIDATE_WORDS = 150  # the commonest words are the candidates
_MIN_ROWS_FOR_MEAN = 5


@dataclass(frozen=True, eq=False)
class HistogramRange:
    """A histogram's range: equal bars from `low` to `high`, or one for each whole value."""

    low: float
    high: float
    # Whether the first, and the last, bar also holds a long tail.
    low_and_high_clipped_flags: tuple[bool, bool]
    min_and_max: tuple[float, float]
    median: float


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """A column's distribution as a bar chart.

    The bars are a histogram of values or of text lengths, a category's levels, or some words.
    """

    name: str
    kind: str
    missing_share: float  # as a share of the rows
    distinct_count: int
    histogram_range: HistogramRange | None
    levels: tuple[str, ...]
    row_share_by_bar: Array  # of the rows, in each bar
    # In each bar: the target's mean, or each class's share, [bars, classes]. NaN if rows are few.
    target_mean_by_bar: Array | None = None
    target_association: float | None = None
    target_mean_if_missing: Array | None = None  # as for one bar, over the rows with no value


def _assign_histogram_bars(values: Array) -> tuple[HistogramRange, Array, int]:
    """Returns the histogram of non-missing values, each value's bar, and the number of bars."""
    minimum, lower, median, upper, maximum = np.quantile(
        values, [0, 0.01, 0.5, 0.99, 1], method="nearest"
    )
    # A few outliers would squeeze all the others into one bar.
    low = lower if 0 < upper - lower < lower - minimum else minimum
    high = upper if 0 < upper - lower < maximum - upper else maximum
    if (values == np.round(values)).all():  # each bar must span as many whole numbers as the next
        width = np.ceil((high - low + 1) / _MAX_HISTOGRAM_BARS)
        bars = int((high - low) // width) + 1
    else:
        width, bars = (high - low) / _MAX_HISTOGRAM_BARS or 1.0, _MAX_HISTOGRAM_BARS
    bar = ((values.clip(low, high) - low) / width).clip(0, bars - 1).astype(np.intp)
    return (
        HistogramRange(low, high, (low > minimum, high < maximum), (minimum, maximum), median),
        bar,
        bars,
    )


def _target_means_by_bar(bar: Array, sizes: Array, y: Array, classes: int) -> Array:
    if classes:
        totals = np.bincount(bar * classes + y, minlength=len(sizes) * classes).reshape(-1, classes)
    else:
        totals = np.bincount(bar, y, len(sizes))
    return (totals.T / np.where(sizes >= _MIN_ROWS_FOR_MEAN, sizes, np.nan)).T


def profile_column(
    rows: Rows, j: int, y: Array | None = None, classes: int = 0, association: float | None = None
) -> ColumnProfile:
    """Profiles column `j`. `association` is the strength of its association with the target.

    `y` holds numbers, or class indices if `classes`, the number of classes, is not 0.
    """
    column = rows.columns[j]
    present = ~np.isnan(rows.values[:, j])
    values = (text_lengths(rows, j) if column.kind == "text" else rows.values[:, j])[present]
    histogram, levels = None, column.levels
    if column.kind == "category":
        if len(levels) > _MAX_NAMED_LEVELS + 1:  # commonest first; rare levels are not named
            counts = (values[:, None] == np.arange(_MAX_NAMED_LEVELS)).sum(axis=0)
            levels = levels[
                : np.sum(
                    counts
                    >= min(_MIN_SHARE_FOR_COMMON_LEVEL * len(rows), _MIN_ROWS_FOR_COMMON_LEVEL)
                )
            ]
        levels = tuple(map(level_for_display, levels))
        bar = np.where(values < 0, len(levels), values).clip(max=len(levels)).astype(np.intp)
        bars = len(levels)
    elif len(values):
        histogram, bar, bars = _assign_histogram_bars(values)
    else:
        bar, bars = values.astype(np.intp), 0
    sizes = np.bincount(bar, minlength=bars)
    distinct = len(
        set(rows.text_column(j)[present]) if column.kind == "text" else np.unique(values)
    )
    target = None if y is None else _target_means_by_bar(bar, sizes, y[present], classes)
    missing, shares = 1 - present.mean(), sizes / len(rows)
    parts = (
        column.name,
        column.kind,
        missing,
        distinct,
        histogram,
        levels,
        shares,
        target,
        association,
    )
    if y is None or not missing:
        return ColumnProfile(*parts)
    return ColumnProfile(
        *parts,
        _target_means_by_bar(1 * present, np.bincount(present, minlength=2), y, classes)[0, ...],
    )


def profile_words(rows: Rows, j: int, y: Array | None, classes: int) -> ColumnProfile | None:
    """Profiles a text column's commonest words or, given `y`, its most predictive common words."""
    texts = [set(re.findall(r"\w+", text.lower())) for text in rows.text_column(j)]
    usage = Counter(word for text in texts for word in sorted(text))
    allowed = words_safe_to_show(rows.text_column(j))
    common = [word for word, _ in usage.most_common(_MAX_CANDIDATE_WORDS) if word in allowed]
    if not common:
        return None
    holds = {word: np.array([word in text for text in texts], np.intp) for word in common}
    if y is not None:
        response = y if classes else standardised_ranks(y[:, None])[:, 0]
        common.sort(key=lambda word: -association_strength(holds[word], response))
    drawn = tuple(common[: _MAX_NAMED_LEVELS + 1])
    bar, row = np.nonzero([holds[word] for word in drawn])
    sizes = np.bincount(bar)
    target = None if y is None else _target_means_by_bar(bar, sizes, y[row], classes)
    name = rows.columns[j].name
    return ColumnProfile(name, "words", 0.0, len(usage), None, drawn, sizes / len(rows), target)
