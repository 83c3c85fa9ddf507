"""Measures how much two rows' targets differ, for the checks that compare neighbouring rows."""

from typing import Literal, Protocol

import numpy as np
import scipy

from fivefold.arrays import Array

Ties = Literal["min", "average"]


class Difference(Protocol):
    def coded(self, y: Array, ties: Ties) -> Array:
        """Returns the targets in the form in which they are compared, such as ranks."""

    def between(self, ordered: Array) -> Array:
        """Returns the distance from each encoded target to the next, along the last axis."""

    def by_chance(self, coded: Array) -> float:
        """Returns the mean distance between the targets of two rows drawn at random."""

    def evidence(self, chance: float) -> float:
        """Returns a weight from 0 to 1 for how informative it is that two targets agree."""

    def negligible(self, total: Array, by_chance: Array) -> Array:
        """Whether a sum of distances is close to zero, compared with the sum expected by chance."""


class RankDifference:
    """The distance between numeric targets: the squared difference of their ranks."""

    def coded(self, y: Array, ties: Ties) -> Array:
        return scipy.stats.rankdata(y, ties)

    def between(self, ordered: Array) -> Array:
        return np.square(np.diff(ordered), dtype=float)

    def by_chance(self, coded: Array) -> float:
        return float(2 * coded.var())

    def evidence(self, chance: float) -> float:
        return 1.0

    def negligible(self, total: Array, by_chance: Array) -> Array:
        return total <= 0.002 * by_chance


class LabelDifference:
    """The distance between class labels: 0 if they are the same, and otherwise 1."""

    def coded(self, y: Array, ties: Ties) -> Array:
        return y

    def between(self, ordered: Array) -> Array:
        return np.diff(ordered) != 0

    def by_chance(self, coded: Array) -> float:
        return float(1 - np.square(np.bincount(coded) / len(coded)).sum())

    def evidence(self, chance: float) -> float:
        """Agreement counts for little when one class is so common that most pairs agree."""
        return chance

    def negligible(self, total: Array, by_chance: Array) -> Array:
        """Allows a few disagreeing pairs only if there are enough rows to be confident."""
        return (total + 3 <= 0.05 * by_chance) | ((total <= 0) & (by_chance >= 12))
