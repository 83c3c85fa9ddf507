"""Finds and hides the columns that merely rise or fall with time."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.encoding.encoder import BlocksWithCrossFittedColumns, Step
from fivefold.encoding.relevance import evenly_spaced_slice
from fivefold.tables.rows import CALENDAR_KIND, Rows
from fivefold.targets import Targets

_MIN_TIME_CORRELATION = 0.85  # Spearman's; a flag for the second of two years has 0.87
_MAX_SAMPLE_ROWS = 1000


def trending_column_positions(rows: Rows, time: Array) -> tuple[int, ...]:
    """Return the positions of the number and date columns that rise or fall with time."""
    from scipy.stats import rankdata

    some = evenly_spaced_slice(len(rows), _MAX_SAMPLE_ROWS)
    positions = np.array(rows.column_positions("number", "date"), np.intp)
    values = np.column_stack([time[some], np.nan_to_num(rows.values[some][:, positions])])
    ranks = rankdata(values, axis=0) - (len(values) + 1) / 2
    sizes = np.linalg.norm(ranks, axis=0)
    agreement = np.abs(ranks[:, 0] @ ranks[:, 1:])
    return tuple(positions[agreement > _MIN_TIME_CORRELATION * sizes[0] * sizes[1:]].tolist())


def rows_with_trends_hidden(rows: Rows, positions: tuple[int, ...]) -> Rows:
    """Return the rows with these columns hidden. A date keeps its month, day, weekday and hour."""
    columns = list(rows.columns)
    for j in positions:
        columns[j] = replace(
            columns[j], kind=CALENDAR_KIND if columns[j].kind == "date" else "ignored"
        )
    return replace(rows, columns=tuple(columns))


@dataclass(frozen=True)
class HideTrendingColumns:
    """Fits its `steps` on the rows with the trending columns, at `positions`, hidden."""

    positions: tuple[int, ...]
    steps: tuple[Step, ...]

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> BlocksWithCrossFittedColumns:
        shown = rows_with_trends_hidden(rows, self.positions)
        for step in self.steps:
            yield from step.fit(shown, targets, inner)
