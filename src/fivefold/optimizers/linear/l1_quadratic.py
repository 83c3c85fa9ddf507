"""Minimisation of a quadratic plus an L1 penalty, given the Hessian as a dense matrix."""

import numpy as np
from scipy.linalg import cho_solve

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.kernels.active_set import RELATIVE_JITTER
from fivefold.kernels.l1_coordinate_descent import coordinate_descent

_MAX_ROUNDS = 200
# When coordinate descent converges slowly, the objective may still fall by this many times the
# decrease from the last move. Its stopping threshold is divided by this margin.
SLOW_CONVERGENCE_MARGIN = 1e6


def _newton_step_on_nonzeros(
    hessian: Array, slope: Array, w: Array, l1: Array, ridge: float
) -> None:
    """Takes a Newton step on the nonzero weights, whose L1 penalty is linear while signs hold."""
    free = np.flatnonzero(w)
    rows, old = hessian[free], w[free]
    H = rows[:, free]
    np.einsum("ii->i", H)[:] += ridge + RELATIVE_JITTER * np.diag(H)
    smooth = slope[free] + ridge * old
    try:
        upper = np.linalg.cholesky(H).T
    except np.linalg.LinAlgError:  # indefinite by rounding: coordinate descent carries on alone
        return
    step = -cho_solve((upper, False), smooth + l1[free] * np.sign(old), check_finite=False)
    # Stopping where the first weight reaches zero always lowers the objective. Going further, with
    # such weights fixed at zero, often lowers it more.
    crossing = (old * step < 0) & (l1[free] > 0)
    length_to_zero = np.divide(-old, step, out=np.full(len(old), np.inf), where=crossing)
    lengths = np.append(np.sort(length_to_zero[length_to_zero < 1])[:8], [0.125, 0.25, 0.5, 1])[
        :, None
    ]
    moves = np.where(lengths >= length_to_zero, -old, lengths * step)
    changes = moves @ smooth + np.sum(moves @ H * moves, axis=1) / 2
    changes += (np.abs(old + moves) - np.abs(old)) @ l1[free]
    if changes.min() < 0:
        w[free] += moves[changes.argmin()]
        slope += moves[changes.argmin()] @ rows


def minimize_l1_quadratic(
    hessian: Array, slope: Array, w: Array, l1: Array, ridge: float, min_decrease: float
) -> bool:
    """Minimises q(w) + Σ l1ⱼ|wⱼ| + ½ ridge Σwⱼ² in place, and returns whether it converged.

    The result is within about `min_decrease` of the minimum. `slope` is q's gradient at w, and is
    kept up to date. Coordinate descent soon finds which weights are zero, but is slow along
    correlated columns, so it alternates with Newton steps on the nonzero weights.
    """
    sweeps = max(30, 20_000 // len(w))  # about the cost of one Newton step
    for _ in range(_MAX_ROUNDS):
        check_deadline()
        if coordinate_descent(
            hessian, slope, w, l1, ridge, min_decrease / SLOW_CONVERGENCE_MARGIN, sweeps
        ):
            return True
        _newton_step_on_nonzeros(hessian, slope, w, l1, ridge)
    return False
