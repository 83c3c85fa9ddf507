"""The little bootstrap (Kleiner and others): a weighted subsample stands in for very many rows.

A cluster that represents k clusters is weighted by the sum of k exponential draws, so a score
varies between resamples as it would on all the rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.task import HeldOutPredictions

_MAX_ROWS_WITHOUT_SUBSAMPLING = 60_000
_SUBSAMPLE_ROW_COUNT = 30_000
_MIN_CLUSTERS = 40


@dataclass(frozen=True, eq=False)
class LittleBootstrap:
    kept_row_indices: Array | slice
    inverse_inclusion_probabilities: Array | float  # how many clusters each kept cluster represents

    @classmethod
    def from_predictions(
        cls, held_out: HeldOutPredictions, *other_models: HeldOutPredictions
    ) -> "LittleBootstrap":
        """Draws the subsample, favouring large errors and rare classes, which dominate a score."""
        y, clusters = held_out.targets.y, held_out.cluster_ids
        if len(y) <= _MAX_ROWS_WITHOUT_SUBSAMPLING or clusters.max() < _MIN_CLUSTERS:
            return cls(slice(None), 1.0)
        influences = [np.ones(len(y)), *held_out.task.row_influences(held_out, *other_models)]
        shares = np.mean([np.bincount(clusters, c) / (c.sum() or 1) for c in influences], axis=0)
        wanted = max(_MIN_CLUSTERS, len(shares) * _SUBSAMPLE_ROW_COUNT / len(y))
        probabilities = np.minimum(1, wanted * shares)
        kept = np.random.default_rng([0, 5]).random(len(probabilities)) < probabilities
        return cls(np.flatnonzero(kept[clusters]), 1 / probabilities[kept])

    def subsample(self, held_out: HeldOutPredictions) -> HeldOutPredictions:
        return (
            held_out
            if isinstance(self.kept_row_indices, slice)
            else held_out[self.kept_row_indices]
        )

    def draw_row_weights(
        self, subsample: HeldOutPredictions, draws: int, rng: np.random.Generator
    ) -> Array:
        """Returns [draws, rows]: the weight of each row of the subsample in each resample."""
        each = rng.standard_gamma(
            self.inverse_inclusion_probabilities, (draws, int(subsample.cluster_ids.max()) + 1)
        )
        return np.take(each, subsample.cluster_ids, axis=1)

    def reweight_subsample_rows(self, subsample: HeldOutPredictions) -> HeldOutPredictions:
        """Returns the subsample with each row weighted as it is on average over the resamples."""
        if isinstance(self.inverse_inclusion_probabilities, float):
            return subsample
        return replace(
            subsample,
            targets=subsample.targets.with_resample_counts(
                self.inverse_inclusion_probabilities[subsample.cluster_ids]
            ),
        )
