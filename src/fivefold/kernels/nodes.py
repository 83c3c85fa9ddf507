"""Forests as linked nodes, for a few rows: each row walks down every tree.

All the trees of a sum take a step together. No step then waits for the last one, and none is a
branch for the processor to guess. The walk is written for NumPy here and for Numba in `trees.py`,
since loading Numba takes longer than a process that answers only once would save.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import setting
from fivefold.kernels import compiled
from fivefold.kernels.forest import LEVEL_WORDS, Forest

# Rows at which walking costs as much as replaying the splits; and as much as loading Numba.
_FEW_ROWS, _FEW_ROWS_ONCE = 16, 100
_answering_once = ContextVar("answering_once", default=False)


def few_rows() -> int:
    """The most rows for which `Nodes` beats `Forest`."""
    return _FEW_ROWS_ONCE if _answering_once.get() else _FEW_ROWS


def answering_once() -> Any:
    """A context in which a few rows are answered without loading Numba."""
    return setting(_answering_once, True)


@dataclass(frozen=True, eq=False)
class Nodes:
    """A link is the number of a split, or ~ the number of a leaf.

    A row goes right if its value is above the threshold, or its level's bit is set. The row is laid
    out twice: with −∞ for a missing value, and then with +∞.
    """

    splits: Array  # int32 [splits, 5]: column; threshold's bits; row of `levels`; left, right links
    levels: Array  # uint32 [1 + category splits, LEVEL_WORDS]; row 0 is empty, for numbers
    value: Array  # float32 [leaves]
    roots: Array  # int32 [trees]: links, sum by sum
    starts: Array  # [sums + 1]: in `roots`

    @classmethod
    def of(cls, forests: Sequence[tuple[Forest, int, Array]], width: int) -> "Nodes":
        """Each forest comes with its number of outputs, and its columns' places among `width`."""
        fields = zip(*(vars(forest).values() for forest, _, _ in forests), strict=True)
        whole = Forest(*map(np.concatenate, fields))
        left, right, roots = _links(whole)
        on_category = np.isnan(whole.threshold)
        column = np.concatenate([places[forest.column] for forest, _, places in forests])
        column += width * ~(whole.missing_left | on_category)
        row = np.cumsum(on_category) * on_category
        parts = column, whole.threshold.view(np.int32), row, left, right
        levels = np.vstack([np.zeros((1, LEVEL_WORDS), np.uint32), ~whole.levels])

        firsts = np.cumsum([0, *(outputs for _, outputs, _ in forests)])
        pairs = zip(forests, firsts, strict=False)
        sums = np.concatenate([first + np.arange(len(f.splits)) % k for (f, k, _), first in pairs])
        order = np.argsort(sums, kind="stable")
        starts = np.searchsorted(sums[order], np.arange(firsts[-1] + 1))
        return cls(np.stack(parts, 1, dtype=np.int32), levels, whole.value, roots[order], starts)

    def __call__(self, X: Array) -> Array:
        """[rows, sums]: each output of each forest, for float32 rows."""
        sums = np.empty((len(X), len(self.starts) - 1))
        if _answering_once.get():
            return np.stack([self._walk(row) for row in X], out=sums)
        compiled("trees").walk(
            X, sums, self.splits, self.levels, self.value, self.roots, self.starts
        )
        return sums

    def _walk(self, row: Array) -> Array:
        twice = np.concatenate([np.fmax(row, -np.inf), np.fmin(row, np.inf)])
        codes = twice.clip(0, 32 * LEVEL_WORDS - 1).astype(np.uint32)
        at, moving = self.roots.copy(), np.flatnonzero(self.roots >= 0)
        while len(moving):
            column, threshold, levels, left, right = self.splits.take(at[moving], axis=0).T
            level = codes[column]
            bit = self.levels[levels, level >> 5] >> (level & 31) & 1
            links = np.where((twice[column] > threshold.view(np.float32)) | (bit > 0), right, left)
            at[moving] = links
            moving = moving[links >= 0]
        count = len(self.starts) - 1
        sums = np.repeat(np.arange(count), np.diff(self.starts))
        return np.bincount(sums, self.value[~at], count)


def load_walk() -> None:
    """Compile or load the kernel now, and not in a step that is timed."""
    stump = Forest.constant(np.zeros(1))
    Nodes.of([(stump, 1, np.arange(1))], 1)(np.zeros((1, 1), np.float32))


def _links(forest: Forest) -> tuple[Array, Array, Array]:
    """Each split's left and right link, and each tree's root.

    A split's left side is the next split of the same leaf. Its right side is the first split of the
    leaf that it made. Where there is no such split, that side is the leaf itself.
    """
    sizes = forest.splits + 1
    first_leaf = np.cumsum(sizes) - sizes
    tree = np.repeat(np.arange(len(sizes)), forest.splits)
    old, new = first_leaf[tree] + forest.leaf, np.arange(len(tree)) + tree + 1
    order = np.argsort(old, kind="stable")
    is_first = np.diff(old[order], prepend=-1) > 0
    first_split = ~np.arange(len(forest.value), dtype=np.int32)
    first_split[old[order[is_first]]] = order[is_first]
    left, later = ~old, np.flatnonzero(~is_first)
    left[order[later - 1]] = order[later]
    return left, first_split[new], first_split[first_leaf]
