"""Converts a forest to one ONNX TreeEnsemble operator.

The operator takes nodes with links to their children, whereas fivefold stores each tree's splits in
the order in which they were grown.
"""

import numpy as np

from fivefold.arrays import Array
from fivefold.export.graph import ONNX_ML_DOMAIN, Tensor, repeat_for_each_row
from fivefold.kernels.forest import Forest

# TreeEnsemble's codes for the tests "x ≤ threshold" and "x is in a set". Passing rows go left.
_BRANCH_LEQ_MODE = 0
_BRANCH_MEMBER_MODE = 6


def _child_indices(forest: Forest) -> tuple[Array, Array]:
    """Returns each split's left and right child: the index of a later split, or ~index of a leaf.
    Splits and leaves are numbered across all trees.

    Split i of a tree keeps its left rows in the leaf that it divided, and moves its right rows to
    leaf i + 1. The child on each side is the next split of that leaf or, if there is none, the leaf
    itself.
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


def _left_branch_levels(levels: Array) -> Array:
    """Returns the levels that go left at each categorical split, with a NaN after each split's
    list."""
    bits = np.unpackbits(levels.astype("<u4").view(np.uint8), axis=1, bitorder="little")
    members = np.nonzero(np.pad(bits, [(0, 0), (0, 1)], constant_values=1))[1]
    return np.where(members == bits.shape[1], np.nan, members)


def convert_forest(forest: Forest, X: Tensor, outputs: int) -> Tensor:
    """Returns the sum of the trees' outputs, [rows, outputs]. X is cast to float64, which is exact
    and makes the sum float64."""
    output = np.repeat(np.arange(len(forest.splits)) % outputs, forest.splits + 1)
    # A lone leaf has no node to start at.
    lone_leaves = np.repeat(forest.splits == 0, forest.splits + 1)
    base = np.bincount(output[lone_leaves], forest.value[lone_leaves], outputs).astype(float)
    if lone_leaves.all():
        return repeat_for_each_row(X, base)
    (left, right), on_category = _child_indices(forest), np.isnan(forest.threshold)
    members = {"membership_values": _left_branch_levels(forest.levels)} if on_category.any() else {}
    # ONNX Runtime 1.21 to 1.23 mistakes a root for a leaf if its children have the same index, even
    # if one is a node and the other a leaf. Unused leaves at the start keep the indices apart.
    spare = len(left)
    return base + X.astype(float).apply(
        "TreeEnsemble",
        domain=ONNX_ML_DOMAIN,
        n_targets=outputs,
        tree_roots=(np.cumsum(forest.splits) - forest.splits)[forest.splits > 0].tolist(),
        nodes_featureids=forest.column.tolist(),
        nodes_modes=np.where(on_category, _BRANCH_MEMBER_MODE, _BRANCH_LEQ_MODE).astype(np.uint8),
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
