"""An additive model: one look-up table for each column and for a few pairs of columns, boosted one
term at a time.

The method follows Lou, Caruana and Gehrke's explainable boosting machine. The model's features are
one `Encoder` of `AdditiveTerms`, so each encoded column holds cell numbers in one term's table.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.optimize import isotonic_regression

from fivefold.arrays import Array, Matrix, OutputKind
from fivefold.budget import check_deadline
from fivefold.kernels.additive import CUTS_PER_CURVE_UPDATE, boost_each_term
from fivefold.learners.base import SupervisedLearner
from fivefold.learners.custom_loss import (
    best_constant_scores,
    floor_curvature,
    with_usable_curvature,
)
from fivefold.runtime.additive import AdditiveTables
from fivefold.runtime.encoding import monotonic_directions

_STEPS_PER_TERM_PER_ROUND = 4  # in each round; the steps share one pass over the rows
_PAIR_LEARNING_RATE_FACTOR = 0.5  # a pair's learning rate, relative to a single column's
_CURVE_SHRINKAGE_PSEUDO_ROWS = 2  # a segment of a curve is shrunk as if it had this many more rows


class AdditiveModel(SupervisedLearner):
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
                booster.boost_one_round()
            model = copy(model)
            model.rounds, model.tables_ = rounds, booster.centred_tables()
            yield model

    def predictor(self) -> AdditiveTables:
        return self.tables_

    def predict_encoded(self, Z: Matrix, output: OutputKind = "scores") -> Array:
        """Returns a regressor's predictions, or a classifier's raw scores, whatever `output` is."""
        return self.tables_(Z)


class _Booster:
    """The state of one fit. `cell_values` is [outputs, cells]; `scores` is [outputs, rows]."""

    def __init__(
        self, model: AdditiveModel, Z: Array, y: Array, weights: Array, outputs: int
    ) -> None:
        encoding = model.features_[0].encoding_
        self.model, self.y, self.weights = model, y, weights / weights.mean()
        self.loss = with_usable_curvature(model.loss)
        self.rng = np.random.default_rng(model.random_state)
        self.cell_indices = np.ascontiguousarray(Z.T, np.uint16)
        self.term_offsets = np.cumsum([0, *(term.cell_count for term in encoding.blocks)])
        self.is_numeric_curve_term = np.array(
            [term.has_one_numeric_axis for term in encoding.blocks]
        )
        self.pair_table_widths = np.array(
            [term.shape[-1] * (len(term.axes) > 1) for term in encoding.blocks]
        )
        self.monotonic_directions = monotonic_directions(
            encoding.feature_origins(), model.monotonic or {}
        )
        sizes = zip(self.cell_indices, np.diff(self.term_offsets), strict=True)
        self.row_weight_per_cell = [
            np.bincount(term_cells, self.weights, size) for term_cells, size in sizes
        ]
        self.initial_scores = best_constant_scores(model.loss, y, weights, outputs)
        self.cell_values = np.zeros((outputs, self.term_offsets[-1]))
        self.scores = np.repeat(self.initial_scores[:, None], len(y), axis=1)

    def boost_one_round(self) -> None:
        model, given = self.model, self.scores[0] if len(self.scores) == 1 else self.scores.T
        rates = (
            model.rate
            * ~np.isnan(self.monotonic_directions)
            * np.where(self.pair_table_widths, _PAIR_LEARNING_RATE_FACTOR, 1)
        )
        rows = np.where(self.is_numeric_curve_term, _CURVE_SHRINKAGE_PSEUDO_ROWS, model.smoothing)
        slopes, curvatures = (np.atleast_2d(d.T) for d in self.loss.derivatives(given, self.y))
        for values, scores, slope, curvature in zip(
            self.cell_values, self.scores, slopes, curvatures, strict=True
        ):
            curvature, typical = floor_curvature(curvature)
            slope, curvature = slope * self.weights, curvature * self.weights
            noise = model.threshold * float(np.square(slope).sum() / curvature.sum())
            draws = self.rng.random(
                (len(rates), _STEPS_PER_TERM_PER_ROUND, CUTS_PER_CURVE_UPDATE, model.tries)
            )
            terms = (
                self.cell_indices,
                self.term_offsets,
                self.is_numeric_curve_term,
                self.pair_table_widths,
                rates,
                draws,
                rows * typical,
            )
            boost_each_term(*terms, noise, slope, curvature, values, scores)
        for term in np.flatnonzero(np.nan_to_num(self.monotonic_directions)).tolist():
            self._make_monotonic(term)

    def _make_monotonic(self, term: int) -> None:
        """Replaces a term's curve by the nearest monotonic curve, using isotonic regression."""
        curve = self.cell_values[0, self.term_offsets[term] : self.term_offsets[term + 1]]
        before, weights = curve.copy(), self.row_weight_per_cell[term][1:] + np.finfo(float).tiny
        curve[1:] = isotonic_regression(
            curve[1:], weights=weights, increasing=self.monotonic_directions[term] > 0
        ).x
        self.scores[0] += (curve - before)[self.cell_indices[term]]

    def centred_tables(self) -> AdditiveTables:
        """Returns the fitted tables. Each term is centred to average zero over the training rows,
        and a cell with no training rows is zero."""
        values, intercept = self.cell_values.T.copy(), self.initial_scores.copy()
        for table, totals in zip(
            np.split(values, self.term_offsets[1:-1]), self.row_weight_per_cell, strict=True
        ):
            mean = totals @ table / totals.sum()
            table -= mean
            table[totals == 0] = 0
            intercept += mean
        log_link = getattr(self.model.loss, "log_link", False)
        return AdditiveTables(intercept, self.term_offsets[:-1], values, log_link)
