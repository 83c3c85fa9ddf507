"""A faster form of a blend for predicting a few rows at a time.

All the members share one merged encoding, and all the trees are traversed in one call. The answers
equal those of `Blend.predict`, which is the reference and is faster for many rows. A bag that
cannot be fused is predicted member by member.
"""

from typing import Any

import numpy as np

from fivefold.arrays import Array, Matrix
from fivefold.kernels.linked_forest import LinkedForest
from fivefold.runtime.blend import Bag, Blend
from fivefold.runtime.encoding import Encoding
from fivefold.runtime.links import ClassLink
from fivefold.runtime.merged_encodings import MergedEncodings
from fivefold.runtime.multi_target import MultiTargetBlend
from fivefold.runtime.predictors import TreeEnsemble, squeeze_and_invert_log_link
from fivefold.tables.rows import Rows


def fuse_for_few_rows(blend: Any, example: Rows) -> Any:
    """Returns the fastest equivalent of `blend` for predicting a few rows. `example` is any one
    row."""
    if isinstance(blend, MultiTargetBlend):
        return MultiTargetBlend(
            tuple(fuse_for_few_rows(target_blend, example) for target_blend in blend.blends)
        )
    return FusedBlend(blend, example) if type(blend) is Blend else blend


class FusedBlend:
    def __init__(self, blend: Blend, example: Rows) -> None:
        self.blend = blend
        self.merged_encodings = MergedEncodings(
            (m.encoding for bag in blend.bags for m in bag.members), example
        )
        # Maps each bag of trees to its columns in the fused forest's output, and its `log_link`.
        self.slice_and_log_link_by_bag: dict[Bag, tuple[slice, bool]] = {}
        forests, end = [], 0
        for bag in blend.bags:
            if trees := self._fusable_trees(bag):
                places = (
                    self.merged_encodings.positions_by_encoding[member.encoding]
                    for member in bag.members
                )
                forests += [(t.forest, t.outputs, p) for t, p in zip(trees, places, strict=True)]
                start, end = end, end + sum(tree.outputs for tree in trees)
                self.slice_and_log_link_by_bag[bag] = slice(start, end), trees[0].log_link
        self.fused_forest = (
            LinkedForest.from_forests(forests, self.merged_encodings.width) if forests else None
        )
        others = {
            m.encoding
            for bag in blend.bags
            if bag not in self.slice_and_log_link_by_bag
            for m in bag.members
        }
        self.non_tree_encoding_columns = [
            (e, places)
            for e, places in self.merged_encodings.positions_by_encoding.items()
            if e in others
        ]

    def _fusable_trees(self, bag: Bag) -> list[TreeEnsemble]:
        """Returns the bag's predictors if all are plain tree ensembles that were trained on every
        class, and otherwise an empty list."""
        classes = len(bag.link.shares) if isinstance(bag.link, ClassLink) else None
        trees = [
            member.predictor
            for member in bag.members
            if type(member.predictor) is TreeEnsemble
            and not member.basis
            and member.encoding in self.merged_encodings.positions_by_encoding
            and (classes is None or member.known is None or len(member.known) == classes)
        ]
        return trees if len(trees) == len(bag.members) else []

    def predict(self, rows: Rows) -> Array:
        donors = self.blend.donors
        return (
            donors.predict_mean_over_donors(self._predict_without_imputing, rows)
            if donors
            else self._predict_without_imputing(rows)
        )

    def _predict_without_imputing(self, rows: Rows) -> Array:
        wide = self.merged_encodings(rows)
        encoded: dict[Encoding, Matrix] = {
            e: wide.take(places, 1) for e, places in self.non_tree_encoding_columns
        }
        sums = self.fused_forest(wide) if self.fused_forest else wide
        predictions = [
            self._predict_bag_from_tree_sums(bag, sums)
            if bag in self.slice_and_log_link_by_bag
            else bag.predict(rows, encoded)
            for bag in self.blend.bags
        ]
        return rows.scale_by_exposure(self.blend.combine_bag_predictions(predictions))

    def _predict_bag_from_tree_sums(self, bag: Bag, sums: Array) -> Array:
        (columns, log_link), count = self.slice_and_log_link_by_bag[bag], len(bag.members)
        scores = sums[:, columns].reshape(len(sums), count, -1)
        mean = np.add.reduce(np.exp(scores) if log_link else scores, axis=1) / count
        return bag.link(squeeze_and_invert_log_link(mean, log_link=False))
