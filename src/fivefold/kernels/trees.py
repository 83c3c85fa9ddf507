"""The tree prediction kernels: `replay_splits` for `Forest`, `walk_nodes` for `LinkedForest`."""

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.forest import LEVEL_WORDS
from fivefold.kernels.jit import exact_kernel, kernel

_BLOCK = 256


@exact_kernel
def replay(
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
                    for word in range(LEVEL_WORDS):  # first mark the rows that stay, with −1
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


@kernel
def walk(
    X: Array, sums: Array, splits: Array, levels: Array, value: Array, roots: Array, starts: Array
) -> None:
    """Writes a `LinkedForest`'s predictions to `sums`, by walking each row down all the trees."""
    width, index = X.shape[1], np.uint32  # unsigned indices skip Numba's check for negatives
    thresholds = splits.view(np.float32)
    twice, codes = np.empty(2 * width, np.float32), np.zeros(2 * width, np.uint8)
    at, leaves = np.empty(len(roots) + 1, np.int32), np.empty(len(roots) + 1, np.int32)
    for r in range(len(X)):
        for j in range(width):
            x = X[r, j]
            twice[j], twice[width + j] = (x, x) if x == x else (-np.inf, np.inf)
            codes[j] = np.uint8(x) if 0 <= x < 32 * LEVEL_WORDS else 0
        for k in range(len(starts) - 1):
            moving = ended = 0
            for link in roots[starts[k] : starts[k + 1]]:
                # To avoid a branch, the link is written to both lists, and only one list grows.
                at[index(moving)] = leaves[index(ended)] = link
                moving, ended = moving + (link >= 0), ended + (link < 0)
            while moving:
                count, moving = moving, 0
                for i in range(count):
                    s = index(at[i])
                    column = index(splits[s, 0])
                    level = codes[column]
                    bit = levels[index(splits[s, 2]), level >> 5] >> (level & 31) & 1
                    link = splits[s, index(3 + (bit | (twice[column] > thresholds[s, 1])))]
                    at[index(moving)] = leaves[index(ended)] = link
                    moving, ended = moving + (link >= 0), ended + (link < 0)
            total = 0.0
            for i in range(ended):
                total += value[index(~leaves[i])]
            sums[r, k] = total
