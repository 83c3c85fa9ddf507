"""The guess that ignores every column: what any model has to beat."""

from typing import Any, Self

import numpy as np

from fivefold.arrays import Array, Matrix, Output
from fivefold.learners.base import Supervised


class Constant(Supervised):
    """Always the weighted mean (or median) of y, or with `classes` the share of each class."""

    def __init__(self, classes: int = 0, median: bool = False) -> None:
        self.classes = classes
        self.median = median

    def fit_encoded(self, Z: Matrix, y: Array, weights: Array | None) -> Self:
        self.features_ = []
        self.guess_: Any
        if self.classes:
            self.classes_ = np.arange(self.classes)
            shares = np.bincount(y, weights, self.classes)
            self.guess_ = (shares / shares.sum())[1 if self.classes == 2 else slice(None)]
        elif self.median:
            self.guess_ = np.quantile(y, 0.5, weights=weights, method="inverted_cdf")
        else:
            self.guess_ = np.average(y, weights=weights)
        return self

    def predict_encoded(self, Z: Matrix, output: Output = "probabilities") -> Array:
        return np.full((len(Z), *np.shape(self.guess_)), self.guess_)
