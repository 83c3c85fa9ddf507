"""The constant guess: a baseline that ignores every column, and that any model has to beat."""

from fivefold.arrays import Array, Matrix, OutputKind
from fivefold.learners.base import SupervisedLearner
from fivefold.runtime import predictors


class ConstantLearner(SupervisedLearner):
    """Always predicts `guess`, which is a number or the share of each class."""

    def __init__(self, guess: Array) -> None:
        self.guess = guess

    def predictor(self) -> predictors.ConstantPredictor:
        return predictors.ConstantPredictor(self.guess)

    def predict_encoded(self, Z: Matrix, output: OutputKind = "probabilities") -> Array:
        return self.predictor()(Z)
