"""The rows that a model got most wrong."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np

from fivefold.arrays import Array
from fivefold.diagnosis.inputs import DiagnosisInputs

_MAX_MISTAKES = 10
_MAX_ID_CHARACTERS = 80


@dataclass(frozen=True, eq=False)
class WorstPredictions:
    """The rows with the largest prediction errors, worst first."""

    positions: Array  # in the user's table
    actual: Array
    predicted: Array
    size: Array  # how far off a number is, or the probability given to the actual class
    identifier: str | None  # the name of the table's ID column, if it has one
    names: tuple[str, ...]  # each row's value in the ID column

    @classmethod
    def from_inputs(cls, inputs: DiagnosisInputs) -> Self:
        held_out = inputs.evaluation_predictions
        badness, size = held_out.task.mistake_severities_and_values(held_out)
        worst = _worst_positions(badness)
        predicted = held_out.task.point_predictions(held_out.predictions, held_out.threshold)
        positions, column = inputs.evaluation_row_positions[worst], inputs.evaluation_row_ids
        names = () if column is None else tuple(map(_format_identifier, column.gather(worst)))
        values = held_out.targets.y[worst], predicted[worst], size[worst]
        return cls(positions, *values, None if column is None else column.name, names)


def _format_identifier(cell: object) -> str:
    whole = isinstance(cell, float) and cell.is_integer()
    text = "" if cell is None else f"{cell:.0f}" if whole else str(cell)
    return (text.removesuffix(" 00:00:00") if isinstance(cell, datetime) else text)[
        :_MAX_ID_CHARACTERS
    ]


def _worst_positions(badness: Array) -> Array:
    top = np.argpartition(-badness, min(_MAX_MISTAKES, len(badness) - 1))[:_MAX_MISTAKES]
    top = top[np.lexsort((top, -badness[top]))]
    return top[badness[top] > 0]
