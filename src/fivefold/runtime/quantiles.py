"""Predicts quantiles of the target from a blend's prediction and a model of its residuals."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.blend import Bag
from fivefold.runtime.conformal import ConformalIntervals
from fivefold.runtime.heads import RegressionHead
from fivefold.storage import stored
from fivefold.tables.rows import Column, Rows


def append_prediction_and_spread(rows: Rows, predictions: Array, spread: Array) -> Rows:
    """Returns the rows with the prediction and the spread as two more columns, which is the input
    of a quantile correction."""
    columns = *rows.columns, Column("<prediction>", "number"), Column("<spread>", "number")
    return replace(
        rows, columns=columns, values=np.column_stack([rows.values, predictions, spread])
    )


@stored("QuantileHead", "conformal levels anchors corrections")
@dataclass(frozen=True, eq=False)
class QuantileHead(RegressionHead):
    """Predicts each quantile as prediction + spread × (the residuals' conformal quantile + a
    correction). Each row's quantiles are then sorted.

    Corrections are learned at the `anchors`, and interpolated for the levels between the anchors.
    """

    conformal: ConformalIntervals
    levels: tuple[float, ...] = field()  # field() removes the inherited default
    anchors: tuple[float, ...]  # quantile levels, in increasing order
    corrections: tuple[Bag | None, ...]  # one for each anchor; None where no correction helped

    def quantiles(self, rows: Rows, predictions: Array) -> Array:
        spread = self.conformal.spread(rows, predictions)
        inputs, offsets = append_prediction_and_spread(rows, predictions, spread), []
        encoded: dict[Any, Any] = {}
        for bag in self.corrections:
            offsets.append(
                bag.predict(inputs, encoded) if bag and len(rows) else np.zeros(len(rows))
            )
        return self.corrected_quantiles(predictions, spread, np.column_stack(offsets))

    def corrected_quantiles(self, predictions: Array, spread: Array, offsets: Array) -> Array:
        """Returns the quantiles, [rows, levels], from the corrections, [rows, anchors]."""
        shares = [np.interp(self.levels, self.anchors, one) for one in np.eye(len(self.anchors))]
        ratios = self.conformal.scaled_residual_quantiles(
            predictions, self.levels
        ) + offsets @ np.array(shares)
        quantiles = self.conformal.possible(predictions[:, None] + spread[:, None] * ratios)
        # Sorting never raises the pinball loss, summed over the levels.
        return np.sort(quantiles, axis=1)[:, np.argsort(np.argsort(self.levels))]
