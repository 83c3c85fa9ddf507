"""The columns that say what a row's answer is, how much it counts, and which rows it goes with."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from fivefold.arrays import Array
from fivefold.checks.copies import join_copies
from fivefold.checks.far_values import left_out
from fivefold.errors import InputError, Notice
from fivefold.folds import Design
from fivefold.storage import Deferred
from fivefold.tables import Table, Target
from fivefold.targets import Targets

if TYPE_CHECKING:
    from fivefold.task import Task


@dataclass(frozen=True, eq=False)
class Labelled:
    """Rows that have a target."""

    table: Table
    positions: Array  # in the table as it was read
    targets: Targets
    design: Design


@dataclass(frozen=True)
class Roles:
    """The columns that are about the rows, not features of them."""

    target: Target
    weight: str | None
    group: str | None
    time: str | None
    exposure: str | None
    _: KW_ONLY
    fold: str | None = None  # that numbers the user's own folds
    _task: Deferred = field(default_factory=Deferred)

    @property
    def names(self) -> list[str]:
        roles = self.target.name, self.weight, self.group, self.time, self.exposure, self.fold
        return [name for name in roles if name is not None]

    @property
    def task(self) -> "Task":
        return self._task.value

    def values(self, table: Table) -> Array:
        return self.target.values(table)

    def targets(self, table: Table) -> tuple[Array, Targets]:
        """The positions of the rows that have a target and some weight, and what those are."""
        y = self.values(table)
        weights = table.weights(self.weight) if self.weight in table.frame.columns else None
        exposure = None if self.exposure is None else table.weights(self.exposure, "exposure")
        counts = [amount > 0 for amount in (weights, exposure) if amount is not None]
        kept = np.flatnonzero(np.all([~np.isnan(y), *counts], axis=0))
        offset = None if exposure is None else np.log(exposure[kept])
        weights = None if weights is None else weights[kept]
        return kept, Targets(self.task.coded(y[kept], self.target), weights, offset)

    def _left_out(self, table: Table) -> list[Notice]:
        use = " and were left out. Fill them in if you know the answers."
        return left_out(self.target, table, use)

    def labelled(self, table: Table) -> tuple[Labelled, list[Notice]]:
        """The rows that have a target and some weight. Roles that the table lacks are skipped."""
        present = set(table.frame.columns)
        (kept, targets), notices = self.targets(table), self._left_out(table)
        if len(kept) == 0:
            raise InputError(
                f"No row has both a {self.target.name} and a weight or exposure above zero."
            )
        table, y, weights = table.take(kept), targets.y, targets.weight
        units = table.groups(self.group) if self.group in present else np.arange(len(y))
        time = table.moments(self.time) if self.time in present else None
        if time is None:  # in time order, a repeat on a later day is a new event
            aside = [name for name in self.names if name != self.exposure]
            units, found = join_copies(table, units, y, exclude=aside)
            notices += found
        if weights is not None:  # only their proportions matter, and k-NN counts them as rows
            targets = replace(targets, weight=weights / weights.mean())
        design = Design(self.task.strata(y), units, time)
        return Labelled(table, kept, targets, design), notices

    def part(self, every: Labelled, rows: Array) -> Labelled:
        """Some of the rows, judged afresh: whether they hold copies must not rest on the others."""
        part = self.labelled(every.table.take(rows))[0]
        design = replace(every.design[rows], units=part.design.units)
        return replace(part, positions=every.positions[rows], design=design)
