"""The target values of rows, with their weights and offsets."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.arrays import Array


@dataclass(frozen=True, eq=False)
class Targets:
    """Each row's target (a number, or a class index), weight and offset.

    A prediction is proportional to exp(offset): the offset is the log of an exposure.
    """

    y: Array
    weight: Array | None = None
    offset: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Any) -> "Targets":
        weight, offset = (None if v is None else v[rows] for v in (self.weight, self.offset))
        return Targets(self.y[rows], weight, offset)

    @property
    def weights(self) -> Array:
        """The weights, as ones if there are none."""
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def exposure(self) -> Array | float:
        return 1.0 if self.offset is None else np.exp(self.offset)

    def scale_by_exposure(self, rates: Array) -> Array:
        """Multiplies predicted rates, which are per unit of exposure, by each row's exposure."""
        return rates if self.offset is None else rates * self.exposure

    def per_unit_exposure(self, loss: Any, mean_weight: float | None = None) -> "Targets":
        """These targets per unit of exposure, reweighted so that the loss is unchanged.

        The weights are divided by their mean or, for a batch, by `mean_weight`, the mean over all
        rows.
        """
        if self.offset is None and (self.weight is None or mean_weight is None):
            return self
        weight = self.weights * np.power(self.exposure, getattr(loss, "degree", 1))
        y = self.y if self.offset is None else self.y / self.exposure
        return Targets(y, weight / (mean_weight or weight.mean()))

    def with_resample_counts(self, counts: Array | None) -> "Targets":
        """These targets with each weight multiplied by the row's count in a resample. Leading axes
        of `counts` index several resamples."""
        if counts is None:
            return self
        return Targets(self.y, counts if self.weight is None else counts * self.weight, self.offset)

    def concatenate(self, other: "Targets") -> "Targets":
        """These rows followed by `other`'s rows."""
        weight = None if self.weight is None else np.append(self.weight, other.weights)
        offset = None if self.offset is None else np.append(self.offset, np.asarray(other.offset))
        return Targets(np.append(self.y, other.y), weight, offset)
