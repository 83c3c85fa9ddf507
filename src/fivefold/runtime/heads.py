"""Heads: the last step of a pipeline, which turns a blend's raw predictions into labels,
probabilities or intervals. Each task has a head."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError, check_share
from fivefold.runtime.conformal import ConformalIntervals, SymmetricIntervals
from fivefold.storage import stored
from fivefold.tables.rows import Rows

DEFAULT_THRESHOLD = 0.5  # at this threshold, the likelier of two classes is predicted


class Head:
    """The base class of heads. A request that the task cannot answer raises `InputError`."""

    levels: tuple[float, ...] = ()  # the quantile levels that the head predicts
    times: tuple[float, ...] = ()  # the times at which the head gives a survival probability

    @property
    def classes(self) -> list[Any] | None:
        return None

    def class_selection_scores(self, predictions: Array) -> Array:
        """Returns a score for each row and class. The class with the highest score is predicted."""
        return predictions

    def values_to_explain(self, predictions: Array) -> Array:
        """Returns the values that reasons and feature effects explain: a number for each row, or
        for each row and class."""
        return predictions

    def row_ranking_scores(self, predictions: Array) -> Array:
        """Returns the score by which rows are ranked, with the greatest score first."""
        return predictions if predictions.ndim == 1 else predictions.max(axis=1)

    def with_survival_times(self, times: tuple[float, ...] | None, elapsed: Array | None) -> Any:
        """Returns a head that predicts survival at `times`, for rows that have already survived for
        `elapsed`."""
        if times is None and elapsed is None:
            return self
        raise InputError("This model predicts no time to an event. For that, fit with event.")

    def empty_predictions(self) -> Array:
        """Returns an array with no rows, shaped like the blend's predictions."""
        return np.empty(0)

    def point_predictions(self, predictions: Array, threshold: float | None) -> Array:
        """Returns the predicted label or number for each row."""
        if threshold is not None:
            raise InputError("A threshold is only for a model of two classes.")
        return predictions

    def class_probabilities(self, predictions: Array) -> Array:
        raise InputError("This model predicts a number. For a range, use predict_interval.")

    def interval(self, rows: Rows, predictions: Array, level: float) -> Array:
        raise InputError("This model predicts a class. For probabilities, use predict_proba.")

    def probability_columns(self, predictions: Array) -> dict[str, Array]:
        """Returns the columns of class or survival probabilities that are written beside each
        prediction. A regression head has none."""
        return {}

    def quantiles(self, rows: Rows, predictions: Array) -> Array:
        raise InputError("This model has no quantiles. Fit a number with quantiles=[0.1, 0.9].")

    def output_columns(
        self, rows: Rows, predictions: Array, threshold: Any, level: float | None = None
    ) -> dict[str, Any]:
        """Returns the columns that the `predict` command writes, with an interval if `level` is
        given."""
        answers: dict[str, Any] = {
            "prediction": self.point_predictions(predictions, threshold).tolist()
        }
        answers |= self.probability_columns(predictions)
        if level is not None:
            answers |= zip(("low", "high"), self.interval(rows, predictions, level).T, strict=True)
        if self.levels:
            names = (f"q_{one}" for one in self.levels)
            answers |= zip(names, self.quantiles(rows, predictions).T, strict=True)
        return answers


@stored("NumberHead", "conformal")
@dataclass(frozen=True, eq=False)
class RegressionHead(Head):
    conformal: ConformalIntervals | SymmetricIntervals

    def interval(self, rows: Rows, predictions: Array, level: float) -> Array:
        check_share("The interval's level", level)
        return self.conformal(rows, predictions, level)


@stored("ClassHead", "labels")
@dataclass(frozen=True, eq=False)
class ClassificationHead(Head):
    labels: Array

    @property
    def classes(self) -> list[Any]:
        return self.labels.tolist()

    def empty_predictions(self) -> Array:
        return np.empty((0, len(self.labels)))

    def point_predictions(self, predictions: Array, threshold: float | None) -> Array:
        return self.labels[
            self.class_selection_scores(super().point_predictions(predictions, threshold)).argmax(
                axis=1
            )
        ]

    def class_probabilities(self, predictions: Array) -> Array:
        return predictions

    def probability_columns(self, predictions: Array) -> dict[str, Array]:
        names = (f"p_{label}" for label in self.classes)
        return dict(zip(names, self.class_probabilities(predictions).T, strict=True))


@stored("CostHead", "labels costs")
@dataclass(frozen=True, eq=False)
class CostSensitiveHead(ClassificationHead):
    """Predicts the class with the least expected cost of error.

    Predicting class k has the expected cost Σ p c − pₖ cₖ, so the class with the greatest pₖ cₖ
    costs least.
    """

    costs: Array  # the cost of misclassifying a row of each class

    def class_selection_scores(self, predictions: Array) -> Array:
        return predictions * self.costs


@stored("BinaryHead", "labels positive")
@dataclass(frozen=True, eq=False)
class BinaryHead(ClassificationHead):
    positive: int  # the positive class's position in `labels`

    def empty_predictions(self) -> Array:
        return np.empty(0)

    def point_predictions(self, predictions: Array, threshold: float | None) -> Array:
        check_share("threshold", threshold, inclusive=True)
        if threshold == DEFAULT_THRESHOLD:  # then a tie goes to the first class, as with any argmax
            return self.labels[self.class_probabilities(predictions).argmax(axis=1)]
        return self.labels[np.where(predictions > threshold, self.positive, 1 - self.positive)]

    def class_probabilities(self, predictions: Array) -> Array:
        both = [1 - predictions, predictions]
        return np.column_stack(both if self.positive else both[::-1])
