"""Blocks for categories. Each looks a row's level up in a table that the fold's rows filled."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.encoding.encoder import Block
from fivefold.encoding.relevance import most_telling, spaced, targets_of, unexplained
from fivefold.tables.rows import Rows

_CROSSED = 10  # how many of the most telling categories are tried in pairs
CROSS_SLOTS = 32


@dataclass(frozen=True, eq=False)
class Slots:
    """Where a row's categories are in one long table that has a run of slots for each column.

    A run is: a gap, an unseen level, then each level in order. Levels past `sizes` count as unseen.
    """

    positions: Array
    sizes: Array
    starts: Array

    @classmethod
    def of(cls, rows: Rows, positions: Any, most: int = 2**31) -> "Slots":
        sizes = np.array([min(len(rows.columns[j].levels) + 2, most) for j in positions], np.intp)
        return cls(np.array(positions, np.intp), sizes, np.cumsum(sizes) - sizes)

    def within_runs(self, rows: Rows) -> Array:
        slots = np.fmax(np.take(rows.values, self.positions, axis=1) + 2, 0).astype(np.intp)
        return np.where(slots < self.sizes, slots, 1)

    def __call__(self, rows: Rows) -> Array:
        return self.within_runs(rows) + self.starts

    def ranks(self, rows: Rows, most: int, least_rows: int) -> Array:
        """For each slot, its place from 1 among its column's `most` commonest; 0 if it is rare."""
        counts = np.bincount(self(rows).ravel(), minlength=self.sizes.sum())
        ranks = np.zeros(len(counts), np.intp)
        for start, size in zip(self.starts, self.sizes, strict=True):
            common = start + np.argsort(-counts[start : start + size], kind="stable")[:most]
            common = common[counts[common] >= least_rows]
            ranks[common] = np.arange(1, len(common) + 1)
        return ranks


class OneHot(Block):
    """A column for each common level, for categories of up to `below` levels."""

    def __init__(self, most: int = 64, below: int = 2**31) -> None:
        self.most = most
        self.below = below

    def learn(self, rows: Rows, y: Array, weights: Array | None, inner: Any) -> None:
        chosen = [j for j in rows.positions("category") if len(rows.columns[j].levels) < self.below]
        self.slots_ = Slots.of(rows, chosen)
        kept = self.slots_.ranks(rows, self.most, least_rows=2) > 0
        self.width_ = int(kept.sum())
        self.column_ = np.where(kept, np.cumsum(kept) - 1, self.width_)  # the last is thrown away

    def transform(self, rows: Rows) -> Array:
        hot = np.zeros((len(rows), self.width_ + 1), np.float32)
        hot[np.arange(len(rows))[:, None], self.column_[self.slots_(rows)]] = 1
        return hot[:, :-1]


class Codes(Block):
    """One level number, below `most`, for each category of `least` levels or more. Rare is 0."""

    def __init__(self, most: int = 256, least: int = 0) -> None:
        self.most = most
        self.least = least

    def learn(self, rows: Rows, y: Array, weights: Array | None, inner: Any) -> None:
        chosen = [
            j for j in rows.positions("category") if len(rows.columns[j].levels) >= self.least
        ]
        self.slots_ = Slots.of(rows, chosen)
        self.code_ = self.slots_.ranks(rows, self.most - 1, least_rows=3).astype(np.float32)

    def transform(self, rows: Rows) -> Array:
        return self.code_[self.slots_(rows)]


class Rates(Block):
    """Target encoding and counts, for categories of `least` levels or more and for `crosses` pairs.

    A level's rate is its mean target less the overall mean, shrunk as if it had `smoothing` more
    average rows. A training row's rate comes from the other parts of the inner split.
    """

    def __init__(self, least: int = 0, crosses: int = 0, smoothing: float = 10.0) -> None:
        self.least = least
        self.crosses = crosses
        self.smoothing = smoothing

    def learn(self, rows: Rows, y: Array, weights: Array | None, inner: Any) -> Array:
        categories, targets = rows.positions("category"), targets_of(y)
        single = [j for j in categories if len(rows.columns[j].levels) >= self.least]
        pairs = self._best_pairs(rows, categories, targets)
        self.single_ = Slots.of(rows, single)
        self.left_, self.right_ = (Slots.of(rows, side, CROSS_SLOTS) for side in pairs.T)
        slots = self._slots(rows)
        size = self.single_.sizes.sum() + len(pairs) * CROSS_SLOTS**2
        weights = np.ones(len(y)) if weights is None else weights / weights.mean()

        def table(part: Any) -> Array:
            index, share = slots[part].ravel(), weights[part]
            centred = targets[part] - np.average(targets[part], axis=0, weights=share)
            sums = [
                np.bincount(index, np.repeat(v, slots.shape[1]), size)
                for v in (share, *(share * centred.T))
            ]
            rates = [2 * total / (sums[0] + self.smoothing) for total in sums[1:]]
            return np.stack([*rates, np.sqrt(sums[0] / share.sum())], axis=1, dtype=np.float32)

        self.table_ = table(slice(None))
        encoded = np.zeros((*slots.shape, self.table_.shape[1]), np.float32)
        for part in inner:
            encoded[part.held] = table(part.train)[slots[part.held]]
        encoded[..., -1] = self.table_[slots, -1]  # a count tells nothing of the row's own target
        return encoded.reshape(len(rows), -1)

    def _best_pairs(self, rows: Rows, categories: list[int], targets: Array) -> Array:
        if self.crosses == 0 or len(categories) < 2:
            return np.empty((0, 2), np.intp)
        sample = spaced(len(rows), 10_000)
        bins = Slots.of(rows, categories, CROSS_SLOTS).within_runs(rows[sample])
        best = most_telling(bins, targets[sample], _CROSSED)
        tried = np.array(list(combinations(best, 2)))
        crossed = bins[:, tried[:, 0]] * CROSS_SLOTS + bins[:, tried[:, 1]]
        rest = unexplained(bins[:, best], targets[sample])
        return np.array(categories)[tried[most_telling(crossed, rest, self.crosses)]]

    def _slots(self, rows: Rows) -> Array:
        if len(self.left_.positions) == 0:
            return self.single_(rows)
        crossed = self.left_.within_runs(rows) * CROSS_SLOTS + self.right_.within_runs(rows)
        starts = self.single_.sizes.sum() + np.arange(crossed.shape[1]) * CROSS_SLOTS**2
        return np.hstack([self.single_(rows), crossed + starts])

    def transform(self, rows: Rows) -> Array:
        return np.take(self.table_, self._slots(rows), axis=0).reshape(len(rows), -1)
