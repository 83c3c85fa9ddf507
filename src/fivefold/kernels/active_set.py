"""The lasso path by an active-set method (Osborne, Presnell and Turlach, 2000).

While the nonzero weights keep their signs, the penalty is linear, so one Newton step is exact.
Columns join and leave the active set one at a time, and its Cholesky factor is updated by rows.
Unlike coordinate descent, the method is not slowed by correlated or dependent columns.
"""

import math

from fivefold.arrays import Array
from fivefold.kernels.jit import jit_kernel

RELATIVE_JITTER = 1e-11  # added to the diagonal, so that dependent columns can be factorised


@jit_kernel
def _compute_cholesky_rows(
    hessian: Array, ridge: float, active: Array, L: Array, start: int, end: int
) -> None:
    """Computes rows `start` to `end` of L, the lower Cholesky factor for the active columns."""
    for a in range(start, end):
        for b in range(a + 1):
            total = hessian[active[a], active[b]]
            for c in range(b):
                total -= L[a, c] * L[b, c]
            if b < a:
                L[a, b] = total / L[b, b]
            else:
                L[a, a] = math.sqrt(
                    max(total, 0) + ridge + RELATIVE_JITTER * hessian[active[a], active[a]]
                )


@jit_kernel
def _cholesky_solve(L: Array, v: Array, count: int) -> float:
    """Replaces v with (L Lᵀ)⁻¹ v, and returns the dot product of the old v and the new."""
    product = 0.0
    for a in range(count):
        total = v[a]
        for b in range(a):
            total -= L[a, b] * v[b]
        v[a] = total / L[a, a]
        product += v[a] * v[a]
    for a in range(count - 1, -1, -1):
        v[a] = known = v[a] / L[a, a]
        for b in range(a):
            v[b] -= L[a, b] * known
    return product


@jit_kernel
def lasso_path(
    hessian: Array,
    slope: Array,
    w: Array,
    l1: Array,
    ridge: Array,
    min_decrease: float,
    path: Array,
    L: Array,
    active: Array,
    signs: Array,
    step: Array,
) -> int:
    """Sets path[i] to the w that minimises q(w) + l1[i] Σ|w| + ½ ridge[i] Σw², for a quadratic q.

    Returns how many strengths were solved. `w` and `signs` must start at zero, and `slope` is kept
    equal to q's gradient at w. A strength is solved when no step would lower the objective by
    `min_decrease`. `L`, `active` and `step` are scratch space.
    """
    size = len(w)
    count = factorised = size - size  # a literal 0 would make Numba compile a callee twice
    for i in range(len(l1)):
        if i > 0 and ridge[i] != ridge[i - 1]:
            factorised = 0
        for iteration in range(4 * size + 21):
            if iteration == 4 * size + 20:  # rounding errors have made the active set cycle
                return i
            _compute_cholesky_rows(hessian, ridge[i], active, L, factorised, count)
            factorised = count
            for a in range(count):
                j = active[a]
                step[a] = -(slope[j] + ridge[i] * w[j] + l1[i] * signs[j])
            gain = _cholesky_solve(L, step, count)
            if gain > min_decrease:  # step until the first weight reaches zero
                length, leaving = 1.0, -1
                for a in range(count):
                    j = active[a]
                    if signs[j] * (w[j] + length * step[a]) < 0:
                        length, leaving = -w[j] / step[a], a
                for a in range(count):
                    j = active[a]
                    move = -w[j] if a == leaving else length * step[a]
                    w[j] += move
                    for k in range(size):
                        slope[k] += move * hessian[j, k]
                if leaving >= 0:
                    signs[active[leaving]], count, factorised = 0, count - 1, leaving
                    for a in range(leaving, count):
                        active[a] = active[a + 1]
                    continue
            best, joining = min_decrease, -1
            for j in range(size):
                excess, curvature = abs(slope[j]) - l1[i], hessian[j, j] + ridge[i]
                if signs[j] == 0 and excess > 0 and excess * excess > best * curvature > 0:
                    best, joining = excess * excess / curvature, j
            if joining >= 0:
                active[count], signs[joining] = joining, -1.0 if slope[joining] > 0 else 1.0
                count += 1
            elif gain <= min_decrease:
                break
        for j in range(size):
            path[i, j] = w[j]
    return len(l1)
