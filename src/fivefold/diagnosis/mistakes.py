"""The rows that a model got most wrong."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np

from fivefold.arrays import Array
from fivefold.diagnosis.inputs import DiagnosisInputs

_WORST = 10
_LONGEST_NAME = 80


@dataclass(frozen=True, eq=False)
class Mistakes:
    """The rows with the largest prediction errors, worst first."""

    positions: Array  # in the user's table
    actual: Array
    predicted: Array
    size: Array  # how far off a number is, or the probability given to the actual class
    identifier: str | None  # the name of the table's ID column, if it has one
    names: tuple[str, ...]  # each row's value in the ID column

    @classmethod
    def of(cls, inputs: DiagnosisInputs) -> Self:
        held = inputs.unseen
        badness, size = held.task.mistakes(held)
        worst, predicted = _largest(badness), held.task.decide(held.predictions, held.threshold)
        positions, column = inputs.positions[worst], inputs.identifiers
        names = () if column is None else tuple(map(_as_written, column.gather(worst)))
        found = held.targets.y[worst], predicted[worst], size[worst]
        return cls(positions, *found, None if column is None else column.name, names)


def _as_written(cell: object) -> str:
    whole = isinstance(cell, float) and cell.is_integer()
    text = "" if cell is None else f"{cell:.0f}" if whole else str(cell)
    return (text.removesuffix(" 00:00:00") if isinstance(cell, datetime) else text)[:_LONGEST_NAME]


def _largest(badness: Array) -> Array:
    top = np.argpartition(-badness, min(_WORST, len(badness) - 1))[:_WORST]
    top = top[np.lexsort((top, -badness[top]))]
    return top[badness[top] > 0]
