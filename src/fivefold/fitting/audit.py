"""The `audit` option: scores a model for each level of a column that is not a feature."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.diagnosis.association import bins_of, strength
from fivefold.scoring.means import audit_figures
from fivefold.summary import Audit
from fivefold.tables.private import FEWEST
from fivefold.tables.rows import Rows
from fivefold.tables.slices import slices_of
from fivefold.task import HeldOut

_MOST_LEVELS = 30  # the levels with the most rows are listed
_ROWS = 20_000
_CELLS = 1_000_000
_PROXY = 0.25
_PROXIES = 8
_SURE = 4  # by which a proxy's squared strength must exceed 0


@dataclass(frozen=True, eq=False)
class Audited:
    """The held-out predictions, grouped by their level in one audited column."""

    column: str
    levels: list[object]
    held: list[HeldOut]
    others: int  # rows of the levels that are too small or too many to list

    @classmethod
    def of(cls, cells: pl.Series, unseen: HeldOut) -> "Audited":
        """Groups the rows by level. A very small level is left out, because its figures would
        reveal individuals."""
        labels, members = slices_of(cells)
        sizes = np.array(list(map(len, members)))
        largest = np.argsort(-sizes, kind="stable")[:_MOST_LEVELS]
        listed = sorted(largest[sizes[largest] >= FEWEST].tolist())
        held = [unseen[members[k]] for k in listed]
        others = len(cells) - int(sizes[listed].sum())
        return cls(cells.name, [labels[k] for k in listed], held, others)

    def summary(self, rows: Rows, cells: pl.Series) -> Audit:
        """Returns the audit for the summary. `rows` are the training rows, and `cells` are their
        values in the audited column."""
        levels = [
            {"level": level, "rows": len(held.targets), **audit_figures(held)}
            for level, held in zip(self.levels, self.held, strict=True)
        ]
        proxies = _proxies(rows, cells)
        return Audit(column=self.column, levels=levels, others=self.others, proxies=proxies)


def _proxies(rows: Rows, cells: pl.Series) -> dict[str, float]:
    """Returns the features that each predict a row's audited level, strongest first."""
    count = min(len(rows), _ROWS, _CELLS // len(rows.columns))
    some = np.random.default_rng(0).choice(len(rows), count, replace=False)
    members = sorted(slices_of(cells.gather(some)).members, key=len, reverse=True)
    levels: Array = np.full(count, min(len(members), _MOST_LEVELS), np.intp)
    for level, own in enumerate(members[:_MOST_LEVELS]):
        levels[own] = level
    bins, found = bins_of(rows[some]), dict[str, float]()
    for column, own in zip(rows.columns, bins.T, strict=True):
        by_chance = np.sqrt(2 * len(np.unique(own))) / count
        if (tie := strength(own, levels)) >= _PROXY and tie**2 > _SURE * by_chance:
            found[column.source] = max(tie, found.get(column.source, 0))
    return dict(sorted(found.items(), key=lambda item: -item[1])[:_PROXIES])
