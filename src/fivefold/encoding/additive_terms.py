"""The encoding step of an additive model: bins for each column, and for a few pairs of columns."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from fivefold.encoding.categories import frequency_ranks, lay_out_level_slots
from fivefold.encoding.encoder import BlocksWithCrossFittedColumns
from fivefold.encoding.relevance import (
    additive_residuals,
    evenly_spaced_slice,
    most_predictive_indices,
    z_scored_targets,
)
from fivefold.runtime.additive import AdditiveTerm, CategoryBinner, NumberBinner
from fivefold.runtime.numbers import CALENDAR_PERIODS
from fivefold.tables.rows import Rows
from fivefold.targets import Targets

# The limits for the term of a single column.
_MAX_BINS = 255
_MAX_LEVELS = 1000
# The limits for each side of a pair's table, which must be small enough for a person to read.
_MAX_PAIR_BINS = 12
_MAX_PAIR_LEVELS = 15
_MIN_ROWS_PER_LEVEL = 2
_MAX_SAMPLE_ROWS = 20_000  # for finding bin edges and ranking pairs
_MAX_COLUMNS_TO_PAIR = 12  # the most predictive columns are tried in pairs


def fit_number_binner(rows: Rows, position: int, part: int | None, max_bins: int) -> NumberBinner:
    """Cut a number, or one calendar `part` of a date, into at most `max_bins` bins.

    Every edge is an observed value. If there are few distinct values, each gets its own bin.
    """
    axis = NumberBinner(position, part, np.empty(0))
    values = axis.values_to_bin(rows)
    values = values[~np.isnan(values)]
    if len(edges := np.unique(values)) > max_bins:
        # Half the edges are quantiles of the distinct values, or a common value would take all.
        shares = np.linspace(0, 1, max_bins // 2 + 1)[1:]
        edges = np.union1d(*(np.quantile(v, shares, method="lower") for v in (values, edges)))
    return replace(axis, edges=edges[:-1])


def _fit_column_binners(
    rows: Rows, sample: Rows, bins: int, levels: int
) -> list[NumberBinner | CategoryBinner]:
    parts: list[tuple[int, int | None]] = [
        (j, None) for j in rows.column_positions("number", "date")
    ]
    parts += [
        (j, part) for j in rows.column_positions("date") for part in range(len(CALENDAR_PERIODS))
    ]
    axes: list[NumberBinner | CategoryBinner] = [
        fit_number_binner(sample, *part, bins) for part in parts
    ]
    for j in rows.column_positions("category"):
        slots = lay_out_level_slots(rows, [j])
        axes.append(
            CategoryBinner(slots, frequency_ranks(slots, rows, levels, _MIN_ROWS_PER_LEVEL))
        )
    return axes


@dataclass(frozen=True)
class AdditiveTerms:
    """Makes one additive term for each column, and for the `pairs` pairs of columns that best
    explain what single columns do not."""

    pairs: int = 0
    constrained: tuple[int, ...] = ()  # columns with a monotonic constraint, which join no pair

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> BlocksWithCrossFittedColumns:
        some = evenly_spaced_slice(len(rows), _MAX_SAMPLE_ROWS)
        for axis in _fit_column_binners(rows, rows[some], _MAX_BINS, _MAX_LEVELS):
            yield AdditiveTerm((axis,)), None
        coarse = (
            _fit_column_binners(rows, rows[some], _MAX_PAIR_BINS, _MAX_PAIR_LEVELS)
            if self.pairs
            else []
        )
        coarse = [axis for axis in coarse if axis.position not in self.constrained]
        if len(coarse) < 2:
            return
        sample, y = rows[some], z_scored_targets(targets.y)[some]
        bins = np.column_stack([axis(sample) for axis in coarse])
        best = most_predictive_indices(bins, y, _MAX_COLUMNS_TO_PAIR)
        tried = list(combinations(best, 2))
        crossed = np.column_stack([bins[:, a] * coarse[b].bin_count + bins[:, b] for a, b in tried])
        for pair in most_predictive_indices(crossed, additive_residuals(bins, y), self.pairs):
            yield AdditiveTerm(tuple(coarse[side] for side in tried[pair])), None
