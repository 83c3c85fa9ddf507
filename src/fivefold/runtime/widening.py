"""Widens intervals and quantiles for rows with imputed values or dates far outside training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.blend import Blend
from fivefold.runtime.conformal import Conformal
from fivefold.runtime.heads import Head, NumberHead
from fivefold.runtime.ranges import Ranges
from fivefold.tables.rows import Rows

_MOST_SPANS = 4  # intervals stop widening this many spans outside the training dates


def widening(head: Head, blend: Blend, ranges: Ranges | None) -> Head:
    """Returns the head wrapped in a `WideningHead` if it has conformal intervals to widen, and
    otherwise unchanged."""
    if isinstance(head, NumberHead) and isinstance(head.conformal, Conformal) and ranges:
        return Widening(head, head.conformal, blend, ranges)
    return head


@dataclass(frozen=True, eq=False)
class Widening(Head):
    head: NumberHead
    conformal: Conformal
    blend: Blend
    ranges: Ranges

    @property
    def levels(self) -> tuple[float, ...]:  # type: ignore[override]
        return self.head.levels

    def interval(self, rows: Rows, predictions: Array, level: float) -> Array:
        def ends(rows: Rows, predictions: Array) -> Array:
            return self.head.interval(rows, predictions, level)

        ranges = self._widened(ends, rows, predictions, [(1 - level) / 2, (1 + level) / 2])
        low, high = ranges.T
        return np.column_stack([np.minimum(low, predictions), np.maximum(high, predictions)])

    def quantiles(self, rows: Rows, predictions: Array) -> Array:
        return self._widened(self.head.quantiles, rows, predictions, self.levels)

    def _widened(
        self,
        ends: Callable[[Rows, Array], Array],
        rows: Rows,
        predictions: Array,
        shares: Sequence[float],
    ) -> Array:
        """Returns the widened interval ends or quantiles.

        For a row with an imputed value, the noise and the spread over the row's donors add as
        variances do. For a date far outside the training dates, the width grows with the square
        root of the distance, as in a random walk.
        """
        found, donors = ends(rows, predictions), self.blend.donors
        reach, spans = found - predictions[:, None], self.ranges.spans_beyond_dates(rows)
        changed = spans > 1
        if donors and len(lacking := donors.lacking(rows := donors.blanked(rows))):

            def answers(filled: Rows) -> Array:
                own = self.blend.predict(filled)
                return np.column_stack([own, ends(filled, own) - own[:, None]])

            draws = donors.draws(answers, rows[lacking])
            noise, centres = draws[..., 1:].mean(axis=1), draws[..., 0]
            spread = np.quantile(centres, shares, axis=1, method="weibull") - centres.mean(axis=1)
            squares = noise * np.abs(noise) + spread.T * np.abs(spread.T)
            reach[lacking], changed[lacking] = np.sign(squares) * np.sqrt(np.abs(squares)), True
        reach *= np.sqrt(np.clip(spans, 1, _MOST_SPANS))[:, None]
        found[changed] = self.conformal.possible(predictions[changed, None] + reach[changed])
        return found
