"""`audit`: how a model treats each level of a column that it never saw."""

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

_MOST_LEVELS = 30  # the largest are listed
_ROWS, _CELLS = 20_000, 1_000_000  # in which proxies are sought
_PROXY, _PROXIES = 0.25, 8  # the least strength; and how many are named
_SURE = 4  # standard errors of the share that is explained


@dataclass(frozen=True, eq=False)
class Audited:
    """Unseen rows, by their level in one column."""

    column: str
    levels: list[object]
    held: list[HeldOut]
    others: int

    @classmethod
    def of(cls, cells: pl.Series, unseen: HeldOut) -> "Audited":
        """A level of very few rows is left out, as its figures would tell of single people."""
        labels, members = slices_of(cells)
        sizes = np.array(list(map(len, members)))
        largest = np.argsort(-sizes, kind="stable")[:_MOST_LEVELS]
        listed = sorted(largest[sizes[largest] >= FEWEST].tolist())
        held = [unseen[members[k]] for k in listed]
        others = len(cells) - int(sizes[listed].sum())
        return cls(cells.name, [labels[k] for k in listed], held, others)

    def summary(self, rows: Rows, cells: pl.Series) -> Audit:
        """`rows` are the training rows, and `cells` their own of the column."""
        levels = [
            {"level": level, "rows": len(held.targets), **audit_figures(held)}
            for level, held in zip(self.levels, self.held, strict=True)
        ]
        proxies = _proxies(rows, cells)
        return Audit(column=self.column, levels=levels, others=self.others, proxies=proxies)


def _proxies(rows: Rows, cells: pl.Series) -> dict[str, float]:
    """The features that tell a row's level, each by itself. The strongest is first."""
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
