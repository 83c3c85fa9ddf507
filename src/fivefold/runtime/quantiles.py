"""Quantiles of the target, from a blend's prediction and what was learned of its residuals."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.blend import Bag
from fivefold.runtime.conformal import Conformal
from fivefold.runtime.heads import NumberHead
from fivefold.storage import stored
from fivefold.tables.rows import Column, Rows


def with_predictions(rows: Rows, predictions: Array, spread: Array) -> Rows:
    """The rows as a correction sees them."""
    columns = *rows.columns, Column("<prediction>", "number"), Column("<spread>", "number")
    return replace(
        rows, columns=columns, values=np.column_stack([rows.values, predictions, spread])
    )


@stored("QuantileHead", "conformal levels anchors corrections")
@dataclass(frozen=True, eq=False)
class QuantileHead(NumberHead):
    """prediction + spread × (the residuals' conformal quantile + a correction), then sorted.

    Corrections are learned at the `anchors`, and interpolated for the levels between them.
    """

    conformal: Conformal
    levels: tuple[float, ...] = field()  # with no default
    anchors: tuple[float, ...]  # rising
    corrections: tuple[Bag | None, ...]  # None where none helped

    def quantiles(self, rows: Rows, predictions: Array) -> Array:
        spread = self.conformal.spread(rows, predictions)
        seen, moves = with_predictions(rows, predictions, spread), []
        encoded: dict[Any, Any] = {}
        for bag in self.corrections:
            moves.append(bag.predict(seen, encoded) if bag and len(rows) else np.zeros(len(rows)))
        return self.corrected(predictions, spread, np.column_stack(moves))

    def corrected(self, predictions: Array, spread: Array, moves: Array) -> Array:
        """[rows, levels], given the corrections' outputs, [rows, anchors]."""
        shares = [np.interp(self.levels, self.anchors, one) for one in np.eye(len(self.anchors))]
        ratios = self.conformal.ratios(predictions, self.levels) + moves @ np.array(shares)
        quantiles = self.conformal.possible(predictions[:, None] + spread[:, None] * ratios)
        # Sorting never raises the pinball loss, summed over the levels.
        return np.sort(quantiles, axis=1)[:, np.argsort(np.argsort(self.levels))]
