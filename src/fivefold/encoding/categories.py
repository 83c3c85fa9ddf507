"""Encoding steps for categorical columns: one-hot columns, ordinal codes and target means."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.encoding.encoder import BlocksWithCrossFittedColumns
from fivefold.encoding.relevance import centred_cell_totals, z_scored_targets
from fivefold.runtime.categories import (
    MISSING_AND_UNSEEN_SLOT_COUNT,
    LevelSlots,
    OneHotColumns,
    OrdinalCodes,
    TargetEncoding,
)
from fivefold.tables.rows import Rows
from fivefold.targets import Targets

UNLIMITED_LEVELS = 2**31  # more levels than any category has
# A model could only memorise a level with fewer rows than these.
_MIN_ROWS_PER_ONE_HOT_LEVEL = 2
_MIN_ROWS_PER_CODED_LEVEL = 3
TARGET_MEAN_SCALE = 2  # a target mean varies less than a z-score, so it is scaled up


def lay_out_level_slots(rows: Rows, positions: Any) -> LevelSlots:
    """Lay out a slot for each level of these category columns, plus their special slots."""
    counts = [len(rows.columns[j].levels) + MISSING_AND_UNSEEN_SLOT_COUNT for j in positions]
    sizes = np.array(counts, np.intp)
    return LevelSlots(np.array(positions, np.intp), sizes, np.cumsum(sizes) - sizes)


def _slots_filtered_by_level_count(
    rows: Rows, min_levels: int = 0, below: int = UNLIMITED_LEVELS
) -> LevelSlots:
    """Return the slots of categories with at least `min_levels` levels and fewer than `below`."""
    every = rows.column_positions("category")
    return lay_out_level_slots(
        rows, [j for j in every if min_levels <= len(rows.columns[j].levels) < below]
    )


def frequency_ranks(slots: LevelSlots, rows: Rows, max_levels: int, min_rows: int) -> Array:
    """Rank each column's `max_levels` commonest levels, from 1. Rarer levels get rank 0."""
    counts = np.bincount(slots(rows).ravel(), minlength=slots.sizes.sum())
    ranks = np.zeros(len(counts), np.intp)
    for start, size in zip(slots.starts, slots.sizes, strict=True):
        ranked = start + np.argsort(-counts[start : start + size], kind="stable")
        common = ranked[: min(max_levels, size - 1)]  # so that the ranks, with 0, fit the slots
        common = common[counts[common] >= min_rows]
        ranks[common] = np.arange(1, len(common) + 1)
    return ranks


@dataclass(frozen=True)
class OneHot:
    """One-hot encodes the `most` commonest levels of each category with under `below` levels."""

    most: int = 64
    below: int = UNLIMITED_LEVELS

    def ignores_target(self, rows: Rows) -> bool:
        return True

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> BlocksWithCrossFittedColumns:
        slots = _slots_filtered_by_level_count(rows, below=self.below)
        kept = frequency_ranks(slots, rows, self.most, _MIN_ROWS_PER_ONE_HOT_LEVEL) > 0
        width = int(kept.sum())
        yield OneHotColumns(slots, width, np.where(kept, np.cumsum(kept) - 1, width)), None


@dataclass(frozen=True)
class Codes:
    """Encodes each category with `least` levels or more as one column of integer codes below
    `most`. Rare levels share code 0."""

    most: int = 256
    least: int = 0

    def ignores_target(self, rows: Rows) -> bool:
        return True

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> BlocksWithCrossFittedColumns:
        slots = _slots_filtered_by_level_count(rows, self.least)
        codes = frequency_ranks(slots, rows, self.most - 1, _MIN_ROWS_PER_CODED_LEVEL)
        yield OrdinalCodes(slots, codes.astype(np.float32)), None


@dataclass(frozen=True)
class TargetEncoder:
    """Encodes each category with `least` levels or more by its levels' target means and counts.

    A level's mean target, minus the overall mean, is shrunk as if the level had `smoothing` more
    average rows. Training rows are cross-fitted: a row's mean comes from the other inner folds.
    """

    least: int = 0
    smoothing: float = 10.0

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> BlocksWithCrossFittedColumns:
        y, weights = z_scored_targets(targets.y), targets.weights / targets.weights.mean()
        none = lay_out_level_slots(rows, [])
        block = TargetEncoding(
            _slots_filtered_by_level_count(rows, self.least), none, none, np.empty(0)
        )
        slots, size = block.table_indices(rows), block.single.sizes.sum()

        def table(part: Any) -> Array:
            index, share = slots[part].ravel(), weights[part]
            totals = [
                np.bincount(index, np.repeat(amounts, slots.shape[1]), size)
                for amounts in (*(share * y[part].T), share)
            ]
            return self.table_from_totals(np.column_stack(totals), slots.shape[1] or 1, len(rows))

        block = replace(block, table=table(slice(None)))
        encoded = np.zeros((*slots.shape, block.table.shape[1]), np.float32)
        for part in inner:
            encoded[part.held] = table(part.train)[slots[part.held]]
        encoded[..., -1] = block.table[slots, -1]  # a count cannot leak the row's target
        yield block, encoded.reshape(len(rows), -1)

    def table_from_totals(self, totals: Array, lookups: int, total_weight: float) -> Array:
        """Return each level's shrunk means and count, from totals as `centred_cell_totals` takes
        them."""
        sums, counts, weight = centred_cell_totals(totals, lookups)
        means = TARGET_MEAN_SCALE * sums / (counts + self.smoothing)
        return np.hstack([means, np.sqrt(counts / weight)]).astype(np.float32)
