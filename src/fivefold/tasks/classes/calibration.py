"""Fits a class link's slope and intercept to out-of-fold outputs, by Newton's method on the log
loss."""

from dataclasses import replace

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.links import ClassLink
from fivefold.targets import Targets

# Enough outputs to fit two numbers.
_MAX_ROWS = 8000
_MAX_OUTPUT_VALUES = 200_000
# The mean and precision of a Gaussian prior on (slope, intercept). The prior is worth a few rows,
# so a small table cannot move the two far. Least squares predicts class indicators, not logits, so
# its slope is steeper and far less certain.
_LOGIT_PRIOR_MEAN_AND_PRECISION = np.array([1.0, 0]), np.array([8.0, 8])
_LEAST_SQUARES_PRIOR_MEAN_PRECISION = np.array([5.0, 0]), np.array([0.02, 1])
_MIN_SLOPE_AND_INTERCEPT = (0.2, -np.inf)  # the ranking is never reversed
_MAX_NEWTON_STEPS = 20
# a step expected to cut the loss by a smaller share is not taken
_MIN_RELATIVE_LOSS_DECREASE = 1e-5


def calibrate_class_link(
    link: ClassLink, outputs: Array, targets: Targets, intercept: float = 0.0
) -> ClassLink:
    """The link with its slope and intercept fitted. `intercept` is the intercept's prior mean."""
    some = slice(
        None, None, max(-(-len(targets) // _MAX_ROWS), -(-outputs.size // _MAX_OUTPUT_VALUES))
    )
    scores, y = link.uncalibrated_scores(outputs[some]), targets.y[some]
    scores = np.stack([np.zeros_like(scores), scores], axis=1) if scores.ndim == 1 else scores
    weights = targets.weights[some] / targets.weights.mean()
    terms = np.stack(np.broadcast_arrays(scores, np.log(link.shares)))  # [2, rows, classes]
    terms = terms - terms[:, np.arange(len(y)), y, None]
    centre, precision = (
        _LEAST_SQUARES_PRIOR_MEAN_PRECISION
        if link.form == "indicators"
        else _LOGIT_PRIOR_MEAN_AND_PRECISION
    )
    centre = centre + np.array([0, intercept])

    def evaluate(at: Array) -> tuple[float, Array]:
        logits = at[0] * terms[0] + at[1] * terms[1]
        top = logits.max(axis=1, keepdims=True)
        odds = np.exp(logits - top)
        total = odds.sum(axis=1, keepdims=True)
        loss = weights @ (top + np.log(total))[:, 0]
        return loss + precision @ (at - centre) ** 2 / 2, odds / total

    at, step_size = np.array([link.slope, link.intercept]), 1.0
    loss, probabilities = evaluate(at)
    for _ in range(_MAX_NEWTON_STEPS):
        weighted = terms * probabilities
        means = weighted.sum(axis=2)
        gradient = means @ weights + precision * (at - centre)
        curvature = (weighted * weights[:, None]).reshape(2, -1) @ terms.reshape(2, -1).T
        step = np.linalg.solve(
            curvature - (means * weights) @ means.T + np.diag(precision), gradient
        )
        if not step_size * gradient @ step > _MIN_RELATIVE_LOSS_DECREASE * loss:
            break
        tried = np.maximum(at - step_size * step, _MIN_SLOPE_AND_INTERCEPT)
        if (new := evaluate(tried))[0] < loss:
            at, (loss, probabilities), step_size = tried, new, 1.0
        else:
            step_size /= 4
    return replace(link, slope=float(at[0]), intercept=float(at[1]))
