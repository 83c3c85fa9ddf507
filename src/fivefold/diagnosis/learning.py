"""The learning curve of the model's heaviest member."""

from contextlib import suppress
from dataclasses import dataclass

from fivefold.arrays import Array
from fivefold.diagnosis.inputs import DiagnosisInputs
from fivefold.diagnosis.samples import Sample, draw
from fivefold.diagnosis.verdict import skill
from fivefold.tables.rows import Predict

_REFITS = 3  # points on the curve, beside the one that is free
_FEWEST_ROWS = 12
_HALVINGS = 8
_HALF_COST = 0.6  # of a fit on half the rows: part of the cost does not shrink with them
_MOST_SHARE = 0.6  # of the time left, for one fit
_LONGEST_STEP = 5  # times the rows: a longer last step hides how the curve ends


@dataclass(frozen=True)
class CurvePoint:
    """The scores of the member when it is fitted on `rows` rows."""

    rows: int
    training_score: float
    held_score: float
    held_skill: float


def curve_sizes(inputs: DiagnosisInputs, seconds: float) -> list[int]:
    """All the fold's rows, and the largest of its halvings that can be fitted in `seconds`."""
    every, sizes = len(inputs.fold_train), []
    for halvings in range(1, _HALVINGS + 1):
        cost = inputs.leader_seconds * _HALF_COST**halvings
        if cost < _MOST_SHARE * seconds and every >> halvings >= max(
            _FEWEST_ROWS, inputs.task.classes
        ):
            sizes.append(every >> halvings)
            seconds -= cost
    return [every, *sizes[:_REFITS]] if sizes else []


def curve_point(inputs: DiagnosisInputs, size: int, held: Sample) -> CurvePoint | None:
    """None if time ran out, or if the member cannot be fitted on so few rows."""
    assert inputs.leader_on is not None
    with suppress(Exception):  # each family fails in its own way, and no point is worth the model
        predict, used = inputs.leader_on(size)
        return _point(inputs, predict, len(used), used, held)
    return None


def last_points(inputs: DiagnosisInputs, held: Sample) -> list[CurvePoint]:
    """That of all a table's rows, if it was sampled."""
    leader = inputs.leader_of_all_rows
    return [_point(inputs, *leader, inputs.fold_train, held)] if leader else []


def _point(
    inputs: DiagnosisInputs, predict: Predict, rows: int, used: Array, held: Sample
) -> CurvePoint:
    training, held = draw(inputs, used, len(held), predict), held.answered_by(predict)
    return CurvePoint(rows, training.score(inputs), held.score(inputs), skill(held, inputs.task))


def last_climb(curve: tuple[CurvePoint, ...]) -> float | None:
    """The held-out skill gained in the last step; None if that is too long to show the end."""
    if not curve or curve[-1].rows > _LONGEST_STEP * curve[-2].rows:
        return None
    return curve[-1].held_skill - curve[-2].held_skill
