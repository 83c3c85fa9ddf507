"""Forests stored as linked nodes, for predicting a few rows by walking each down every tree.

All the trees of an output descend one level at a time, together. No step then waits for the one
before, and there are no branches for the processor to mispredict. The walk is written in NumPy here
and in Numba in `tree_prediction.py`, because a process that predicts only once would spend longer
loading Numba than Numba would save.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import context_variable_set
from fivefold.kernels import import_kernel_module
from fivefold.kernels.forest import BITSET_WORDS, Forest

_MAX_WALK_ROWS = 16  # walking this many rows costs as much as replaying the splits
_MAX_WALK_ROWS_WITHOUT_NUMBA = 100  # walking this many in NumPy costs as much as loading Numba
_is_avoiding_numba = ContextVar("is_avoiding_numba", default=False)


def max_rows_for_tree_walk() -> int:
    """Returns the largest number of rows that `LinkedForest` predicts faster than `Forest`."""
    return _MAX_WALK_ROWS_WITHOUT_NUMBA if _is_avoiding_numba.get() else _MAX_WALK_ROWS


def avoiding_numba() -> Any:
    """Returns a context in which small batches of rows are predicted without loading Numba."""
    return context_variable_set(_is_avoiding_numba, True)


@dataclass(frozen=True, eq=False)
class LinkedForest:
    """One or more forests as linked nodes. A link is a split's index, or ~i for leaf i.

    A row goes right if its value is above the threshold, or if its level's bit is set. The row is
    laid out twice, first with −∞ and then with +∞ for missing values, and each split reads the copy
    that sends missing values its way.
    """

    split_nodes: Array  # int32 [splits, 5]: column, threshold bits, bitset row, two links
    category_bitsets: Array  # uint32 [bitsets, BITSET_WORDS]; numeric splits use empty row 0
    leaf_values: Array  # float32 [leaves]
    roots: Array  # int32 [trees]: the link to each tree's root, grouped by output
    first_tree_of_each_output: Array  # [outputs + 1]: positions in `roots`

    @classmethod
    def from_forests(
        cls, forests: Sequence[tuple[Forest, int, Array]], width: int
    ) -> "LinkedForest":
        """Merges forests into one linked structure, for rows that have `width` columns.

        Each forest comes with its number of outputs and the positions of its columns in a row.
        """
        fields = zip(*(vars(forest).values() for forest, _, _ in forests), strict=True)
        whole = Forest(*map(np.concatenate, fields))
        left, right, roots = _child_and_root_links(whole)
        on_category = np.isnan(whole.threshold)
        column = np.concatenate([places[forest.column] for forest, _, places in forests])
        column += width * ~(whole.missing_left | on_category)
        row = np.cumsum(on_category) * on_category
        parts = column, whole.threshold.view(np.int32), row, left, right
        levels = np.vstack([np.zeros((1, BITSET_WORDS), np.uint32), ~whole.levels])

        firsts = np.cumsum([0, *(outputs for _, outputs, _ in forests)])
        pairs = zip(forests, firsts, strict=False)
        sums = np.concatenate([first + np.arange(len(f.splits)) % k for (f, k, _), first in pairs])
        order = np.argsort(sums, kind="stable")
        starts = np.searchsorted(sums[order], np.arange(firsts[-1] + 1))
        return cls(np.stack(parts, 1, dtype=np.int32), levels, whole.value, roots[order], starts)

    def __call__(self, X: Array) -> Array:
        """Returns every output of every forest, [rows, outputs]. X must be float32."""
        sums = np.empty((len(X), len(self.first_tree_of_each_output) - 1))
        if _is_avoiding_numba.get():
            return np.stack([self._walk_in_numpy(row) for row in X], out=sums)
        import_kernel_module("tree_prediction").predict_by_walking_nodes(
            X,
            sums,
            self.split_nodes,
            self.category_bitsets,
            self.leaf_values,
            self.roots,
            self.first_tree_of_each_output,
        )
        return sums

    def _walk_in_numpy(self, row: Array) -> Array:
        twice = np.concatenate([np.fmax(row, -np.inf), np.fmin(row, np.inf)])
        codes = twice.clip(0, 32 * BITSET_WORDS - 1).astype(np.uint32)
        at, moving = self.roots.copy(), np.flatnonzero(self.roots >= 0)
        while len(moving):
            column, threshold, levels, left, right = self.split_nodes.take(at[moving], axis=0).T
            level = codes[column]
            bit = self.category_bitsets[levels, level >> 5] >> (level & 31) & 1
            links = np.where((twice[column] > threshold.view(np.float32)) | (bit > 0), right, left)
            at[moving] = links
            moving = moving[links >= 0]
        count = len(self.first_tree_of_each_output) - 1
        sums = np.repeat(np.arange(count), np.diff(self.first_tree_of_each_output))
        return np.bincount(sums, self.leaf_values[~at], count)


def load_tree_walk_kernel() -> None:
    """Compiles or loads the tree-walking kernel in advance, so that no timed step pays for it."""
    stump = Forest.constant(np.zeros(1))
    LinkedForest.from_forests([(stump, 1, np.arange(1))], 1)(np.zeros((1, 1), np.float32))


def _child_and_root_links(forest: Forest) -> tuple[Array, Array, Array]:
    """Returns each split's left and right link, and the link to each tree's root.

    A split's left child is the next split of the same leaf. Its right child is the first split of
    the leaf that it created. Where there is no such split, the child is the leaf itself.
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
