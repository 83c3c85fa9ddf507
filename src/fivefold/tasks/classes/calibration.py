"""Fits a class link's slope and intercept to out-of-fold outputs, by Newton's method on the log
loss."""

from dataclasses import replace

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.links import ClassLink
from fivefold.targets import Targets

# Enough outputs to fit two numbers.
_ROWS = 8000
_CELLS = 200_000
# The mean and precision of a Gaussian prior on (slope, intercept). The prior is worth a few rows,
# so a small table cannot move the two far. Least squares predicts class indicators, not logits, so
# its slope is steeper and far less certain.
_PRIOR = np.array([1.0, 0]), np.array([8.0, 8])
_INDICATORS_PRIOR = np.array([5.0, 0]), np.array([0.02, 1])
_LEAST = (0.2, -np.inf)  # the ranking is never reversed
_STEPS = 20
_TOLERANCE = 1e-5  # a step expected to cut the loss by a smaller share is not taken


def calibrated(
    link: ClassLink, outputs: Array, targets: Targets, intercept: float = 0.0
) -> ClassLink:
    """The link with its slope and intercept fitted. `intercept` is the intercept's prior mean."""
    some = slice(None, None, max(-(-len(targets) // _ROWS), -(-outputs.size // _CELLS)))
    scores, y = link.scores(outputs[some]), targets.y[some]
    scores = np.stack([np.zeros_like(scores), scores], axis=1) if scores.ndim == 1 else scores
    weights = targets.weights[some] / targets.weights.mean()
    terms = np.stack(np.broadcast_arrays(scores, np.log(link.shares)))  # [2, rows, classes]
    terms = terms - terms[:, np.arange(len(y)), y, None]
    centre, pull = _INDICATORS_PRIOR if link.form == "indicators" else _PRIOR
    centre = centre + np.array([0, intercept])

    def state(at: Array) -> tuple[float, Array]:
        logits = at[0] * terms[0] + at[1] * terms[1]
        top = logits.max(axis=1, keepdims=True)
        odds = np.exp(logits - top)
        total = odds.sum(axis=1, keepdims=True)
        loss = weights @ (top + np.log(total))[:, 0]
        return loss + pull @ (at - centre) ** 2 / 2, odds / total

    at, reach = np.array([link.slope, link.intercept]), 1.0
    loss, probabilities = state(at)
    for _ in range(_STEPS):
        weighted = terms * probabilities
        means = weighted.sum(axis=2)
        slope = means @ weights + pull * (at - centre)
        curvature = (weighted * weights[:, None]).reshape(2, -1) @ terms.reshape(2, -1).T
        step = np.linalg.solve(curvature - (means * weights) @ means.T + np.diag(pull), slope)
        if not reach * slope @ step > _TOLERANCE * loss:
            break
        tried = np.maximum(at - reach * step, _LEAST)
        if (new := state(tried))[0] < loss:
            at, (loss, probabilities), reach = tried, new, 1.0
        else:
            reach /= 4
    return replace(link, slope=float(at[0]), intercept=float(at[1]))
