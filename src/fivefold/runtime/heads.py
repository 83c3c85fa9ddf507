"""From a blend's predictions to the answers that a user asks for: a head for each task."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError, check_share
from fivefold.runtime.conformal import Conformal, SymmetricConformal
from fivefold.storage import stored
from fivefold.tables.rows import Rows

EVEN = 0.5  # the threshold at which the likelier of two classes wins


class Head:
    """What it cannot answer, it refuses."""

    levels: tuple[float, ...] = ()  # of its quantiles
    times: tuple[float, ...] = ()  # at which it gives the chance of no event yet

    @property
    def classes(self) -> list[Any] | None:
        return None

    def stakes(self, predictions: Array) -> Array:
        """What each class is ranked by, to choose one of many."""
        return predictions

    def explained(self, predictions: Array) -> Array:
        """What reasons and effects are of: a number for each row, or one for each class."""
        return predictions

    def merit(self, predictions: Array) -> Array:
        """What rows are ranked by, the greatest first."""
        return predictions if predictions.ndim == 1 else predictions.max(axis=1)

    def at(self, times: tuple[float, ...] | None, elapsed: Array | None) -> Any:
        """The head that answers at these times, for rows that have lasted so long."""
        if times is None and elapsed is None:
            return self
        raise InputError("This model predicts no time to an event. For that, fit with event.")

    def nothing(self) -> Array:
        """The blend's predictions for no rows."""
        return np.empty(0)

    def decide(self, predictions: Array, threshold: float | None) -> Array:
        """A label or a number for each row."""
        if threshold is not None:
            raise InputError("A threshold is only for a model of two classes.")
        return predictions

    def probabilities(self, predictions: Array) -> Array:
        raise InputError("This model predicts a number. For a range, use predict_interval.")

    def interval(self, rows: Rows, predictions: Array, level: float) -> Array:
        raise InputError("This model predicts a class. For how sure it is, use predict_proba.")

    def columns(self, predictions: Array) -> dict[str, Array]:
        """What is written beside each prediction."""
        return {}

    def quantiles(self, rows: Rows, predictions: Array) -> Array:
        raise InputError("This model has no quantiles. Fit a number with quantiles=[0.1, 0.9].")

    def answers(
        self, rows: Rows, predictions: Array, threshold: Any, level: float | None = None
    ) -> dict[str, Any]:
        """The columns that the `predict` command writes; with a `level`, an interval too."""
        answers: dict[str, Any] = {"prediction": self.decide(predictions, threshold).tolist()}
        answers |= self.columns(predictions)
        if level is not None:
            answers |= zip(("low", "high"), self.interval(rows, predictions, level).T, strict=True)
        if self.levels:
            names = (f"q_{one}" for one in self.levels)
            answers |= zip(names, self.quantiles(rows, predictions).T, strict=True)
        return answers


@stored("NumberHead", "conformal")
@dataclass(frozen=True, eq=False)
class NumberHead(Head):
    conformal: Conformal | SymmetricConformal

    def interval(self, rows: Rows, predictions: Array, level: float) -> Array:
        check_share("The interval's level", level)
        return self.conformal(rows, predictions, level)


@stored("ClassHead", "labels")
@dataclass(frozen=True, eq=False)
class ClassHead(Head):
    labels: Array

    @property
    def classes(self) -> list[Any]:
        return self.labels.tolist()

    def nothing(self) -> Array:
        return np.empty((0, len(self.labels)))

    def decide(self, predictions: Array, threshold: float | None) -> Array:
        return self.labels[self.stakes(super().decide(predictions, threshold)).argmax(axis=1)]

    def probabilities(self, predictions: Array) -> Array:
        return predictions

    def columns(self, predictions: Array) -> dict[str, Array]:
        names = (f"p_{label}" for label in self.classes)
        return dict(zip(names, self.probabilities(predictions).T, strict=True))


@stored("CostHead", "labels costs")
@dataclass(frozen=True, eq=False)
class CostHead(ClassHead):
    """Calling class k is expected to cost Σ p c − pₖ cₖ, so the greatest pₖ cₖ costs least."""

    costs: Array

    def stakes(self, predictions: Array) -> Array:
        return predictions * self.costs


@stored("BinaryHead", "labels positive")
@dataclass(frozen=True, eq=False)
class BinaryHead(ClassHead):
    positive: int  # a position in `labels`

    def nothing(self) -> Array:
        return np.empty(0)

    def decide(self, predictions: Array, threshold: float | None) -> Array:
        check_share("threshold", threshold, ends=True)
        if threshold == EVEN:  # then a tie goes to the first class, as with any argmax
            return self.labels[self.probabilities(predictions).argmax(axis=1)]
        return self.labels[np.where(predictions > threshold, self.positive, 1 - self.positive)]

    def probabilities(self, predictions: Array) -> Array:
        both = [1 - predictions, predictions]
        return np.column_stack(both if self.positive else both[::-1])
