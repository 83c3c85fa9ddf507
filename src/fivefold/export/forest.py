"""A forest as one ONNX TreeEnsemble, which wants nodes where we keep splits in growth order."""

import numpy as np

from fivefold.arrays import Array
from fivefold.export.graph import ML, Tensor, for_each_row
from fivefold.kernels.forest import Forest

_AT_MOST, _MEMBER = 0, 6  # TreeEnsemble's numbers for its two tests; a row that passes goes left


def _children(forest: Forest) -> tuple[Array, Array]:
    """Each split's left and right child: a later split's number, or ~leaf. Both count all trees.

    Split i of a tree leaves its left rows in the leaf that it split and its right rows in leaf
    i + 1. The child on each side is the next split of that leaf or, failing one, the leaf itself.
    """
    split = np.arange(len(forest.leaf))
    tree = np.repeat(np.arange(len(forest.splits)), forest.splits)
    first_leaf = (np.cumsum(forest.splits) - forest.splits)[tree] + tree
    left_leaf, right_leaf = first_leaf + forest.leaf, split + tree + 1

    left, order = ~left_leaf, np.argsort(left_leaf, kind="stable")
    again = left_leaf[order[1:]] == left_leaf[order[:-1]]
    left[order[:-1][again]] = order[1:][again]

    entry = ~np.arange(len(forest.value))
    divided, first_split = np.unique(left_leaf, return_index=True)
    entry[divided] = first_split
    return left, entry[right_leaf]


def _members(levels: Array) -> Array:
    """The levels that go left at each split on a category, each list closed by a NaN."""
    bits = np.unpackbits(levels.astype("<u4").view(np.uint8), axis=1, bitorder="little")
    members = np.nonzero(np.pad(bits, [(0, 0), (0, 1)], constant_values=1))[1]
    return np.where(members == bits.shape[1], np.nan, members)


def add_trees(forest: Forest, X: Tensor, outputs: int) -> Tensor:
    """The sum of the trees, [rows, outputs]. Widening X is exact, and makes the sum float64."""
    output = np.repeat(np.arange(len(forest.splits)) % outputs, forest.splits + 1)
    stumps = np.repeat(forest.splits == 0, forest.splits + 1)  # a lone leaf has no node to start at
    base = np.bincount(output[stumps], forest.value[stumps], outputs).astype(float)
    if stumps.all():
        return for_each_row(X, base)
    (left, right), on_category = _children(forest), np.isnan(forest.threshold)
    members = {"membership_values": _members(forest.levels)} if on_category.any() else {}
    # ONNX Runtime 1.21 to 1.23 takes a root for a leaf if its children have one number, even if
    # one is a node and the other a leaf. Spare leaves in front keep the two ranges apart.
    spare = len(left)
    return base + X.astype(float).apply(
        "TreeEnsemble",
        domain=ML,
        n_targets=outputs,
        tree_roots=(np.cumsum(forest.splits) - forest.splits)[forest.splits > 0].tolist(),
        nodes_featureids=forest.column.tolist(),
        nodes_modes=np.where(on_category, _MEMBER, _AT_MOST).astype(np.uint8),
        nodes_splits=np.nan_to_num(forest.threshold).astype(float),
        nodes_missing_value_tracks_true=(forest.missing_left & ~on_category).astype(int).tolist(),
        nodes_truenodeids=np.where(left < 0, spare + ~left, left).tolist(),
        nodes_trueleafs=(left < 0).astype(int).tolist(),
        nodes_falsenodeids=np.where(right < 0, spare + ~right, right).tolist(),
        nodes_falseleafs=(right < 0).astype(int).tolist(),
        leaf_targetids=np.pad(output, (spare, 0)).tolist(),
        leaf_weights=np.pad(forest.value.astype(float), (spare, 0)),
        **members,
    )
