"""A quadratic with an L1 penalty, given its Hessian as a matrix."""

import numpy as np
from scipy.linalg import cho_solve

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.kernels.coordinate import coordinate_descent

_ROUNDS = 200
_JITTER = 1e-11  # of the diagonal: lets dependent columns be factorised
STILL_TO_GAIN = 1e6  # how many times its last move slow coordinate descent may yet gain


def _jump(hessian: Array, slope: Array, w: Array, l1: Array, ridge: float) -> None:
    """Newton's step on the nonzero weights, whose penalty is linear while their signs hold."""
    free = np.flatnonzero(w)
    rows, old = hessian[free], w[free]
    H = rows[:, free]
    np.einsum("ii->i", H)[:] += ridge + _JITTER * np.diag(H)
    smooth = slope[free] + ridge * old
    try:
        upper = np.linalg.cholesky(H).T
    except np.linalg.LinAlgError:  # indefinite by rounding: coordinate descent carries on alone
        return
    step = -cho_solve((upper, False), smooth + l1[free] * np.sign(old), check_finite=False)
    # Stopping where the first weight reaches zero is sure to gain. Going on, with such weights
    # held at zero, often gains more.
    crossing = (old * step < 0) & (l1[free] > 0)
    reach = np.divide(-old, step, out=np.full(len(old), np.inf), where=crossing)
    lengths = np.append(np.sort(reach[reach < 1])[:8], [0.125, 0.25, 0.5, 1])[:, None]
    moves = np.where(lengths >= reach, -old, lengths * step)
    changes = moves @ smooth + np.sum(moves @ H * moves, axis=1) / 2
    changes += (np.abs(old + moves) - np.abs(old)) @ l1[free]
    if changes.min() < 0:
        w[free] += moves[changes.argmin()]
        slope += moves[changes.argmin()] @ rows


def minimize_quadratic(
    hessian: Array, slope: Array, w: Array, l1: Array, ridge: float, enough: float
) -> bool:
    """Minimise q(w) + Σ l1ⱼ|wⱼ| + ½ ridge Σwⱼ² in place, to within about `enough`; say if done.

    `slope` is q's gradient at w, and is kept so. Coordinate descent soon finds which weights are
    zero, but crawls along correlated columns; Newton's step on the others finishes the job.
    """
    sweeps = max(30, 20_000 // len(w))  # about the cost of one such step
    for _ in range(_ROUNDS):
        check_deadline()
        if coordinate_descent(hessian, slope, w, l1, ridge, enough / STILL_TO_GAIN, sweeps):
            return True
        _jump(hessian, slope, w, l1, ridge)
    return False
