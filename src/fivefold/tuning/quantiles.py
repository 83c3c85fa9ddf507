"""Learns quantiles as a second stage, on a blend's out-of-fold residuals.

The conformal quantiles follow the distribution of the residuals, scaled for each row. Boosted trees
then correct a few anchor levels on the pinball loss, for as many rounds as help out of fold, which
may be none.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np
from scipy.special import ndtri

from fivefold.arrays import Array
from fivefold.budget import Expired, current_pacing_budget
from fivefold.encoding import Codes, Encoder, Unscaled
from fivefold.folds import SplitDesign, cross_validation_folds
from fivefold.learners.trees import BoostedTrees
from fivefold.losses import Quantile
from fivefold.runtime.blend import Bag
from fivefold.runtime.conformal import ConformalIntervals
from fivefold.runtime.links import NumberLink
from fivefold.runtime.quantiles import QuantileHead, append_prediction_and_spread
from fivefold.selection.dataset import Dataset
from fivefold.selection.staged_fitting import fit_in_stages
from fivefold.storage import Deferred
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.tuning.members import member_from_learner

_MAX_ANCHOR_LEVELS = 5  # corrections change slowly with the level, so others are interpolated
_FOLD_COUNT = 3  # enough to choose one number, the boosting rounds
_CANDIDATE_ROUND_COUNTS = 3, 6, 10, 15, 22, 32, 45, 64, 90, 128, 180
_EARLY_STOPPING_PATIENCE = 2
_MIN_RELATIVE_GAIN = 1e-3  # a smaller gain is taken to be chance
_LEAF_COUNT_RANGE = 6, 31
_MIN_TAIL_ROWS_PER_LEAF = 5  # a leaf's rows on the rarer side of its quantile
_TREE_SETTINGS = {"learning_rate": 0.1, "feature_fraction": 0.6, "max_cat_to_onehot": 8}
_HISTOGRAM_BINS = 63
# The cost model for one anchor level.
_SECONDS_PER_LEVEL = 0.03
_SECONDS_PER_ROW = 1.5e-5
_MAX_TRAINING_ROWS = 40_000
_BOOSTING_TIME_SHARE = 0.6


@dataclass(frozen=True)
class _UnitCurvaturePinball:
    """The pinball loss with a curvature of 1. The expected loss's curvature is the density at the
    quantile, and the residuals are scaled to make that density 1."""

    level: float

    def __call__(self, scores: Array, y: Array) -> Array:
        return Quantile(self.level)(scores, y)

    def derivatives(self, scores: Array, y: Array) -> tuple[Array, Array]:
        return np.heaviside(scores - y, 0.5) - self.level, np.ones_like(scores)


def quantile_head_seconds(levels: Sequence[float], rows: int) -> float:
    """Estimate the seconds that `fit_quantile_head` takes on one core."""
    return min(len(levels), _MAX_ANCHOR_LEVELS) * (
        _SECONDS_PER_LEVEL + _SECONDS_PER_ROW * min(rows, _MAX_TRAINING_ROWS)
    )


def fit_quantile_head(
    levels: tuple[float, ...],
    conformal: ConformalIntervals,
    rows: Rows,
    targets: Targets,
    predictions: Array,
    design: SplitDesign,
    seed: int,
) -> tuple[QuantileHead, Array]:
    """Fit the quantile head, and return it with its out-of-fold quantiles for these rows.

    The trees of all the levels grow together, so that a deadline leaves no level untrained.
    """
    chosen = np.unique(np.rint(np.linspace(0, len(levels) - 1, _MAX_ANCHOR_LEVELS)).astype(int))
    anchors = tuple(np.sort(levels)[chosen].tolist())
    spread = conformal.spread(rows, predictions)
    residuals = ((targets.y - predictions) / spread)[:, None] - conformal.scaled_residual_quantiles(
        predictions, anchors
    )
    folds = tuple(cross_validation_folds(design, _FOLD_COUNT, np.random.default_rng(seed)))
    data = Dataset(append_prediction_and_spread(rows, predictions, spread), targets, 0, folds)
    weights = targets.weights * spread  # this puts the loss in the target's own units
    growing = [
        _boost_corrections(data, Targets(column, weights / weights.mean()), level, seed)
        for level, column in zip(anchors, residuals.T, strict=True)
    ]
    best: list[tuple[Bag | None, Array]] = [(None, np.zeros(len(rows)))] * len(anchors)
    with (
        suppress(Expired),
        current_pacing_budget()
        .child(_BOOSTING_TIME_SHARE * current_pacing_budget().seconds_left())
        .enforced(),
    ):
        for stage in zip_longest(*growing):
            best = [new or old for new, old in zip(stage, best, strict=True)]
    bags, corrections = zip(*best, strict=True)
    head = QuantileHead(conformal, levels, anchors, bags)
    return head, head.corrected_quantiles(predictions, spread, np.column_stack(corrections))


def _boost_corrections(
    data: Dataset, residuals: Targets, level: float, seed: int
) -> Iterator[tuple[Bag, Array] | None]:
    """At each stopping point, yield the folds' trees and their out-of-fold corrections if they are
    the best so far, and otherwise None."""
    if not data.folds or not (unit := _inverse_density(residuals, level)):
        return
    data = data.with_targets(level, replace(residuals, y=residuals.y / unit), 0)
    held, loss = np.concatenate([fold.held for fold in data.folds]), _UnitCurvaturePinball(level)

    def mean_loss(outputs: Array) -> float:
        return float(np.average(loss(outputs[held], data.y[held]), weights=residuals.weights[held]))

    least, stale = mean_loss(np.zeros(len(residuals))), 0
    for stage in fit_in_stages(
        _make_boosted_trees(data.X, loss, seed),
        data,
        data.folds,
        _CANDIDATE_ROUND_COUNTS,
        "predictions",
    ):
        learners, answers = zip(*stage, strict=True)
        outputs = np.zeros(len(residuals))
        outputs[held] = np.concatenate(answers)
        if (now := mean_loss(outputs)) < (1 - _MIN_RELATIVE_GAIN) * least:
            least, stale = now, 0
            members = (replace(member_from_learner(one), estimator=Deferred()) for one in learners)
            yield Bag(tuple(members), NumberLink(scale=unit)), unit * outputs
        elif (stale := stale + 1) == _EARLY_STOPPING_PATIENCE:
            return
        else:
            yield None


def _inverse_density(residuals: Targets, level: float) -> float:
    """Return 1 / density at the quantile, assuming normal residuals. That is σ / φ(z), where σ
    comes from the mean absolute deviation, which is 2 φ(0) σ."""
    mean_deviation = np.average(
        np.abs(residuals.y - np.median(residuals.y)), weights=residuals.weight
    )
    return float(mean_deviation * np.pi * np.exp(ndtri(level) ** 2 / 2))


def _make_boosted_trees(rows: Rows, loss: _UnitCurvaturePinball, seed: int) -> BoostedTrees:
    settings: dict[str, Any] = _TREE_SETTINGS | {
        "num_leaves": int(np.clip(np.sqrt(len(rows)) / 5, *_LEAF_COUNT_RANGE)),
        "min_data_in_leaf": round(
            min(_MIN_TAIL_ROWS_PER_LEAF / (loss.level * (1 - loss.level)), len(rows))
        ),
    }
    encoder, categories = Encoder([Unscaled(), Codes()]), len(rows.column_positions("category"))
    return BoostedTrees(
        encoder, loss, _CANDIDATE_ROUND_COUNTS[-1], _HISTOGRAM_BINS, categories, settings, seed
    )
