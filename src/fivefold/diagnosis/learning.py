"""The learning curve of the leader, which is the blend's member with the largest weight."""

from contextlib import suppress
from dataclasses import dataclass

from fivefold.arrays import Array
from fivefold.diagnosis.inputs import DiagnosisInputs
from fivefold.diagnosis.samples import Sample, draw
from fivefold.diagnosis.verdict import skill
from fivefold.tables.rows import Predict

_REFITS = 3  # the point for all the fold's rows is extra, as it needs no refit
_FEWEST_ROWS = 12
_HALVINGS = 8
_HALF_COST = 0.6  # above 0.5, as part of a fit's cost does not depend on the rows
_MOST_SHARE = 0.6  # a share of the time left
_LONGEST_STEP = 5  # a larger last step in rows hides how the curve ends


@dataclass(frozen=True)
class CurvePoint:
    """One point of a learning curve: the leader's scores when it is fitted on `rows` rows."""

    rows: int
    training_score: float
    held_score: float
    held_skill: float


def curve_sizes(inputs: DiagnosisInputs, seconds: float) -> list[int]:
    """Returns the training sizes for the learning curve, or none if no refit is possible.

    The sizes are the fold's full size, then its largest halvings that can be fitted in `seconds`.
    """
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
    """Fits and scores the leader on `size` rows; None if time runs out or the fit fails."""
    assert inputs.leader_on is not None
    with suppress(Exception):  # families fail in many ways, and none may end the whole fit
        predict, used = inputs.leader_on(size)
        return _point(inputs, predict, len(used), used, held)
    return None


def last_points(inputs: DiagnosisInputs, held: Sample) -> list[CurvePoint]:
    """Returns the point for the leader trained on all of a sampled table's rows, if any."""
    leader = inputs.leader_of_all_rows
    return [_point(inputs, *leader, inputs.fold_train, held)] if leader else []


def _point(
    inputs: DiagnosisInputs, predict: Predict, rows: int, used: Array, held: Sample
) -> CurvePoint:
    training, held = draw(inputs, used, len(held), predict), held.answered_by(predict)
    return CurvePoint(rows, training.score(inputs), held.score(inputs), skill(held, inputs.task))


def last_climb(curve: tuple[CurvePoint, ...]) -> float | None:
    """Returns the held-out skill gained in the learning curve's last step.

    The result is None if there is no curve, or if that step is too large to show how it ends.
    """
    if not curve or curve[-1].rows > _LONGEST_STEP * curve[-2].rows:
        return None
    return curve[-1].held_skill - curve[-2].held_skill
