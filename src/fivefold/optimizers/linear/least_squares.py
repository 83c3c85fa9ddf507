"""Ridge regression in closed form, by the fastest method that is accurate enough."""

import numpy as np

from fivefold.arrays import Array
from fivefold.objective.linear import LinearProblem
from fivefold.optimizers.linear.fit import Fit
from fivefold.optimizers.linear.moments import Moments, moments_of, with_outputs
from fivefold.optimizers.linear.normal import ridge_from
from fivefold.optimizers.linear.orthogonal import ridge_by_rotation


def problem_moments(problem: LinearProblem) -> Moments:
    """Returns the moments of all the problem's rows, centred only if the model has a bias."""
    if problem.known_moments is None:
        moments = all_moments(problem.X, problem.y, problem.weights)
    else:
        moments = with_outputs(problem.known_moments(), problem.X, problem.y, problem.weights)
    return moments if problem.bias else moments.about_zero()


def all_moments(X: Array, y: Array, weights: Array) -> Moments:
    return moments_of(X, y, weights if np.ptp(weights) > 0 else None, [np.arange(len(y))])[0]


def ridge_path(problem: LinearProblem, l2: Array, limit: float) -> list[Fit]:
    """Returns a ridge fit for each L2 strength.

    The normal equations are used if the condition number is at most `max_condition` and X is not
    wider than it is tall. Otherwise an orthogonal factorisation is used.
    """
    X = problem.X
    if X.shape[1] > X.shape[0]:
        return ridge_by_rotation(problem, l2)
    fits = ridge_from(problem_moments(problem), l2, X, limit)
    doubtful = l2[[fit is None for fit in fits]]
    sound = iter(ridge_by_rotation(problem, doubtful) if len(doubtful) else [])
    return [fit or next(sound) for fit in fits]
