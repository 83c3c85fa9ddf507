"""The `audit` option: scores a model for each level of a column that is not a feature."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.diagnosis.association import association_strength, bin_columns
from fivefold.scoring.mean_intervals import fairness_audit_intervals
from fivefold.summary import ColumnAudit
from fivefold.tables.privacy import MIN_ANONYMOUS_COUNT
from fivefold.tables.rows import Rows
from fivefold.tables.slices import slice_by_column
from fivefold.task import HeldOutPredictions

_MAX_LISTED_LEVELS = 30  # the levels with the most rows are listed
_MAX_PROXY_SEARCH_ROWS = 20_000
_MAX_PROXY_SEARCH_CELLS = 1_000_000
_MIN_PROXY_STRENGTH = 0.25
_MAX_LISTED_PROXIES = 8
_MIN_PROXY_STANDARD_ERRORS = 4  # by which a proxy's squared strength must exceed 0


@dataclass(frozen=True, eq=False)
class AuditedColumn:
    """The held-out predictions, grouped by their level in one audited column."""

    column: str
    levels: list[object]
    held_out_by_level: list[HeldOutPredictions]
    unlisted_row_count: int  # rows of the levels that are too small or too many to list

    @classmethod
    def from_cells(cls, cells: pl.Series, unseen: HeldOutPredictions) -> "AuditedColumn":
        """Groups the rows by level. A very small level is left out, because its figures would
        reveal individuals."""
        labels, members = slice_by_column(cells)
        sizes = np.array(list(map(len, members)))
        largest = np.argsort(-sizes, kind="stable")[:_MAX_LISTED_LEVELS]
        listed = sorted(largest[sizes[largest] >= MIN_ANONYMOUS_COUNT].tolist())
        held = [unseen[members[k]] for k in listed]
        others = len(cells) - int(sizes[listed].sum())
        return cls(cells.name, [labels[k] for k in listed], held, others)

    def summary(self, rows: Rows, cells: pl.Series) -> ColumnAudit:
        """Returns the audit for the summary. `rows` are the training rows, and `cells` are their
        values in the audited column."""
        levels = [
            {"level": level, "rows": len(held.targets), **fairness_audit_intervals(held)}
            for level, held in zip(self.levels, self.held_out_by_level, strict=True)
        ]
        proxies = _proxy_feature_strengths(rows, cells)
        return ColumnAudit(
            column=self.column, levels=levels, others=self.unlisted_row_count, proxies=proxies
        )


def _proxy_feature_strengths(rows: Rows, cells: pl.Series) -> dict[str, float]:
    """Returns the features that each predict a row's audited level, strongest first."""
    count = min(len(rows), _MAX_PROXY_SEARCH_ROWS, _MAX_PROXY_SEARCH_CELLS // len(rows.columns))
    sampled = np.random.default_rng(0).choice(len(rows), count, replace=False)
    members = sorted(slice_by_column(cells.gather(sampled)).row_positions, key=len, reverse=True)
    levels: Array = np.full(count, min(len(members), _MAX_LISTED_LEVELS), np.intp)
    for level, own in enumerate(members[:_MAX_LISTED_LEVELS]):
        levels[own] = level
    bins, strengths = bin_columns(rows[sampled]), dict[str, float]()
    for column, own in zip(rows.columns, bins.T, strict=True):
        by_chance = np.sqrt(2 * len(np.unique(own))) / count
        if (
            association := association_strength(own, levels)
        ) >= _MIN_PROXY_STRENGTH and association**2 > _MIN_PROXY_STANDARD_ERRORS * by_chance:
            strengths[column.source] = max(association, strengths.get(column.source, 0))
    return dict(sorted(strengths.items(), key=lambda item: -item[1])[:_MAX_LISTED_PROXIES])
