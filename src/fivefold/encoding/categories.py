"""Steps for categories."""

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

ANY_COUNT = 2**31  # of levels: more than any category has
_ROWS_FOR_A_COLUMN, _ROWS_FOR_A_CODE = 2, 3  # a rarer level would only be learned by heart
_MEAN_SCALE = 2  # a level's mean varies less than a z-scored number, so it is stretched


def slots_of(rows: Rows, positions: Any, most: int = ANY_COUNT) -> Slots:
    counts = [len(rows.columns[j].levels) + SPECIAL_SLOTS for j in positions]
    sizes = np.minimum(counts, most).astype(np.intp)
    return Slots(np.array(positions, np.intp), sizes, np.cumsum(sizes) - sizes)


def _categories(rows: Rows, least: int = 0, below: int = ANY_COUNT) -> Slots:
    """Those with at least `least` levels, and fewer than `below`."""
    every = rows.positions("category")
    return slots_of(rows, [j for j in every if least <= len(rows.columns[j].levels) < below])


def ranks_of(slots: Slots, rows: Rows, most: int, least_rows: int) -> Array:
    """For each slot, its place from 1 among its column's `most` commonest; 0 if it is rare."""
    counts = np.bincount(slots(rows).ravel(), minlength=slots.sizes.sum())
    ranks = np.zeros(len(counts), np.intp)
    for start, size in zip(slots.starts, slots.sizes, strict=True):
        ranked = start + np.argsort(-counts[start : start + size], kind="stable")
        common = ranked[: min(most, size - 1)]  # so that with 0 there are no more ranks than slots
        common = common[counts[common] >= least_rows]
        ranks[common] = np.arange(1, len(common) + 1)
    return ranks


@dataclass(frozen=True)
class OneHot:
    """A column for each of the `most` commonest levels, for categories of fewer than `below`."""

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
    """One level number, below `most`, for each category of `least` levels or more. Rare is 0."""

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
    """Target means and counts, for categories of `least` levels or more.

    A level's mean target, less the overall mean, is shrunk as if it had `smoothing` more average
    rows. A training row's mean comes from the other parts of the inner split.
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
        encoded[..., -1] = block.table[slots, -1]  # a count tells nothing of the row's own target
        yield block, encoded.reshape(len(rows), -1)

    def of_totals(self, totals: Array, lookups: int, every: float) -> Array:
        """The table, from totals as `centred` takes them."""
        sums, counts, weight = centred(totals, lookups)
        means = _MEAN_SCALE * sums / (counts + self.smoothing)
        return np.hstack([means, np.sqrt(counts / weight)]).astype(np.float32)
