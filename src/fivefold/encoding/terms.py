"""The encoding step of an additive model: bins for each column, and for a few pairs of columns."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from fivefold.encoding.categories import ranks_of, slots_of
from fivefold.encoding.encoder import Fitted
from fivefold.encoding.relevance import most_telling, spaced, targets_of, unexplained
from fivefold.runtime.additive import LevelAxis, NumberAxis, Term
from fivefold.runtime.numbers import PERIODS
from fivefold.tables.rows import Rows
from fivefold.targets import Targets

# The limits for the term of a single column.
_BINS = 255
_LEVELS = 1000
# The limits for each side of a pair's table, which must be small enough for a person to read.
_PAIR_BINS = 12
_PAIR_LEVELS = 15
_ROWS_A_LEVEL = 2
_SAMPLE = 20_000  # for finding bin edges and ranking pairs
_PAIRED = 12  # the most predictive columns are tried in pairs


def number_axis(rows: Rows, position: int, part: int | None, most: int) -> NumberAxis:
    """Cut a number, or one calendar `part` of a date, into at most `max_bins` bins.

    Every edge is an observed value. If there are few distinct values, each gets its own bin.
    """
    axis = NumberAxis(position, part, np.empty(0))
    values = axis.values(rows)
    values = values[~np.isnan(values)]
    if len(edges := np.unique(values)) > most:
        # Half the edges are quantiles of the distinct values, or a common value would take all.
        shares = np.linspace(0, 1, most // 2 + 1)[1:]
        edges = np.union1d(*(np.quantile(v, shares, method="lower") for v in (values, edges)))
    return replace(axis, edges=edges[:-1])


def _axes(rows: Rows, sample: Rows, bins: int, levels: int) -> list[NumberAxis | LevelAxis]:
    parts: list[tuple[int, int | None]] = [(j, None) for j in rows.positions("number", "date")]
    parts += [(j, part) for j in rows.positions("date") for part in range(len(PERIODS))]
    axes: list[NumberAxis | LevelAxis] = [number_axis(sample, *part, bins) for part in parts]
    for j in rows.positions("category"):
        slots = slots_of(rows, [j])
        axes.append(LevelAxis(slots, ranks_of(slots, rows, levels, _ROWS_A_LEVEL)))
    return axes


@dataclass(frozen=True)
class Terms:
    """Makes one additive term for each column, and for the `pairs` pairs of columns that best
    explain what single columns do not."""

    pairs: int = 0
    constrained: tuple[int, ...] = ()  # columns with a monotonic constraint, which join no pair

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> Fitted:
        some = spaced(len(rows), _SAMPLE)
        for axis in _axes(rows, rows[some], _BINS, _LEVELS):
            yield Term((axis,)), None
        coarse = _axes(rows, rows[some], _PAIR_BINS, _PAIR_LEVELS) if self.pairs else []
        coarse = [axis for axis in coarse if axis.position not in self.constrained]
        if len(coarse) < 2:
            return
        sample, y = rows[some], targets_of(targets.y)[some]
        bins = np.column_stack([axis(sample) for axis in coarse])
        best = most_telling(bins, y, _PAIRED)
        tried = list(combinations(best, 2))
        crossed = np.column_stack([bins[:, a] * coarse[b].size + bins[:, b] for a, b in tried])
        for pair in most_telling(crossed, unexplained(bins, y), self.pairs):
            yield Term(tuple(coarse[side] for side in tried[pair])), None
