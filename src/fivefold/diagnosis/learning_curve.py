"""The learning curve of the top member: the one with the largest weight in the blend."""

from contextlib import suppress
from dataclasses import dataclass

from fivefold.arrays import Array
from fivefold.diagnosis.inputs import DiagnosisInputs
from fivefold.diagnosis.samples import PredictedSample, draw_predicted_sample
from fivefold.diagnosis.verdict import squared_correlation_skill
from fivefold.tables.rows import PredictFunction

_MAX_REFITS = 3  # the point for all the fold's rows is extra, as it needs no refit
_MIN_TRAINING_ROWS = 12
_MAX_HALVINGS = 8
_COST_RATIO_PER_HALVING = 0.6  # above 0.5, as part of a fit's cost does not depend on the rows
_MAX_TIME_SHARE_PER_FIT = 0.6  # a share of the time left
_MAX_LAST_TWO_SIZES_RATIO = 5  # a larger last step in rows hides how the curve ends


@dataclass(frozen=True)
class CurvePoint:
    """One point of a learning curve: the top member's scores when it is fitted on `rows` rows."""

    rows: int
    training_score: float
    held_score: float
    held_skill: float


def curve_training_sizes(inputs: DiagnosisInputs, seconds: float) -> list[int]:
    """Returns the training sizes for the learning curve, or none if no refit is possible.

    The sizes are the fold's full size, then its largest halvings that can be fitted in `seconds`.
    """
    full_size, sizes = len(inputs.fold_train_indices), []
    for halvings in range(1, _MAX_HALVINGS + 1):
        cost = inputs.top_member_fit_seconds * _COST_RATIO_PER_HALVING**halvings
        if cost < _MAX_TIME_SHARE_PER_FIT * seconds and full_size >> halvings >= max(
            _MIN_TRAINING_ROWS, inputs.task.class_count
        ):
            sizes.append(full_size >> halvings)
            seconds -= cost
    return [full_size, *sizes[:_MAX_REFITS]] if sizes else []


def fit_curve_point(
    inputs: DiagnosisInputs, size: int, held_out: PredictedSample
) -> CurvePoint | None:
    """Fits and scores the top member on `size` rows; None if time runs out or the fit fails."""
    assert inputs.refit_top_member is not None
    with suppress(Exception):  # families fail in many ways, and none may end the whole fit
        predict, used = inputs.refit_top_member(size)
        return _score_point(inputs, predict, len(used), used, held_out)
    return None


def full_table_curve_points(inputs: DiagnosisInputs, held_out: PredictedSample) -> list[CurvePoint]:
    """Returns the point for the top member trained on all of a sampled table's rows, if any."""
    leader = inputs.full_table_predictor_and_size
    return [_score_point(inputs, *leader, inputs.fold_train_indices, held_out)] if leader else []


def _score_point(
    inputs: DiagnosisInputs,
    predict: PredictFunction,
    rows: int,
    used: Array,
    held_out: PredictedSample,
) -> CurvePoint:
    training = draw_predicted_sample(inputs, used, len(held_out), predict)
    held_out = held_out.with_predictions_from(predict)
    return CurvePoint(
        rows,
        training.score(inputs),
        held_out.score(inputs),
        squared_correlation_skill(held_out, inputs.task),
    )


def last_step_skill_gain(curve: tuple[CurvePoint, ...]) -> float | None:
    """Returns the held-out skill gained in the learning curve's last step.

    The result is None if there is no curve, or if that step is too large to show how it ends.
    """
    if not curve or curve[-1].rows > _MAX_LAST_TWO_SIZES_RATIO * curve[-2].rows:
        return None
    return curve[-1].held_skill - curve[-2].held_skill
