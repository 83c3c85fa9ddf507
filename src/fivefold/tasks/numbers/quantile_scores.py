"""Scores of predicted quantiles, [rows, levels]: the pinball loss, and the coverage."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fivefold import metrics
from fivefold.arrays import Array
from fivefold.scoring.intervals import score_intervals
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions
from fivefold.tasks.classes.binary import Binary


def pinball_losses(y: Array, quantiles: Array, levels: Sequence[float]) -> Array:
    """The pinball loss of each row at each level, [rows, levels]."""
    shortfall = y[:, None] - quantiles
    return shortfall * (np.asarray(levels) - (shortfall < 0))


def is_covered(y: Array, quantiles: Array) -> Array:
    """Whether each y lies between its lowest and highest quantile or, with one quantile, at or
    below it."""
    low = quantiles.min(axis=1) if quantiles.shape[1] > 1 else -np.inf
    return (low <= y) & (y <= quantiles.max(axis=1))


def quantile_scores(
    held: HeldOutPredictions, quantiles: Array, levels: Sequence[float]
) -> dict[str, Any]:
    """The mean pinball loss and the coverage, with confidence intervals. To reuse the interval
    code, the loss is treated as the MAE of predicting zero, and the coverage as an accuracy."""
    y, weights = held.targets.y, held.targets.weight
    losses = Targets(pinball_losses(y, quantiles, levels).mean(axis=1), weights)
    inside = Targets(is_covered(y, quantiles).astype(np.intp), weights)
    as_errors = replace(held, targets=losses, predictions=np.zeros(len(y)))
    as_calls = HeldOutPredictions(Binary(), inside, np.ones(len(y)), held.cluster_ids)
    return {
        "pinball": score_intervals(as_errors, [metrics.mae])["mae"],
        "coverage": score_intervals(as_calls, [metrics.accuracy])["accuracy"],
    }


def constant_guess_scores(
    test: Targets, training: Targets, levels: Sequence[float]
) -> dict[str, float]:
    """The scores of always predicting the training targets' quantiles. With an exposure, these are
    quantiles of the rates."""
    rates, weights = training.y / training.exposure, training.weights * training.exposure
    constant = np.quantile(rates, levels, weights=weights, method="inverted_cdf")
    quantiles = np.outer(test.scale_by_exposure(np.ones(len(test))), constant)
    losses = pinball_losses(test.y, quantiles, levels).mean(axis=1)
    return {
        "pinball": float(np.average(losses, weights=test.weight)),
        "coverage": float(np.average(is_covered(test.y, quantiles), weights=test.weight)),
    }


def scores_by_level(targets: Targets, quantiles: Array, levels: Sequence[float]) -> dict[str, Any]:
    """Each level's pinball loss, and as `below` the share of rows at or below that level's
    quantile."""
    each = pinball_losses(targets.y, quantiles, levels), targets.y[:, None] <= quantiles
    losses, below = (np.average(values, 0, targets.weight).tolist() for values in each)
    return {str(q): {"pinball": losses[j], "below": below[j]} for j, q in enumerate(levels)}
