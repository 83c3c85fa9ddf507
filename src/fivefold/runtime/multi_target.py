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
class MultiTargetBlend:
    blends: tuple[Blend, ...]

    def predict(self, rows: Rows) -> Array:
        return np.column_stack([blend.predict(rows) for blend in self.blends])

    @property
    def imputed_column_positions(self) -> list[int]:
        return [
            j
            for j in self.blends[0].imputed_column_positions
            if all(j in blend.imputed_column_positions for blend in self.blends)
        ]

    @property
    def holds_rows(self) -> bool:
        return any(blend.holds_rows for blend in self.blends)


@dataclass(frozen=True, eq=False)
class MultiTargetHead(Head):
    """One head for each target. A `threshold` is either one value for all targets, or a list with a
    value for each."""

    heads: dict[str, Head]  # by the target's name

    @property
    def classes(self) -> list[Any] | None:
        classes = [head.classes for head in self.heads.values()]
        return classes if all(classes) else None

    def empty_predictions(self) -> Array:
        return np.empty((0, len(self.heads)))

    def point_predictions(self, predictions: Array, threshold: Any) -> Array:
        pairs = zip(
            self._heads_with_predictions(predictions),
            self._threshold_per_target(threshold),
            strict=True,
        )
        answers = [head.point_predictions(of_target, cut) for (head, of_target), cut in pairs]
        same_dtype = len({answer.dtype.kind for answer in answers}) == 1
        return np.column_stack(answers if same_dtype else [one.astype(object) for one in answers])

    def class_probabilities(self, predictions: Array) -> Array:
        """Returns the probability of each target's positive class."""
        return predictions if self.classes else super().class_probabilities(predictions)

    def interval(self, rows: Rows, predictions: Array, level: float) -> Array:
        return np.stack(
            [
                h.interval(rows, of_target, level)
                for h, of_target in self._heads_with_predictions(predictions)
            ],
            1,
        )

    def quantiles(self, rows: Rows, predictions: Array) -> Array:
        return np.stack(
            [
                head.quantiles(rows, of_target)
                for head, of_target in self._heads_with_predictions(predictions)
            ],
            1,
        )

    def output_columns(
        self, rows: Rows, predictions: Array, threshold: Any, level: float | None = None
    ) -> dict[str, Any]:
        each = zip(
            self._heads_with_predictions(predictions),
            self._threshold_per_target(threshold),
            strict=True,
        )
        return prefix_columns_by_target(
            self.heads,
            [h.output_columns(rows, of_target, cut, level) for (h, of_target), cut in each],
        )

    def _heads_with_predictions(self, predictions: Array) -> list[tuple[Head, Array]]:
        return list(zip(self.heads.values(), predictions.T, strict=True))

    def _threshold_per_target(self, threshold: Any) -> list[Any]:
        if not isinstance(threshold, list):
            return [threshold] * len(self.heads)
        if len(threshold) != len(self.heads):
            raise InputError(
                f"Give one threshold, or one for each of the {len(self.heads)} targets."
            )
        return threshold


def prefix_columns_by_target(targets: Any, columns: list[dict[str, Any]]) -> dict[str, Any]:
    """Merges every target's columns into one dict, prefixing each column's name with the target's
    name."""
    joined: dict[str, Any] = {}
    for target, of_target in zip(targets, columns, strict=True):
        for name, values in of_target.items():
            name = f"{target}_{name}"
            while name in joined:
                name += "_"
            joined[name] = values
    return joined
