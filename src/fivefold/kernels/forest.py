"""Sums of decision trees, stored as arrays for predicting many rows at once.

A tree is stored as its splits in the order in which they were grown: split i moves some rows of one
leaf to the new leaf i + 1. Replaying the splits over a block of rows needs no branches, so it can
use vector instructions, unlike walking each row down the tree.
"""

from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels import import_kernel_module

BITSET_WORDS = 8  # 32-bit words: a categorical split has one bit for each of 256 levels


@dataclass(frozen=True, eq=False)
class Forest:
    """An additive ensemble of trees, in which tree t adds to output t modulo the output count."""

    splits: Array  # int32 [trees]: each tree's number of splits, one less than its leaves
    column: Array  # int32 [splits]
    leaf: Array  # int32 [splits]: the leaf that is split, which keeps the rows that go left
    threshold: Array  # float32 [splits]: values up to this go left; NaN for a categorical split
    missing_left: Array  # bool [splits]
    levels: Array  # uint32 [categorical splits, BITSET_WORDS]: a bitset of levels that go left
    value: Array  # float32 [leaves]

    @classmethod
    def constant(cls, values: Array) -> "Forest":
        """Returns a forest that predicts `values` for every row, with one leaf for each output."""
        none, levels = np.empty(0, np.int32), np.empty((0, BITSET_WORDS), np.uint32)
        splits = none, none, none.astype(np.float32), none.astype(bool), levels
        return cls(np.zeros(len(values), np.int32), *splits, values.astype(np.float32))

    def __add__(self, other: "Forest") -> "Forest":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Forest(*map(np.concatenate, pairs))

    def __call__(self, X: Array, outputs: int) -> Array:
        """Returns the sum of the trees' predictions, [rows, outputs]."""
        total = np.zeros((outputs, len(X)))
        import_kernel_module("tree_prediction").predict_by_replaying_splits(
            np.ascontiguousarray(X, np.float32), total, *vars(self).values()
        )
        return total.T
