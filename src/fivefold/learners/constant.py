"""The guess that ignores every column: what any model has to beat."""

from fivefold.arrays import Array, Matrix, Output
from fivefold.learners.base import Supervised
from fivefold.runtime import predictors


class Constant(Supervised):
    """Always `guess`: a number, or the share of each class."""

    def __init__(self, guess: Array) -> None:
        self.guess = guess

    def predictor(self) -> predictors.Constant:
        return predictors.Constant(self.guess)

    def predict_encoded(self, Z: Matrix, output: Output = "probabilities") -> Array:
        return self.predictor()(Z)
