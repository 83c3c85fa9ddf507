"""An additive model: one look-up table for each column and for a few pairs of columns, boosted one
term at a time.

The method follows Lou, Caruana and Gehrke's explainable boosting machine. The model's features are
one `Encoder` of `Terms`, so each encoded column holds cell numbers in one term's table.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.optimize import isotonic_regression

from fivefold.arrays import Array, Matrix, Output
from fivefold.budget import check_deadline
from fivefold.kernels.additive import CUTS, sweep
from fivefold.learners.base import Supervised
from fivefold.learners.own_loss import best_start, with_curvature
from fivefold.runtime.additive import AdditiveTables
from fivefold.runtime.encoding import directions

_STEPS = 4  # in each round; the steps share one pass over the rows
_PAIR_RATE = 0.5  # a pair's learning rate, relative to a single column's
_CURVE_ROWS = 2  # a segment of a curve is shrunk as if it had this many more rows
_LEAST_CURVATURE = 0.05  # of the mean curvature; prevents huge steps where the loss is flat


class AdditiveModel(Supervised):
    """Boosts for `rounds` rounds, in each of which every term takes a few steps of size `rate`.

    A split point in a numeric column's curve is the best of `tries` random ones, and fewer tries
    give smoother curves. A table's cell is shrunk as if it had `smoothing` more rows. A step must
    gain `threshold` times what noise alone would gain. `monotonic` is as for `BoostedTrees`.
    """

    def __init__(
        self,
        features: Any,
        loss: Any,
        rounds: int = 100,
        rate: float = 0.1,
        tries: int = 4,
        smoothing: float = 20.0,
        threshold: float = 0.5,
        monotonic: dict[int, int] | None = None,
        random_state: int = 0,
    ) -> None:
        self.features = features
        self.loss = loss
        self.rounds = rounds
        self.rate = rate
        self.tries = tries
        self.smoothing = smoothing
        self.threshold = threshold
        self.monotonic = monotonic
        self.random_state = random_state

    tables_: AdditiveTables

    def stages(
        self, Z: Matrix, y: Array, weights: Array | None, stops: Sequence[int]
    ) -> Iterator[Self]:
        """Trains once, and yields a fitted copy after each number of rounds in `stops`."""
        model, outputs = copy(self), 1
        if getattr(self.loss, "classifies", False):
            model.classes_, y = np.unique(y, return_inverse=True)
            outputs = len(model.classes_) if len(model.classes_) > 2 else 1
        booster = _Booster(self, Z, y, np.ones(len(y)) if weights is None else weights, outputs)
        for before, rounds in pairwise([0, *stops]):
            for _ in range(before, rounds):
                check_deadline()
                booster.boost()
            model = copy(model)
            model.rounds, model.tables_ = rounds, booster.tables()
            yield model

    def predictor(self) -> AdditiveTables:
        return self.tables_

    def predict_encoded(self, Z: Matrix, output: Output = "scores") -> Array:
        """Returns a regressor's predictions, or a classifier's raw scores, whatever `output` is."""
        return self.tables_(Z)


class _Booster:
    """The state of one fit. `values` is [outputs, cells], and `scores` is [outputs, rows]."""

    def __init__(
        self, model: AdditiveModel, Z: Array, y: Array, weights: Array, outputs: int
    ) -> None:
        encoding = model.features_[0].encoding_
        self.model, self.y, self.weights = model, y, weights / weights.mean()
        self.loss, self.rng = with_curvature(model.loss), np.random.default_rng(model.random_state)
        self.cells = np.ascontiguousarray(Z.T, np.uint16)
        self.starts = np.cumsum([0, *(term.size for term in encoding.blocks)])
        self.curves = np.array([term.is_curve for term in encoding.blocks])
        self.widths = np.array([term.shape[-1] * (len(term.axes) > 1) for term in encoding.blocks])
        self.ways = directions(encoding.origins(), model.monotonic or {})
        sizes = zip(self.cells, np.diff(self.starts), strict=True)
        self.totals = [np.bincount(own, self.weights, size) for own, size in sizes]
        self.start = best_start(model.loss, y, weights, outputs)
        self.values = np.zeros((outputs, self.starts[-1]))
        self.scores = np.repeat(self.start[:, None], len(y), axis=1)

    def boost(self) -> None:
        model, given = self.model, self.scores[0] if len(self.scores) == 1 else self.scores.T
        rates = model.rate * ~np.isnan(self.ways) * np.where(self.widths, _PAIR_RATE, 1)
        rows = np.where(self.curves, _CURVE_ROWS, model.smoothing)
        slopes, curvatures = (np.atleast_2d(d.T) for d in self.loss.derivatives(given, self.y))
        for values, scores, slope, curvature in zip(
            self.values, self.scores, slopes, curvatures, strict=True
        ):
            typical = float(curvature.mean()) or 1.0
            slope = slope * self.weights
            curvature = np.maximum(curvature, _LEAST_CURVATURE * typical) * self.weights
            noise = model.threshold * float(np.square(slope).sum() / curvature.sum())
            draws = self.rng.random((len(rates), _STEPS, CUTS, model.tries))
            terms = self.cells, self.starts, self.curves, self.widths, rates, draws, rows * typical
            sweep(*terms, noise, slope, curvature, values, scores)
        for term in np.flatnonzero(np.nan_to_num(self.ways)).tolist():
            self._constrain(term)

    def _constrain(self, term: int) -> None:
        """Replaces a term's curve by the nearest monotonic curve, using isotonic regression."""
        curve = self.values[0, self.starts[term] : self.starts[term + 1]]
        before, weights = curve.copy(), self.totals[term][1:] + np.finfo(float).tiny
        curve[1:] = isotonic_regression(
            curve[1:], weights=weights, increasing=self.ways[term] > 0
        ).x
        self.scores[0] += (curve - before)[self.cells[term]]

    def tables(self) -> AdditiveTables:
        """Returns the fitted tables. Each term is centred to average zero over the training rows,
        and a cell with no training rows is zero."""
        values, intercept = self.values.T.copy(), self.start.copy()
        for table, totals in zip(np.split(values, self.starts[1:-1]), self.totals, strict=True):
            mean = totals @ table / totals.sum()
            table -= mean
            table[totals == 0] = 0
            intercept += mean
        log_link = getattr(self.model.loss, "log_link", False)
        return AdditiveTables(intercept, self.starts[:-1], values, log_link)
