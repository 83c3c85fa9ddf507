"""How far two rows' targets differ, for the checks that compare rows which are neighbours."""

from typing import Literal, Protocol

import numpy as np
import scipy

from fivefold.arrays import Array

Ties = Literal["min", "average"]


class Difference(Protocol):
    def coded(self, y: Array, ties: Ties) -> Array:
        """The targets as they are compared."""

    def between(self, ordered: Array) -> Array:
        """Each coded target and the next, along the last axis."""

    def by_chance(self, coded: Array) -> float:
        """The mean between two rows that are drawn at random."""

    def evidence(self, chance: float) -> float:
        """How much it says that two rows agree, from 0 to 1."""

    def negligible(self, total: Array, by_chance: Array) -> Array:
        """Whether a total of differences is as good as none."""


class RankDifference:
    """For numbers: the squared difference of their ranks."""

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
    """For classes: 0 if they are the same, and otherwise 1."""

    def coded(self, y: Array, ties: Ties) -> Array:
        return y

    def between(self, ordered: Array) -> Array:
        return np.diff(ordered) != 0

    def by_chance(self, coded: Array) -> float:
        return float(1 - np.square(np.bincount(coded) / len(coded)).sum())

    def evidence(self, chance: float) -> float:
        """Little, where one class is so common that any two rows would."""
        return chance

    def negligible(self, total: Array, by_chance: Array) -> Array:
        """A few exceptions are allowed only where there are rows enough to be sure."""
        return (total + 3 <= 0.05 * by_chance) | ((total <= 0) & (by_chance >= 12))
