"""Finds significant differences between a column of new rows and its training histogram.

Each range or set of levels holds some share of the new rows and some share of the training rows. A
*distance* is the largest difference between those two shares that chance does not explain.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fivefold.arrays import Array
from fivefold.fitted.sketch import MIN_POINT_MASS_SHARE, Histogram
from fivefold.tables.column_names import quoted_list
from fivefold.tables.dates import to_iso_date_or_number
from fivefold.tables.levels import level_for_display
from fivefold.tables.rows import Column

# Values count as novel if they are this many times as common as in training, as a sentinel may be.
_NOVEL_VALUE_FREQUENCY_RATIO = 10
_MAX_LEVELS_TESTED_SINGLY = 30  # the commonest levels are also compared one by one
_MIN_ROWS_PER_LEVEL = 5  # for a level to be compared by itself
_MIN_ROWS_IF_MANY_LEVELS = 30  # among many levels, a few may be commonest by chance
_PHRASE_BY_MEASURE = {
    "value": "values are",
    "length": "texts have a length",
    "vocabulary": "texts have a percentage of common words",
}


class Shift(NamedTuple):
    absolute_share_difference: float
    description: str
    share_change_by_bin: Array  # the share of the new rows minus that of the training rows
    # The share of all the new rows that hold values which training hardly had.
    novel_value_share: float


class BinComparison(NamedTuple):
    """The training and the new rows' counts by bin, and the sets of bins to test for a shift."""

    training_counts: Array
    new_counts: Array
    bin_set_masks: Array  # bool [sets, bins]
    log_bonferroni_factor: Array | float  # for each set, the log of its Bonferroni divisor
    describe_set: Callable[[Array], str]  # describes a set in words that follow "40% of"


def significant_shifts(
    histogram: Histogram, counts: Array, column: Column, level: float
) -> list[Shift]:
    """Returns the column's significant shifts. `level` bounds the probability of finding any shift
    in rows from the same distribution as the training rows."""
    comparisons = list(_bin_comparisons(histogram, counts, column))
    effect, rows = histogram.design_effect, counts.sum()
    return [
        one
        for comparison in comparisons
        for one in _largest_shifts(comparison, effect, level / len(comparisons), rows)
    ]


def _bin_comparisons(
    histogram: Histogram, counts: Array, column: Column
) -> Iterator[BinComparison]:
    missing = np.arange(len(counts)) == len(counts) - 1
    yield _single_set_comparison(histogram.counts, counts, missing, "cells are missing")
    old, new = histogram.counts * ~missing, counts * ~missing
    if histogram.measure == "level":
        yield from _level_comparisons(old, new, histogram.novelty, column.levels)
    elif histogram.measure == "date":
        yield from _date_comparisons(old, new, histogram.edges)
    elif histogram.measure != "presence":
        yield from _range_comparisons(
            old, new, histogram.edges, _PHRASE_BY_MEASURE[histogram.measure]
        )


def _single_set_comparison(old: Array, new: Array, chosen: Array, words: str) -> BinComparison:
    return BinComparison(old, new, chosen[None], 0, lambda _: words)


def _level_comparisons(
    old: Array, new: Array, novelty: float, levels: Sequence[str]
) -> Iterator[BinComparison]:
    """Yields the tests of a category. A share `novelty` of unseen levels is expected, so a smaller
    share is not drift."""
    bins = np.arange(len(old))
    unseen = bins == 0
    if new[0] > novelty * new.sum():
        expected = np.where(unseen, novelty * old.sum(), (1 - novelty) * old)
        yield _single_set_comparison(expected, new, unseen, "values are new levels")
    least = (
        _MIN_ROWS_PER_LEVEL
        if len(levels) <= _MAX_LEVELS_TESTED_SINGLY
        else _MIN_ROWS_IF_MANY_LEVELS
    )
    common = int(np.sum(old[1:-2][:_MAX_LEVELS_TESTED_SINGLY] >= least))
    pools = np.where(unseen | (bins > common), common, bins - 1) == np.arange(common + 1)[:, None]

    def phrase(chosen: Array) -> str:
        named = [
            level_for_display(levels[j]) for j in np.flatnonzero(chosen[1 : common + 1]).tolist()
        ]
        parts = [quoted_list(named)] if named else []
        return "values are " + " or ".join([*parts, "rare"] if chosen[0] else parts)

    grown = pools[pools @ new * old.sum() > pools @ old * new.sum()].any(axis=0)
    choices = np.append(np.full(len(pools), np.log(2 * len(pools))), (len(pools) + 1) * np.log(2))
    yield BinComparison(old, new, np.vstack([pools, grown]), choices, phrase)
    if (count := min(len(levels), len(old) - 2)) > common + 1:
        new = new * ~unseen
        grown = new * old.sum() > old * new.sum()
        words = f"values are among {grown.sum():,} of the {len(levels):,} levels"
        yield _single_set_comparison(old, new, grown, words)._replace(
            log_bonferroni_factor=count * np.log(2)
        )


