"""Coordinate descent on a quadratic with an L1 penalty."""

from fivefold.arrays import Array
from fivefold.kernels.jit import jit_kernel


@jit_kernel
def coordinate_descent(
    hessian: Array,
    slope: Array,
    w: Array,
    l1: Array,
    ridge: float,
    min_decrease: float,
    sweeps: int,
) -> bool:
    """Minimises q(w) + Σ l1ⱼ|wⱼ| + ½ ridge Σwⱼ² in place, and returns whether it converged.

    `slope` is kept equal to the quadratic q's gradient at w. The descent has converged once no move
    in a sweep has curvature × move² above `min_decrease`.
    """
    size = len(w)
    for _ in range(sweeps):
        largest = 0.0
        for j in range(size):
            curvature = hessian[j, j] + ridge
            pull = hessian[j, j] * w[j] - slope[j]
            new = 0.0
            if curvature > 0 and abs(pull) > l1[j]:
                new = (pull - l1[j] if pull > 0 else pull + l1[j]) / curvature
            move = new - w[j]
            if move != 0:
                w[j] = new
                for k in range(size):
                    slope[k] += move * hessian[j, k]
                largest = max(largest, curvature * move * move)
        if largest <= min_decrease:
            return True
    return False
