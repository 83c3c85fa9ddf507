"""The learning curve of the model's heaviest member."""

from contextlib import suppress
from dataclasses import dataclass

from fivefold.diagnosis.samples import Sample, draw
from fivefold.diagnosis.study import Study
from fivefold.diagnosis.verdict import skill

_REFITS = 3
_FEWEST_ROWS = 12


@dataclass(frozen=True)
class CurvePoint:
    """The scores of the member when it is fitted on `rows` rows."""

    rows: int
    training_score: float
    held_score: float
    held_skill: float


def curve_sizes(study: Study, seconds: float) -> list[int]:
    """All the fold's rows, and the largest of its halvings that can be fitted in `seconds`."""
    every, sizes = len(study.fold_train), []
    for halvings in range(1, 9):
        # Part of a fit's cost does not shrink with its rows.
        cost = study.leader_seconds * 0.6**halvings
        if cost < 0.6 * seconds and every >> halvings >= max(_FEWEST_ROWS, study.answers.classes):
            sizes.append(every >> halvings)
            seconds -= cost
    return [every, *sizes[:_REFITS]] if sizes else []


def curve_point(study: Study, size: int, held: Sample) -> CurvePoint | None:
    """None if time ran out, or if the member cannot be fitted on so few rows."""
    assert study.leader_on is not None
    with suppress(Exception):  # each family fails in its own way, and no point is worth the model
        predict, used = study.leader_on(size)
        training, held = draw(study, used, len(held), predict), held.answered_by(predict)
        return CurvePoint(
            len(used), training.score(study), held.score(study), skill(held, study.answers.classes)
        )
    return None


def last_climb(curve: tuple[CurvePoint, ...]) -> float | None:
    """The held-out skill gained in the last step; None if that is too long to show the end."""
    if not curve or curve[-1].rows > 5 * curve[-2].rows:
        return None
    return curve[-1].held_skill - curve[-2].held_skill
