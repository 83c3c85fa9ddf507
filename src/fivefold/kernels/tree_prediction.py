"""The tree prediction kernels: one for a `Forest`, and one for a `LinkedForest`."""

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.forest import BITSET_WORDS
from fivefold.kernels.jit import jit_kernel, strict_math_kernel

_ROWS_PER_BLOCK = 256


@strict_math_kernel
def predict_by_replaying_splits(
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
    """Adds a `Forest`'s predictions to `total`, [outputs, rows], one block of rows at a time."""
    block = np.empty((X.shape[1], _ROWS_PER_BLOCK), np.float32)
    row_leaf = np.empty(_ROWS_PER_BLOCK, np.int32)
    for start in range(0, len(X), _ROWS_PER_BLOCK):
        rows = min(_ROWS_PER_BLOCK, len(X) - start)
        for r in range(rows):
            for k in range(X.shape[1]):
                block[k, r] = X[start + r, k]
        s = category = 0
        for tree in range(len(splits)):
            first_leaf = s + tree
            for r in range(rows):
                row_leaf[r] = 0
            for i in range(splits[tree]):
                j, old, new, cut = np.uint32(column[s]), leaf[s], np.int32(i + 1), threshold[s]
                if cut != cut:
                    c = np.uint32(category)
                    for word in range(BITSET_WORDS):  # first mark the rows that stay, with −1
                        bits = levels[c, word]
                        if bits:
                            for r in range(rows):
                                level = np.int32(block[j, r])
                                bit = np.uint32(bits >> np.uint32(level & 31)) & np.uint32(1)
                                stays = (
                                    (row_leaf[r] == old)
                                    & (np.int32(level >> 5) == word)
                                    & (bit != 0)
                                )
                                row_leaf[r] = np.int32(-1) if stays else row_leaf[r]
                    for r in range(rows):
                        row_leaf[r] = (
                            new if row_leaf[r] == old else (old if row_leaf[r] < 0 else row_leaf[r])
                        )
                    category += 1
                elif missing_left[s]:
                    for r in range(rows):
                        row_leaf[r] = (
                            new if (row_leaf[r] == old) & (block[j, r] > cut) else row_leaf[r]
                        )
                else:
                    for r in range(rows):
                        row_leaf[r] = (
                            new if (row_leaf[r] == old) & (not block[j, r] <= cut) else row_leaf[r]
                        )
                s += 1
            output = np.uint32(tree % len(total))
            for r in range(rows):
                total[output, np.uint64(start + r)] += value[np.uint64(first_leaf + row_leaf[r])]


@jit_kernel
def predict_by_walking_nodes(
    X: Array, sums: Array, splits: Array, levels: Array, value: Array, roots: Array, starts: Array
) -> None:
    """Writes a `LinkedForest`'s predictions to `sums`, by walking each row down all the trees."""
    width, index = X.shape[1], np.uint32  # unsigned indices skip Numba's check for negatives
    thresholds = splits.view(np.float32)
    twice, codes = np.empty(2 * width, np.float32), np.zeros(2 * width, np.uint8)
    nodes, leaves = np.empty(len(roots) + 1, np.int32), np.empty(len(roots) + 1, np.int32)
    for r in range(len(X)):
        for j in range(width):
            x = X[r, j]
            twice[j], twice[width + j] = (x, x) if x == x else (-np.inf, np.inf)
            codes[j] = np.uint8(x) if 0 <= x < 32 * BITSET_WORDS else 0
        for k in range(len(starts) - 1):
            moving = ended = 0
            for link in roots[starts[k] : starts[k + 1]]:
                # To avoid a branch, the link is written to both lists, and only one list grows.
                nodes[index(moving)] = leaves[index(ended)] = link
                moving, ended = moving + (link >= 0), ended + (link < 0)
            while moving:
                count, moving = moving, 0
                for i in range(count):
                    s = index(nodes[i])
                    column = index(splits[s, 0])
                    level = codes[column]
                    bit = levels[index(splits[s, 2]), level >> 5] >> (level & 31) & 1
                    link = splits[s, index(3 + (bit | (twice[column] > thresholds[s, 1])))]
                    nodes[index(moving)] = leaves[index(ended)] = link
                    moving, ended = moving + (link >= 0), ended + (link < 0)
            total = 0.0
            for i in range(ended):
                total += value[index(~leaves[i])]
            sums[r, k] = total
