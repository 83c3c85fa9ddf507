"""Presents the blends and heads of several targets as one blend and one head.

Every result has the rows along its first axis and the targets along its second.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.runtime.blend import Blend
from fivefold.runtime.heads import Head
from fivefold.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class Blends:
    each: tuple[Blend, ...]

    def predict(self, rows: Rows) -> Array:
        return np.column_stack([blend.predict(rows) for blend in self.each])

    @property
    def filled(self) -> list[int]:
        return [j for j in self.each[0].filled if all(j in blend.filled for blend in self.each)]

    @property
    def holds_rows(self) -> bool:
        return any(blend.holds_rows for blend in self.each)


@dataclass(frozen=True, eq=False)
class Heads(Head):
    """One head for each target. A `threshold` is either one value for all targets, or a list with a
    value for each."""

    each: dict[str, Head]  # by the target's name

    @property
    def classes(self) -> list[Any] | None:
        classes = [head.classes for head in self.each.values()]
        return classes if all(classes) else None

    def nothing(self) -> Array:
        return np.empty((0, len(self.each)))

    def decide(self, predictions: Array, threshold: Any) -> Array:
        pairs = zip(self._paired(predictions), self._thresholds(threshold), strict=True)
        answers = [head.decide(own, cut) for (head, own), cut in pairs]
        alike = len({answer.dtype.kind for answer in answers}) == 1
        return np.column_stack(answers if alike else [one.astype(object) for one in answers])

    def probabilities(self, predictions: Array) -> Array:
        """Returns the probability of each target's positive class."""
        return predictions if self.classes else super().probabilities(predictions)

    def interval(self, rows: Rows, predictions: Array, level: float) -> Array:
        return np.stack([h.interval(rows, own, level) for h, own in self._paired(predictions)], 1)

    def quantiles(self, rows: Rows, predictions: Array) -> Array:
        return np.stack([head.quantiles(rows, own) for head, own in self._paired(predictions)], 1)

    def answers(
        self, rows: Rows, predictions: Array, threshold: Any, level: float | None = None
    ) -> dict[str, Any]:
        each = zip(self._paired(predictions), self._thresholds(threshold), strict=True)
        return by_target(self.each, [h.answers(rows, own, cut, level) for (h, own), cut in each])

    def _paired(self, predictions: Array) -> list[tuple[Head, Array]]:
        return list(zip(self.each.values(), predictions.T, strict=True))

    def _thresholds(self, threshold: Any) -> list[Any]:
        if not isinstance(threshold, list):
            return [threshold] * len(self.each)
        if len(threshold) != len(self.each):
            raise InputError(
                f"Give one threshold, or one for each of the {len(self.each)} targets."
            )
        return threshold


def by_target(targets: Any, columns: list[dict[str, Any]]) -> dict[str, Any]:
    """Merges every target's columns into one dict, prefixing each column's name with the target's
    name."""
    joined: dict[str, Any] = {}
    for target, own in zip(targets, columns, strict=True):
        for name, values in own.items():
            name = f"{target}_{name}"
            while name in joined:
                name += "_"
            joined[name] = values
    return joined
