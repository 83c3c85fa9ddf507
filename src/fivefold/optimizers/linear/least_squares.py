"""Ridge regression in closed form, by the fastest method that is accurate enough."""

import numpy as np

from fivefold.arrays import Array
from fivefold.objective.linear import LinearProblem
from fivefold.optimizers.linear.moments import Moments, add_target_moments, moments_of_row_sets
from fivefold.optimizers.linear.normal_equations import ridge_from_moments
from fivefold.optimizers.linear.qr_svd import ridge_by_qr_or_svd
from fivefold.optimizers.linear.result import LinearFit


def problem_moments(problem: LinearProblem) -> Moments:
    """Returns the moments of all the problem's rows, centred only if the model has a bias."""
    if problem.get_shared_moments is None:
        moments = moments_of_all_rows(problem.X, problem.y, problem.row_weights)
    else:
        moments = add_target_moments(
            problem.get_shared_moments(), problem.X, problem.y, problem.row_weights
        )
    return moments if problem.has_bias else moments.uncentred()


def moments_of_all_rows(X: Array, y: Array, weights: Array) -> Moments:
    return moments_of_row_sets(X, y, weights if np.ptp(weights) > 0 else None, [np.arange(len(y))])[
        0
    ]


def ridge_path(problem: LinearProblem, l2: Array, max_condition: float) -> list[LinearFit]:
    """Returns a ridge fit for each L2 strength.

    The normal equations are used if the condition number is at most `max_condition` and X is not
    wider than it is tall. Otherwise an orthogonal factorisation is used.
    """
    X = problem.X
    if X.shape[1] > X.shape[0]:
        return ridge_by_qr_or_svd(problem, l2)
    fits = ridge_from_moments(problem_moments(problem), l2, X, max_condition)
    unsolved = l2[[fit is None for fit in fits]]
    fallbacks = iter(ridge_by_qr_or_svd(problem, unsolved) if len(unsolved) else [])
    return [fit or next(fallbacks) for fit in fits]
