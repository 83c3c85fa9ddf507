"""Penalties on the size of the weights. Biases are never penalised.

Any function of the flat vector of weights, written in NumPy, can also be a penalty.
"""

from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.objective.setting_checks import check_positive

__all__ = ["L1", "L2", "ElasticNet"]


@dataclass(frozen=True)
class L1:
    """strength Σ|w|: sets some weights to exactly zero. With `Squared`, the lasso."""

    strength: float = 1e-3

    def __post_init__(self) -> None:
        check_positive("strength", self.strength, allow_zero=True)

    def __call__(self, weights: Array) -> Array:
        return self.strength * np.sum(np.abs(weights))

    @property
    def l1(self) -> float:
        return self.strength

    @property
    def l2(self) -> float:
        return 0.0


@dataclass(frozen=True)
class L2:
    """strength Σw²: shrinks every weight. With `Squared`, ridge regression."""

    strength: float = 1e-3

    def __post_init__(self) -> None:
        check_positive("strength", self.strength, allow_zero=True)

    def __call__(self, weights: Array) -> Array:
        return self.strength * np.sum(np.square(weights))

    @property
    def l1(self) -> float:
        return 0.0

    @property
    def l2(self) -> float:
        return self.strength


@dataclass(frozen=True)
class ElasticNet:
    """l1 Σ|w| + l2 Σw²: sparse like `L1`, but correlated columns share their weight."""

    l1: float = 1e-3
    l2: float = 1e-3

    def __post_init__(self) -> None:
        check_positive("l1", self.l1, allow_zero=True)
        check_positive("l2", self.l2, allow_zero=True)

    def __call__(self, weights: Array) -> Array:
        return L1(self.l1)(weights) + L2(self.l2)(weights)
