"""A faster form of a blend for predicting a few rows at a time.

All the members share one merged encoding, and all the trees are traversed in one call. The answers
equal those of `Blend.predict`, which is the reference and is faster for many rows. A bag that
cannot be fused is predicted member by member.
"""

from typing import Any

import numpy as np

from fivefold.arrays import Array, Matrix
from fivefold.kernels.nodes import Nodes
from fivefold.runtime.blend import Bag, Blend
from fivefold.runtime.encoding import Encoding
from fivefold.runtime.links import ClassLink
from fivefold.runtime.predictors import TreeEnsemble, outputs_from
from fivefold.runtime.several import Blends
from fivefold.runtime.wide import WideEncoding
from fivefold.tables.rows import Rows


def fused(blend: Any, example: Rows) -> Any:
    """Returns the fastest equivalent of `blend` for predicting a few rows. `example` is any one
    row."""
    if isinstance(blend, Blends):
        return Blends(tuple(fused(own, example) for own in blend.each))
    return FusedBlend(blend, example) if type(blend) is Blend else blend


class FusedBlend:
    def __init__(self, blend: Blend, example: Rows) -> None:
        self.blend = blend
        self.wide = WideEncoding((m.encoding for bag in blend.bags for m in bag.members), example)
        # Maps each bag of trees to its columns in the fused forest's output, and its `log_link`.
        self.walked: dict[Bag, tuple[slice, bool]] = {}
        forests, end = [], 0
        for bag in blend.bags:
            if trees := self._trees(bag):
                places = (self.wide.places[member.encoding] for member in bag.members)
                forests += [(t.forest, t.outputs, p) for t, p in zip(trees, places, strict=True)]
                start, end = end, end + sum(tree.outputs for tree in trees)
                self.walked[bag] = slice(start, end), trees[0].log_link
        self.nodes = Nodes.of(forests, self.wide.width) if forests else None
        others = {m.encoding for bag in blend.bags if bag not in self.walked for m in bag.members}
        self.places = [(e, places) for e, places in self.wide.places.items() if e in others]

    def _trees(self, bag: Bag) -> list[TreeEnsemble]:
        """Returns the bag's predictors if all are plain tree ensembles that were trained on every
        class, and otherwise an empty list."""
        classes = len(bag.link.shares) if isinstance(bag.link, ClassLink) else None
        trees = [
            member.predictor
            for member in bag.members
            if type(member.predictor) is TreeEnsemble
            and not member.basis
            and member.encoding in self.wide.places
            and (classes is None or member.known is None or len(member.known) == classes)
        ]
        return trees if len(trees) == len(bag.members) else []

    def predict(self, rows: Rows) -> Array:
        donors = self.blend.donors
        return donors.averaged(self._as_given, rows) if donors else self._as_given(rows)

    def _as_given(self, rows: Rows) -> Array:
        wide = self.wide(rows)
        encoded: dict[Encoding, Matrix] = {e: wide.take(places, 1) for e, places in self.places}
        sums = self.nodes(wide) if self.nodes else wide
        predictions = [
            self._from_sums(bag, sums) if bag in self.walked else bag.predict(rows, encoded)
            for bag in self.blend.bags
        ]
        return rows.exposed(self.blend.mix(predictions))

    def _from_sums(self, bag: Bag, sums: Array) -> Array:
        (own, log_link), count = self.walked[bag], len(bag.members)
        scores = sums[:, own].reshape(len(sums), count, -1)
        mean = np.add.reduce(np.exp(scores) if log_link else scores, axis=1) / count
        return bag.link(outputs_from(mean, log_link=False))
