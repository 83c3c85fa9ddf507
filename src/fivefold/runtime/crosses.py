"""Fitted encoders for interactions (crosses) between several columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.additive import CategoryBinner, MultiColumnBinner, NumberBinner
from fivefold.runtime.block_merging import Mergeable, MergedEncoderAndPositions, consecutive_ranges
from fivefold.runtime.categories import LevelSlots
from fivefold.runtime.encoding import FeatureOrigin
from fivefold.storage import stored
from fivefold.tables.rows import Rows


@stored("CrossMeans", "axes strides starts keys table")
@dataclass(frozen=True, eq=False)
class CrossTargetEncoding(Mergeable):
    """Target encoding of crosses, where a cross is a combination of binned columns (`axes`).

    In each cross a row falls in one cell, whose key is bins @ strides + starts. The output is that
    key's row of `table`. A cell that training never saw gets the last row.
    """

    axes: tuple[NumberBinner | CategoryBinner, ...]
    strides: Array  # [axes, crosses]; 0 where a cross does not use the axis
    starts: Array  # [crosses]: the first key of each cross
    keys: Array  # the sorted keys of the cells seen in training
    table: Array  # [keys + 1, statistics]

    def __call__(self, rows: Rows) -> Array:
        return self.table[self.table_indices(rows)].reshape(len(rows), -1)

    def table_indices(self, rows: Rows) -> Array:
        return self._table_indices_of_bins(np.column_stack([axis(rows) for axis in self.axes]))

    def encode_bins(self, bins: Array) -> Array:
        return self.table[self._table_indices_of_bins(bins)].reshape(len(bins), -1)

    def _table_indices_of_bins(self, bins: Array) -> Array:
        keys = bins @ self.strides + self.starts
        cells = np.searchsorted(self.keys, keys.T).T  # one cross at a time stays in the cache
        cells[self.keys.take(cells, mode="clip") != keys] = len(self.keys)
        return cells

    def feature_origins(self) -> list[FeatureOrigin]:
        positions = np.array([axis.position for axis in self.axes])
        sources = (np.unique(positions[used > 0]).tolist() for used in self.strides.T)
        return [FeatureOrigin(tuple(each)) for each in sources for _ in range(self.table.shape[1])]

    @classmethod
    def merged(cls, blocks: Sequence[Self]) -> MergedEncoderAndPositions:
        """Merges only the binning, as keys for all the blocks' cells would overflow 64 bits."""
        axes = MultiColumnBinner([axis for block in blocks for axis in block.axes])
        each = list(
            zip(blocks, consecutive_ranges(len(block.axes) for block in blocks), strict=True)
        )

        def means(rows: Rows) -> Array:
            bins = axes(rows)
            return np.hstack(
                [block.encode_bins(bins.take(positions, axis=1)) for block, positions in each]
            )

        return means, consecutive_ranges(
            len(block.starts) * block.table.shape[1] for block in blocks
        )


@stored("FactorProducts", "slots vectors")
@dataclass(frozen=True, eq=False)
class LatentFactorProducts:
    """Matrix-factorisation features for two category columns, such as user and item.

    Each level has a latent vector, and the first two terms of the dot product are the two levels'
    biases. The two output columns are the dot product without the biases, and with the biases.
    """

    slots: LevelSlots
    vectors: Array  # [slots, terms]

    def __call__(self, rows: Rows) -> Array:
        terms = self.vectors[self.slots(rows)].prod(axis=1, dtype=float)
        return np.column_stack([terms[:, 2:].sum(axis=1), terms.sum(axis=1)]).astype(np.float32)

    def feature_origins(self) -> list[FeatureOrigin]:
        return [FeatureOrigin(tuple(self.slots.positions.tolist()))] * 2
