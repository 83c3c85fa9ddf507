"""Sums of decision trees, for many rows at once.

A tree is kept as its splits in the order they were grown: split i moves some rows of one leaf to
the new leaf i + 1. Replaying the splits over a block of rows has no branches, so it runs on
vector instructions, which walking each row down the tree cannot.
"""

from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels import compiled

LEVEL_WORDS = 8  # a split on a category has one bit for each of 256 levels


@dataclass(frozen=True, eq=False)
class Forest:
    """Tree t adds to output t modulo the number of outputs."""

    splits: Array  # int32 [trees]: how many each has; it has one leaf more
    column: Array  # int32 [splits]
    leaf: Array  # int32 [splits]: the leaf that is split, which keeps the rows that go left
    threshold: Array  # float32 [splits]: left if at most this; NaN for a split on a category
    missing_left: Array  # bool [splits]
    levels: Array  # uint32 [category splits, LEVEL_WORDS]: the bits of the levels that go left
    value: Array  # float32 [leaves]

    @classmethod
    def constant(cls, values: Array) -> "Forest":
        """A lone leaf for each output."""
        none, levels = np.empty(0, np.int32), np.empty((0, LEVEL_WORDS), np.uint32)
        splits = none, none, none.astype(np.float32), none.astype(bool), levels
        return cls(np.zeros(len(values), np.int32), *splits, values.astype(np.float32))

    def __add__(self, other: "Forest") -> "Forest":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Forest(*map(np.concatenate, pairs))

    def __call__(self, X: Array, outputs: int) -> Array:
        """The sum of the trees, [rows, outputs]."""
        total = np.zeros((outputs, len(X)))
        compiled("trees").replay(np.ascontiguousarray(X, np.float32), total, *vars(self).values())
        return total.T
