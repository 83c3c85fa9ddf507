"""A little bootstrap (Kleiner and others): of very many rows, some stand for the rest.

A cluster that stands for k is weighted by the sum of k exponential draws, so a score varies from
one resample to the next as it would on all the rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.task import HeldOut

_MANY, _KEPT = 60_000, 30_000  # rows
_FEWEST_CLUSTERS = 40


@dataclass(frozen=True, eq=False)
class LittleBootstrap:
    rows: Array | slice
    stands: Array | float  # for how many clusters, each that is kept

    @classmethod
    def of(cls, held: HeldOut, *rivals: HeldOut) -> "LittleBootstrap":
        """Large errors and rare classes rule a score, so they are the likeliest to be kept."""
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
        """[draws, rows]: how much each row of the part counts in each resample."""
        each = rng.standard_gamma(self.stands, (draws, int(part.clusters.max()) + 1))
        return np.take(each, part.clusters, axis=1)

    def standing(self, part: HeldOut) -> HeldOut:
        """The part as it counts on average."""
        if isinstance(self.stands, float):
            return part
        return replace(part, targets=part.targets.resampled(self.stands[part.clusters]))
