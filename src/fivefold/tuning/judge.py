"""Scores out-of-fold predictions: by the user's metric, and by the loss that steers the search."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fivefold.arrays import Array
from fivefold.metrics.classification import as_needed, given_to_truth, log_loss
from fivefold.metrics.metric import Builtin, Metric
from fivefold.metrics.regression import mse

_TUNES_THRESHOLD = ("balanced_accuracy", "f1", "mcc")
_THRESHOLDS = 60


@dataclass(frozen=True, eq=False)
class Judge:
    """The truth for the held rows of all folds, in fold order.

    Counting metrics jump about, and choosing by them fits noise. So for classes the search is
    steered by log loss, whose best is best for them all. A user's own metric steers by itself.
    """

    metric: Metric
    y: Array
    weights: Array | None
    classes: int

    @cached_property
    def guide(self) -> Metric:
        if not isinstance(self.metric, Builtin):
            return self.metric
        return (
            log_loss if self.classes else mse if self.metric.name in ("rmse", "r2") else self.metric
        )

    def __getitem__(self, rows: Array | slice) -> "Judge":
        weights = None if self.weights is None else self.weights[rows]
        return Judge(self.metric, self.y[rows], weights, self.classes)

    def weighted(self, counts: Array | None) -> Array | None:
        """Row weights within resamples that draw each row `counts` times."""
        if counts is None or self.weights is None:
            return self.weights if counts is None else counts
        return counts * self.weights

    def score(
        self, predictions: Array, counts: Array | None = None, threshold: float = 0.5
    ) -> Array:
        given = as_needed(predictions, self.metric.needs, self.classes, threshold)
        return self.metric.score(self.y, given, self.weighted(counts), self.classes)

    def essence(self, predictions: Array) -> Array:
        """All that `loss` needs of predictions. A blend's essence is the blend of its parts'."""
        if self.guide is not log_loss:
            return predictions
        return np.maximum(given_to_truth(self.y, predictions, self.classes), 1e-12).astype(
            np.float32
        )

    def loss(self, essence: Array, counts: Array | None = None) -> Array:
        """The steering loss: lower is better, and an undefined one is infinite."""
        weights = self.weighted(counts)
        if self.guide is log_loss:
            shares = np.ones(len(self.y)) if weights is None else weights
            return -(np.log(essence) @ (shares / shares.sum()).astype(np.float32)).astype(float)
        given = as_needed(essence, self.guide.needs, self.classes)
        loss = self.guide.sign * self.guide.score(self.y, given, weights, self.classes)
        return np.where(np.isnan(loss), np.inf, loss)

    def threshold(self, probabilities: Array, counts: Array | None = None) -> float:
        """The probability above which a row is called positive.

        Calibrated probabilities make 0.5 best for accuracy, and precision or recall alone would
        run to an extreme. Otherwise it is the best on a grid, smoothed so a lucky spike loses.
        """
        own = not isinstance(self.metric, Builtin) and self.metric.needs == "predictions"
        if self.classes != 2 or not (own or self.metric.name in _TUNES_THRESHOLD):
            return 0.5
        low, high = np.clip(np.quantile(probabilities, [0.01, 0.999]), 1e-4, 1 - 1e-4)
        grid = 1 / (
            1
            + np.exp(-np.linspace(np.log(low / (1 - low)), np.log(high / (1 - high)), _THRESHOLDS))
        )
        calls = (probabilities > grid[:, None]).astype(np.intp)
        losses = self.metric.sign * self.metric.score(self.y, calls, self.weighted(counts), 2)
        smooth = np.convolve(np.pad(np.nan_to_num(losses), 2, "edge"), [1, 2, 3, 2, 1], "valid")
        best = np.flatnonzero(smooth <= smooth.min() + 1e-12)
        return float(grid[best[len(best) // 2]])
