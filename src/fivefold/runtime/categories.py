"""Fitted encoders for category columns. Each encoder looks up a row's level in a table."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.encoding import Origin
from fivefold.runtime.merging import Mergeable, Merged, joined, runs, shifted
from fivefold.storage import stored
from fivefold.tables.rows import Rows

SPECIAL_SLOTS = 2  # one for a missing value, and one for an unseen level
CROSS_SLOTS = 32  # in a pair of category columns; rarer levels count as unseen


@stored("Slots", "positions sizes starts")
@dataclass(frozen=True, eq=False)
class Slots:
    """Maps each category value of a row to a slot: an index into one look-up table for all columns.

    Each column has consecutive slots: one for a missing value, one for an unseen level, then one
    for each level in order. A level that has no slot counts as unseen.
    """

    positions: Array  # each column's position in the rows
    sizes: Array  # each column's number of slots
    starts: Array  # each column's first slot

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        sizes = joined(parts, "sizes")
        return cls(joined(parts, "positions"), sizes, np.cumsum(sizes) - sizes)

    def within_runs(self, rows: Rows) -> Array:
        """Returns each value's slot, [rows, columns], counted from the first slot of its column."""
        levels = np.take(rows.values, self.positions, axis=1)
        slots = np.fmax(levels + SPECIAL_SLOTS, 0).astype(np.intp)
        return np.where(slots < self.sizes, slots, 1)

    def __call__(self, rows: Rows) -> Array:
        return self.within_runs(rows) + self.starts


@stored("OneHotColumns", "slots width column")
@dataclass(frozen=True, eq=False)
class OneHotColumns(Mergeable):
    slots: Slots
    width: int
    column: Array  # each slot's output column, or `width` if the slot has no column

    def __call__(self, rows: Rows) -> Array:
        hot = np.zeros((len(rows), self.width + 1), np.float32)
        hot[np.arange(len(rows))[:, None], self.column[self.slots(rows)]] = 1
        return hot[:, :-1]

    def origins(self) -> list[Origin]:
        sources = np.repeat(self.slots.positions, self.slots.sizes)
        return [Origin((j,)) for j in sources[self.column < self.width].tolist()]

    @classmethod
    def merged(cls, blocks: Sequence[Self]) -> Merged:
        widths = [block.width for block in blocks]
        column = shifted((block.column for block in blocks), widths)
        column[np.concatenate([block.column == block.width for block in blocks])] = sum(widths)
        return cls(Slots.joined([b.slots for b in blocks]), sum(widths), column), runs(widths)


@stored("LevelCodes", "slots code")
@dataclass(frozen=True, eq=False)
class LevelCodes(Mergeable):
    slots: Slots
    code: Array  # each slot's ordinal code

    def __call__(self, rows: Rows) -> Array:
        return self.code[self.slots(rows)]

    def origins(self) -> list[Origin]:
        return [Origin((j,), code=True) for j in self.slots.positions.tolist()]

    @classmethod
    def merged(cls, blocks: Sequence[Self]) -> Merged:
        merged = cls(Slots.joined([block.slots for block in blocks]), joined(blocks, "code"))
        return merged, runs(len(block.slots.positions) for block in blocks)


@stored("TargetMeans", "single left right table")
@dataclass(frozen=True, eq=False)
class TargetMeans(Mergeable):
    """Target encoding: replaces each level by the level's row of statistics in `table`."""

    single: Slots  # the columns that are encoded one at a time
    left: Slots  # the first column of each encoded pair; only files of format 1 have pairs
    right: Slots  # the second column of each pair
    table: Array  # [slots, statistics]

    def cells(self, rows: Rows) -> Array:
        if len(self.left.positions) == 0:
            return self.single(rows)
        crossed = self.left.within_runs(rows) * CROSS_SLOTS + self.right.within_runs(rows)
        starts = self.single.sizes.sum() + np.arange(crossed.shape[1]) * CROSS_SLOTS**2
        return np.hstack([self.single(rows), crossed + starts])

    def __call__(self, rows: Rows) -> Array:
        return np.take(self.table, self.cells(rows), axis=0).reshape(len(rows), -1)

    def origins(self) -> list[Origin]:
        pairs = zip(self.left.positions.tolist(), self.right.positions.tolist(), strict=True)
        sources = [*((j,) for j in self.single.positions.tolist()), *pairs]
        return [Origin(columns) for columns in sources for _ in range(self.table.shape[1])]

    @property
    def merge_key(self) -> Hashable:
        return self.table.shape[1]

    @classmethod
    def merged(cls, blocks: Sequence[Self]) -> Merged:
        """In the merged block, every block's single columns come first, and then every block's
        pairs."""
        single, left, right = map(
            Slots.joined, zip(*((b.single, b.left, b.right) for b in blocks), strict=True)
        )
        tables = zip(*(np.split(b.table, [b.single.sizes.sum()]) for b in blocks), strict=True)
        table = np.concatenate([part for parts in tables for part in parts])
        widths = [len(block.single.positions) * table.shape[1] for block in blocks]
        pairs = runs((len(block.left.positions) * table.shape[1] for block in blocks), sum(widths))
        places = list(map(np.concatenate, zip(runs(widths), pairs, strict=True)))
        return cls(single, left, right, table), places
