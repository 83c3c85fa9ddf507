"""The little bootstrap (Kleiner and others): a weighted subsample stands in for very many rows.

A cluster that represents k clusters is weighted by the sum of k exponential draws, so a score
varies between resamples as it would on all the rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.task import HeldOut

_MANY = 60_000
_KEPT = 30_000
_FEWEST_CLUSTERS = 40


@dataclass(frozen=True, eq=False)
class LittleBootstrap:
    rows: Array | slice
    stands: Array | float  # how many clusters each kept cluster represents

    @classmethod
    def of(cls, held: HeldOut, *rivals: HeldOut) -> "LittleBootstrap":
        """Draws the subsample, favouring large errors and rare classes, which dominate a score."""
        y, clusters = held.targets.y, held.clusters
        if len(y) <= _MANY or clusters.max() < _FEWEST_CLUSTERS:
            return cls(slice(None), 1.0)
        claims = [np.ones(len(y)), *held.task.influences(held, *rivals)]
        shares = np.mean([np.bincount(clusters, c) / (c.sum() or 1) for c in claims], axis=0)
        wanted = max(_FEWEST_CLUSTERS, len(shares) * _KEPT / len(y))
        chances = np.minimum(1, wanted * shares)
        kept = np.random.default_rng([0, 5]).random(len(chances)) < chances
        return cls(np.flatnonzero(kept[clusters]), 1 / chances[kept])

    def part(self, held: HeldOut) -> HeldOut:
        return held if isinstance(self.rows, slice) else held[self.rows]

    def counts(self, part: HeldOut, draws: int, rng: np.random.Generator) -> Array:
        """Returns [draws, rows]: the weight of each row of the subsample in each resample."""
        each = rng.standard_gamma(self.stands, (draws, int(part.clusters.max()) + 1))
        return np.take(each, part.clusters, axis=1)

    def standing(self, part: HeldOut) -> HeldOut:
        """Returns the subsample with each row weighted as it is on average over the resamples."""
        if isinstance(self.stands, float):
            return part
        return replace(part, targets=part.targets.resampled(self.stands[part.clusters]))