def _date_comparisons(old: Array, new: Array, edges: Array) -> Iterator[BinComparison]:
    """Yields the tests of a date column. Later dates are expected, so only two things are tested:
    dates before the training range, and the start of 1970, which often stands for an unknown date.
    """
    bins = np.arange(len(old))
    epoch = bins == np.searchsorted(edges, 0)
    yield _single_set_comparison(old, new, epoch, "dates are at the start of 1970")
    if first := int(np.argmax(old > 0)):
        words = f"dates are before {str(to_iso_date_or_number(edges[first - 1], True))[:10]}"
        yield _single_set_comparison(old, new, bins < first, words)


def _range_comparisons(
    old: Array, new: Array, edges: Array, subject: str
) -> Iterator[BinComparison]:
    """Yields the tests of every range of bins. Most changes move values up or down, so the few
    open-ended ranges get half of the significance level."""
    first, last = np.triu_indices(len(edges) + 1)
    bins = np.arange(len(old))
    sets = (first[:, None] <= bins) & (bins <= last[:, None])
    choices = np.log(2 * np.where((first == 0) | (last == len(edges)), len(edges) + 1, len(sets)))
    choices[(last == 0) | (first == len(edges))] = np.log(2)  # outer bins, as for sentinels

    def span(chosen: Array) -> str:
        low, high = np.flatnonzero(chosen)[[0, -1]]
        if low == 0 or high == len(edges):
            return (
                f"above {_format_bin_edge(edges[low - 1])}"
                if low
                else f"below {_format_bin_edge(edges[high])}"
            )
        return f"between {_format_bin_edge(edges[low - 1])} and {_format_bin_edge(edges[high])}"

    yield BinComparison(old, new, sets, choices, lambda chosen: f"{subject} {span(chosen)}")
    if old.max() >= MIN_POINT_MASS_SHARE * old.sum():
        rest = bins != old.argmax()
        aside = subject.replace(" ", ", the commonest aside, ", 1)
        yield BinComparison(
            old * rest, new * rest, sets, choices, lambda chosen: f"{aside} {span(chosen)}"
        )


def _format_bin_edge(edge: float) -> str:
    return f"{edge:,.0f}" if 1e4 <= abs(edge) < 1e15 else f"{edge:.5g}"


def _largest_shifts(
    comparison: BinComparison, design_effect: float, level: float, rows: int
) -> Iterator[Shift]:
    """Yields the largest significant shift, and the largest shift towards novel values.

    Significance is by a G-test: for each set, a statistic as large as G has a probability below
    about exp(−G / 2).
    """
    totals = np.array([[comparison.training_counts.sum()], [comparison.new_counts.sum()]], float)
    if not totals.all():
        return
    inside = (
        np.array([comparison.training_counts, comparison.new_counts], float)
        @ comparison.bin_set_masks.T
    )
    seen = np.array([inside, totals - inside])  # [in or out, old or new, sets]
    expected = seen.sum(axis=1, keepdims=True) * totals / totals.sum()
    ratios = np.divide(seen, expected, out=np.ones_like(seen), where=seen > 0)
    half_g = (seen * np.log(ratios)).sum(axis=(0, 1)) / design_effect
    old, new = inside / totals
    distances = np.abs(new - old) * (half_g > comparison.log_bonferroni_factor - np.log(level))
    novel = new > _NOVEL_VALUE_FREQUENCY_RATIO * old
    by_bin = comparison.new_counts / totals[1] - comparison.training_counts / totals[0]
    # Of two equally large shifts, report the set that gained rows.
    each = (np.lexsort((new > old, own.round(9)))[-1] for own in (distances, distances * novel))
    for best in (k for k in dict.fromkeys(each) if distances[k]):
        gained = comparison.bin_set_masks[best] == (new[best] > old[best])
        phrase = comparison.describe_set(comparison.bin_set_masks[best])
        yield Shift(
            float(distances[best]),
            f"{new[best]:.0%} of {phrase}, against {old[best]:.0%} in training",
            by_bin * (gained == (by_bin > 0)),
            float(novel[best] * inside[1, best] / rows),
        )
