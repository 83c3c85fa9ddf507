"""Fitted encoders for category columns. Each encoder looks up a row's level in a table."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.block_merging import (
    Mergeable,
    MergedEncoderAndPositions,
    concatenate_field,
    consecutive_ranges,
    offset_and_concatenate_indices,
)
from fivefold.runtime.encoding import FeatureOrigin
from fivefold.storage import stored
from fivefold.tables.rows import Rows

MISSING_AND_UNSEEN_SLOT_COUNT = 2  # one for a missing value, and one for an unseen level
SLOTS_PER_CROSSED_COLUMN = 32  # in a pair of category columns; rarer levels count as unseen


@stored("Slots", "positions sizes starts")
@dataclass(frozen=True, eq=False)
class LevelSlots:
    """Maps each category value of a row to a slot: an index into one look-up table for all columns.

    Each column has consecutive slots: one for a missing value, one for an unseen level, then one
    for each level in order. A level that has no slot counts as unseen.
    """

    positions: Array  # each column's position in the rows
    sizes: Array  # each column's number of slots
    starts: Array  # each column's first slot

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        sizes = concatenate_field(parts, "sizes")
        return cls(concatenate_field(parts, "positions"), sizes, np.cumsum(sizes) - sizes)

    def slots_within_column(self, rows: Rows) -> Array:
        """Returns each value's slot, [rows, columns], counted from the first slot of its column."""
        levels = np.take(rows.values, self.positions, axis=1)
        slots = np.fmax(levels + MISSING_AND_UNSEEN_SLOT_COUNT, 0).astype(np.intp)
        return np.where(slots < self.sizes, slots, 1)

    def __call__(self, rows: Rows) -> Array:
        return self.slots_within_column(rows) + self.starts


@stored("OneHotColumns", "slots width column")
@dataclass(frozen=True, eq=False)
class OneHotColumns(Mergeable):
    slots: LevelSlots
    width: int
    column: Array  # each slot's output column, or `width` if the slot has no column

    def __call__(self, rows: Rows) -> Array:
        hot = np.zeros((len(rows), self.width + 1), np.float32)
        hot[np.arange(len(rows))[:, None], self.column[self.slots(rows)]] = 1
        return hot[:, :-1]

    def feature_origins(self) -> list[FeatureOrigin]:
        sources = np.repeat(self.slots.positions, self.slots.sizes)
        return [FeatureOrigin((j,)) for j in sources[self.column < self.width].tolist()]

    @classmethod
    def merged(cls, blocks: Sequence[Self]) -> MergedEncoderAndPositions:
        widths = [block.width for block in blocks]
        column = offset_and_concatenate_indices((block.column for block in blocks), widths)
        column[np.concatenate([block.column == block.width for block in blocks])] = sum(widths)
        return cls(
            LevelSlots.concatenate([b.slots for b in blocks]), sum(widths), column
        ), consecutive_ranges(widths)


@stored("LevelCodes", "slots code")
@dataclass(frozen=True, eq=False)
class OrdinalCodes(Mergeable):
    slots: LevelSlots
    code: Array  # each slot's ordinal code

    def __call__(self, rows: Rows) -> Array:
        return self.code[self.slots(rows)]

    def feature_origins(self) -> list[FeatureOrigin]:
        return [FeatureOrigin((j,), is_ordinal_code=True) for j in self.slots.positions.tolist()]

    @classmethod
    def merged(cls, blocks: Sequence[Self]) -> MergedEncoderAndPositions:
        merged = cls(
            LevelSlots.concatenate([block.slots for block in blocks]),
            concatenate_field(blocks, "code"),
        )
        return merged, consecutive_ranges(len(block.slots.positions) for block in blocks)


@stored("TargetMeans", "single left right table")
@dataclass(frozen=True, eq=False)
class TargetEncoding(Mergeable):
    """Target encoding: replaces each level by the level's row of statistics in `table`."""

    single: LevelSlots  # the columns that are encoded one at a time
    left: LevelSlots  # the first column of each encoded pair; only files of format 1 have pairs
    right: LevelSlots  # the second column of each pair
    table: Array  # [slots, statistics]

    def table_indices(self, rows: Rows) -> Array:
        if len(self.left.positions) == 0:
            return self.single(rows)
        crossed = self.left.slots_within_column(
            rows
        ) * SLOTS_PER_CROSSED_COLUMN + self.right.slots_within_column(rows)
        starts = self.single.sizes.sum() + np.arange(crossed.shape[1]) * SLOTS_PER_CROSSED_COLUMN**2
        return np.hstack([self.single(rows), crossed + starts])

    def __call__(self, rows: Rows) -> Array:
        return np.take(self.table, self.table_indices(rows), axis=0).reshape(len(rows), -1)

    def feature_origins(self) -> list[FeatureOrigin]:
        pairs = zip(self.left.positions.tolist(), self.right.positions.tolist(), strict=True)
        sources = [*((j,) for j in self.single.positions.tolist()), *pairs]
        return [FeatureOrigin(columns) for columns in sources for _ in range(self.table.shape[1])]

    @property
    def merge_key(self) -> Hashable:
        return self.table.shape[1]

    @classmethod
    def merged(cls, blocks: Sequence[Self]) -> MergedEncoderAndPositions:
        """In the merged block, every block's single columns come first, and then every block's
        pairs."""
        single, left, right = map(
            LevelSlots.concatenate, zip(*((b.single, b.left, b.right) for b in blocks), strict=True)
        )
        tables = zip(*(np.split(b.table, [b.single.sizes.sum()]) for b in blocks), strict=True)
        table = np.concatenate([part for parts in tables for part in parts])
        widths = [len(block.single.positions) * table.shape[1] for block in blocks]
        pairs = consecutive_ranges(
            (len(block.left.positions) * table.shape[1] for block in blocks), sum(widths)
        )
        places = list(map(np.concatenate, zip(consecutive_ranges(widths), pairs, strict=True)))
        return cls(single, left, right, table), places
