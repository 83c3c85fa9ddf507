"""Measures how much two rows' targets differ, for the checks that compare neighbouring rows."""

from typing import Literal, Protocol

import numpy as np
import scipy

from fivefold.arrays import Array

RankTieMethod = Literal["min", "average"]


class TargetDistance(Protocol):
    def to_ranks_if_numeric(self, y: Array, ties: RankTieMethod) -> Array:
        """Returns the targets in the form in which they are compared, such as ranks."""

    def adjacent_pair_distances(self, ordered: Array) -> Array:
        """Returns the distance from each encoded target to the next, along the last axis."""

    def mean_random_pair_distance(self, coded: Array) -> float:
        """Returns the mean distance between the targets of two rows drawn at random."""

    def effective_sample_size_factor(self, chance: float) -> float:
        """Returns a weight from 0 to 1 for how informative it is that two targets agree."""

    def mask_of_sums_far_below_chance(self, total: Array, by_chance: Array) -> Array:
        """Whether a sum of distances is close to zero, compared with the sum expected by chance."""


class RankDistance:
    """The distance between numeric targets: the squared difference of their ranks."""

    def to_ranks_if_numeric(self, y: Array, ties: RankTieMethod) -> Array:
        return scipy.stats.rankdata(y, ties)

    def adjacent_pair_distances(self, ordered: Array) -> Array:
        return np.square(np.diff(ordered), dtype=float)

    def mean_random_pair_distance(self, coded: Array) -> float:
        return float(2 * coded.var())

    def effective_sample_size_factor(self, chance: float) -> float:
        return 1.0

    def mask_of_sums_far_below_chance(self, total: Array, by_chance: Array) -> Array:
        return total <= 0.002 * by_chance


class LabelDistance:
    """The distance between class labels: 0 if they are the same, and otherwise 1."""

    def to_ranks_if_numeric(self, y: Array, ties: RankTieMethod) -> Array:
        return y

    def adjacent_pair_distances(self, ordered: Array) -> Array:
        return np.diff(ordered) != 0

    def mean_random_pair_distance(self, coded: Array) -> float:
        return float(1 - np.square(np.bincount(coded) / len(coded)).sum())

    def effective_sample_size_factor(self, chance: float) -> float:
        """Agreement counts for little when one class is so common that most pairs agree."""
        return chance

    def mask_of_sums_far_below_chance(self, total: Array, by_chance: Array) -> Array:
        """Allows a few disagreeing pairs only if there are enough rows to be confident."""
        return (total + 3 <= 0.05 * by_chance) | ((total <= 0) & (by_chance >= 12))
