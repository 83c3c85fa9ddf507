"""Encoding steps for categorical columns: one-hot columns, ordinal codes and target means."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.encoding.encoder import Fitted
from fivefold.encoding.relevance import centred, targets_of
from fivefold.runtime.categories import (
    SPECIAL_SLOTS,
    LevelCodes,
    OneHotColumns,
    Slots,
    TargetMeans,
)
from fivefold.tables.rows import Rows
from fivefold.targets import Targets

ANY_COUNT = 2**31  # more levels than any category has
# A model could only memorise a level with fewer rows than these.
_ROWS_FOR_A_COLUMN = 2
_ROWS_FOR_A_CODE = 3
_MEAN_SCALE = 2  # a level's mean varies less than a z-score, so it is scaled up


def slots_of(rows: Rows, positions: Any, most: int = ANY_COUNT) -> Slots:
    """Lay out a slot for each level of these category columns, plus their special slots."""
    counts = [len(rows.columns[j].levels) + SPECIAL_SLOTS for j in positions]
    sizes = np.minimum(counts, most).astype(np.intp)
    return Slots(np.array(positions, np.intp), sizes, np.cumsum(sizes) - sizes)


def _categories(rows: Rows, least: int = 0, below: int = ANY_COUNT) -> Slots:
    """Return the slots of categories with at least `min_levels` levels and fewer than `below`."""
    every = rows.positions("category")
    return slots_of(rows, [j for j in every if least <= len(rows.columns[j].levels) < below])


def ranks_of(slots: Slots, rows: Rows, most: int, least_rows: int) -> Array:
    """Rank each column's `max_levels` commonest levels, from 1. Rarer levels get rank 0."""
    counts = np.bincount(slots(rows).ravel(), minlength=slots.sizes.sum())
    ranks = np.zeros(len(counts), np.intp)
    for start, size in zip(slots.starts, slots.sizes, strict=True):
        ranked = start + np.argsort(-counts[start : start + size], kind="stable")
        common = ranked[: min(most, size - 1)]  # so that the ranks, with 0, fit the slots
        common = common[counts[common] >= least_rows]
        ranks[common] = np.arange(1, len(common) + 1)
    return ranks


@dataclass(frozen=True)
class OneHot:
    """One-hot encodes the `most` commonest levels of each category with under `below` levels."""

    most: int = 64
    below: int = ANY_COUNT

    def ignores_target(self, rows: Rows) -> bool:
        return True

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> Fitted:
        slots = _categories(rows, below=self.below)
        kept = ranks_of(slots, rows, self.most, _ROWS_FOR_A_COLUMN) > 0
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

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> Fitted:
        slots = _categories(rows, self.least)
        codes = ranks_of(slots, rows, self.most - 1, _ROWS_FOR_A_CODE)
        yield LevelCodes(slots, codes.astype(np.float32)), None


@dataclass(frozen=True)
class TargetEncoder:
    """Encodes each category with `least` levels or more by its levels' target means and counts.

    A level's mean target, minus the overall mean, is shrunk as if the level had `smoothing` more
    average rows. Training rows are cross-fitted: a row's mean comes from the other inner folds.
    """

    least: int = 0
    smoothing: float = 10.0

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> Fitted:
        y, weights = targets_of(targets.y), targets.weights / targets.weights.mean()
        none = slots_of(rows, [])
        block = TargetMeans(_categories(rows, self.least), none, none, np.empty(0))
        slots, size = block.cells(rows), block.single.sizes.sum()

        def table(part: Any) -> Array:
            index, share = slots[part].ravel(), weights[part]
            totals = [
                np.bincount(index, np.repeat(amounts, slots.shape[1]), size)
                for amounts in (*(share * y[part].T), share)
            ]
            return self.of_totals(np.column_stack(totals), slots.shape[1] or 1, len(rows))

        block = replace(block, table=table(slice(None)))
        encoded = np.zeros((*slots.shape, block.table.shape[1]), np.float32)
        for part in inner:
            encoded[part.held] = table(part.train)[slots[part.held]]
        encoded[..., -1] = block.table[slots, -1]  # a count cannot leak the row's target
        yield block, encoded.reshape(len(rows), -1)

    def of_totals(self, totals: Array, lookups: int, every: float) -> Array:
        """Return each level's shrunk means and count, from totals as `centre_totals` takes them."""
        sums, counts, weight = centred(totals, lookups)
        means = _MEAN_SCALE * sums / (counts + self.smoothing)
        return np.hstack([means, np.sqrt(counts / weight)]).astype(np.float32)
