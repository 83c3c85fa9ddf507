"""Sums of decision trees, for many rows at once.

A tree is kept as its splits in the order they were grown: split i moves some rows of one leaf to
the new leaf i + 1. Replaying the splits over a block of rows has no branches, so it runs on
vector instructions, which walking each row down the tree cannot.
"""

from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import exact_kernel

LEVEL_WORDS = 8  # a split on a category has one bit for each of 256 levels
_BLOCK = 256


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
        _add_trees(np.ascontiguousarray(X, np.float32), total, *vars(self).values())
        return total.T


@exact_kernel
def _add_trees(
    X: Array,
    total: Array,
    splits: Array,
    column: Array,
    leaf: Array,
    threshold: Array,
    missing_left: Array,
    levels: Array,
    value: Array,
) -> None:
    block = np.empty((X.shape[1], _BLOCK), np.float32)
    at = np.empty(_BLOCK, np.int32)
    for start in range(0, len(X), _BLOCK):
        rows = min(_BLOCK, len(X) - start)
        for r in range(rows):
            for k in range(X.shape[1]):
                block[k, r] = X[start + r, k]
        s = category = 0
        for tree in range(len(splits)):
            first_leaf = s + tree
            for r in range(rows):
                at[r] = 0
            for i in range(splits[tree]):
                j, old, new, cut = np.uint32(column[s]), leaf[s], np.int32(i + 1), threshold[s]
                if cut != cut:
                    c = np.uint32(category)
                    for word in range(LEVEL_WORDS):  # first those that stay, marked by their sign
                        bits = levels[c, word]
                        if bits:
                            for r in range(rows):
                                level = np.int32(block[j, r])
                                bit = np.uint32(bits >> np.uint32(level & 31)) & np.uint32(1)
                                stays = (at[r] == old) & (np.int32(level >> 5) == word) & (bit != 0)
                                at[r] = np.int32(-1) if stays else at[r]
                    for r in range(rows):
                        at[r] = new if at[r] == old else (old if at[r] < 0 else at[r])
                    category += 1
                elif missing_left[s]:
                    for r in range(rows):
                        at[r] = new if (at[r] == old) & (block[j, r] > cut) else at[r]
                else:
                    for r in range(rows):
                        at[r] = new if (at[r] == old) & (not block[j, r] <= cut) else at[r]
                s += 1
            output = np.uint32(tree % len(total))
            for r in range(rows):
                total[output, np.uint64(start + r)] += value[np.uint64(first_leaf + at[r])]
