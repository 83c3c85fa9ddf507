"""Fitted blocks for categories. Each looks a row's level up in a table."""

from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.encoding import Origin
from fivefold.tables.rows import Rows

SPECIAL_SLOTS = 2  # one for a missing value, and one for an unseen level
CROSS_SLOTS = 32  # for each side of a pair of categories; rarer levels count as unseen


@dataclass(frozen=True, eq=False)
class Slots:
    """Where a row's categories are in one long table that has a run of slots for each column.

    A run is: missing, unseen, then each level in order. Levels past `sizes` count as unseen.
    """

    positions: Array
    sizes: Array
    starts: Array

    def within_runs(self, rows: Rows) -> Array:
        levels = np.take(rows.values, self.positions, axis=1)
        slots = np.fmax(levels + SPECIAL_SLOTS, 0).astype(np.intp)
        return np.where(slots < self.sizes, slots, 1)

    def __call__(self, rows: Rows) -> Array:
        return self.within_runs(rows) + self.starts


@dataclass(frozen=True, eq=False)
class OneHotColumns:
    slots: Slots
    width: int
    column: Array  # of each slot; `width` for a slot that has none

    def __call__(self, rows: Rows) -> Array:
        hot = np.zeros((len(rows), self.width + 1), np.float32)
        hot[np.arange(len(rows))[:, None], self.column[self.slots(rows)]] = 1
        return hot[:, :-1]

    def origins(self) -> list[Origin]:
        sources = np.repeat(self.slots.positions, self.slots.sizes)
        return [Origin((j,)) for j in sources[self.column < self.width].tolist()]


@dataclass(frozen=True, eq=False)
class LevelCodes:
    slots: Slots
    code: Array  # of each slot

    def __call__(self, rows: Rows) -> Array:
        return self.code[self.slots(rows)]

    def origins(self) -> list[Origin]:
        return [Origin((j,), code=True) for j in self.slots.positions.tolist()]


@dataclass(frozen=True, eq=False)
class TargetMeans:
    """A row of `table` for the level of each `single` category, and of each `left`-`right` pair."""

    single: Slots
    left: Slots
    right: Slots
    table: Array  # [slots, statistics]

    def slots(self, rows: Rows) -> Array:
        if len(self.left.positions) == 0:
            return self.single(rows)
        crossed = self.left.within_runs(rows) * CROSS_SLOTS + self.right.within_runs(rows)
        starts = self.single.sizes.sum() + np.arange(crossed.shape[1]) * CROSS_SLOTS**2
        return np.hstack([self.single(rows), crossed + starts])

    def __call__(self, rows: Rows) -> Array:
        return np.take(self.table, self.slots(rows), axis=0).reshape(len(rows), -1)

    def origins(self) -> list[Origin]:
        pairs = zip(self.left.positions.tolist(), self.right.positions.tolist(), strict=True)
        sources = [*((j,) for j in self.single.positions.tolist()), *pairs]
        return [Origin(columns) for columns in sources for _ in range(self.table.shape[1])]
