"""Decides whether a model underfits, fits well or overfits.

A paired comparison with the best constant guess decides whether the model learned anything. The
other rules use *skill*, the squared correlation of predictions with the truth, because a
user-defined metric has no known scale.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse

from fivefold.diagnosis.samples import PredictedSample
from fivefold.task import Task

Verdict: TypeAlias = Literal["underfit", "good_fit", "overfit"]
VerdictReason: TypeAlias = Literal[
    "pattern_left", "little_learned", "no_gain", "gap", "faint", "holds"
]

_LOW_SKILL_THRESHOLD = 0.15
_NEAR_PERFECT_SKILL = 0.98
_MAX_RESIDUAL_PATTERN_SHARE = 0.2  # as a share of the held-out squared error
_MIN_HELD_OUT_TO_TRAIN_SKILL = 0.4  # held-out skill, as a share of training skill
_MAX_SKILL_DROP = 0.4  # from training rows to held-out rows
_MAX_SKILL_DROP_IF_IMPROVING = 0.3
_MIN_HELD_OUT_ROWS_FOR_CURVE = 100
_MIN_CURVE_IMPROVEMENT = 0.03  # in held-out skill, over the learning curve's last step
_BINS_PER_COLUMN = 12  # in a look-up table on one column
_BINS_PER_PAIRED_COLUMN = 4  # on each axis of a look-up table on two columns
_MAX_PAIRED_COLUMNS = 6
_MIN_PATTERN_TO_NOISE_RATIO = 3  # times what a look-up table would explain of pure noise


@dataclass(frozen=True)
class FitDiagnosis:
    """One fold's scores on its training and held-out rows, which decide the verdict."""

    training_rows: int  # how many were scored
    held_rows: int
    training_score: float  # in the metric's units
    held_score: float
    training_skill: float
    held_skill: float
    pattern: float  # the result of `residual_pattern_share`
    climb: float | None  # the held-out skill gained over the learning curve's last step
    beats_constant: bool | None = None  # over all folds; None if that is not known

    @property
    def improves_with_more_rows(self) -> bool:
        return self.climb is not None and self.climb > _MIN_CURVE_IMPROVEMENT

    @property
    def reason(self) -> VerdictReason:
        if self.pattern > _MAX_RESIDUAL_PATTERN_SHARE and self.held_skill < _NEAR_PERFECT_SKILL:
            return "pattern_left"
        if max(self.training_skill, self.held_skill) < _LOW_SKILL_THRESHOLD:
            return "faint" if self.beats_constant else "little_learned"
        min_skill = max(
            self.training_skill - self._allowed_skill_drop(),
            _MIN_HELD_OUT_TO_TRAIN_SKILL * self.training_skill,
        )
        if self.held_skill < min_skill:
            return "gap"
        return "no_gain" if self.beats_constant is False else "holds"

    def _allowed_skill_drop(self) -> float:
        """Returns how far held-out skill may fall below training skill before the model is overfit.

        Forests and nearest neighbours memorise their training rows by design. That does no harm
        once the learning curve has levelled off.
        """
        if self.climb is None or self.held_rows < _MIN_HELD_OUT_ROWS_FOR_CURVE:
            return _MAX_SKILL_DROP
        return _MAX_SKILL_DROP_IF_IMPROVING if self.improves_with_more_rows else 1.0

    @property
    def verdict(self) -> Verdict:
        if self.reason in ("holds", "faint"):
            return "good_fit"
        return "overfit" if self.reason == "gap" else "underfit"


def squared_correlation_skill(sample: PredictedSample, task: Task) -> float:
    """Returns the squared correlation of predictions with the truth: 0 if constant, 1 if perfect.

    Unlike R², this reveals that a heavily penalised model has memorised its training rows, however
    much its predictions are shrunk.
    """
    truth, predictions, weights = task.overfit_y_predictions_and_weights(
        sample.targets, sample.predictions
    )
    weights = weights / weights.sum()
    truth, predictions = truth - weights @ truth, predictions - weights @ predictions
    covariance, *variances = (
        (weights @ product).sum() for product in (truth * predictions, truth**2, predictions**2)
    )
    if covariance <= 0 or min(variances) < 1e-20:
        return 0.0
    return float(covariance**2 / np.prod(variances))


def residual_pattern_share(
    training: PredictedSample, held_out: PredictedSample, task: Task, columns: list[int]
) -> float:
    """Returns the share of held-out squared error that look-up tables of training residuals remove.

    The tables are over quantile bins of the prediction, of each of `columns`, and of pairs of the
    first few columns. A table is used only if it explains far more of the training residuals than
    chance would.
    """
    count = len(training)
    parts = [
        task.overfit_y_predictions_and_weights(sample.targets, sample.predictions)
        for sample in (training, held_out)
    ]
    residuals = np.vstack([truth - predictions for truth, predictions, _ in parts])
    weights = np.concatenate(
        [w / w.mean() for w in (training.targets.weights, held_out.targets.weights)]
    )
    values = [
        np.concatenate([part[1].max(axis=1) for part in parts]),
        *(np.append(training.rows.values[:, j], held_out.rows.values[:, j]) for j in columns),
    ]

    def error(rows: slice) -> float:
        return float(weights[rows] @ np.square(residuals[rows]).sum(axis=1))

    ranks = [np.searchsorted(np.sort(v[:count]), v) / (count + 1) for v in values]
    tables = [(_BINS_PER_COLUMN * rank).astype(np.intp) for rank in ranks]
    coarse = [
        table * _BINS_PER_PAIRED_COLUMN // _BINS_PER_COLUMN
        for table in tables[1 : 1 + _MAX_PAIRED_COLUMNS]
    ]
    tables += [_BINS_PER_PAIRED_COLUMN * a + b for a, b in combinations(coarse, 2)]
    before, left = error(slice(count, None)), error(slice(count))
    for cell in tables:
        members = sparse.csc_array(
            (weights[:count], cell[:count], np.arange(count + 1)),
            (_BINS_PER_PAIRED_COLUMN**2, count),
        )
        sizes = members.sum(axis=1)[:, None]
        means = members @ residuals[:count] / (sizes + 1)
        if (sizes * means**2).sum() > _MIN_PATTERN_TO_NOISE_RATIO * np.count_nonzero(
            sizes
        ) / count * left:
            residuals -= means[cell]
            left = error(slice(count))
    return max(0.0, 1 - error(slice(count, None)) / before) if before > 0 else 0.0
