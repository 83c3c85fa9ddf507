"""The least-squares gradient in twice the working precision, by compensated dot products.

The method is that of Ogita, Rump and Oishi (2005).
"""

from fivefold.arrays import Array
from fivefold.kernels.jit import strict_math_kernel

_VELTKAMP_SPLIT_FACTOR = 2.0**27 + 1  # splits a float64 into two halves whose products are exact


@strict_math_kernel
def _compensated_multiply_add(
    total: float, compensation: float, a: float, b: float
) -> tuple[float, float]:
    """Returns total + a b, and `compensation` plus the rounding error of that product and sum."""
    a_high = _VELTKAMP_SPLIT_FACTOR * a - (_VELTKAMP_SPLIT_FACTOR * a - a)
    b_high = _VELTKAMP_SPLIT_FACTOR * b - (_VELTKAMP_SPLIT_FACTOR * b - b)
    a_low, b_low, product = a - a_high, b - b_high, a * b
    compensation += a_low * b_low - (
        ((product - a_high * b_high) - a_low * b_high) - a_high * b_low
    )
    new = total + product
    added = new - total
    return new, compensation + ((total - (new - added)) + (product - added))


@strict_math_kernel
def add_residual_dot_products(
    X: Array, y: Array, weights: Array, theta: Array, total: Array, compensation: Array
) -> None:
    """Adds Xᵀ (weights × (y − X θ)) to `total`, and the rounding errors to `compensation`."""
    for i in range(len(y)):
        residual, error = y[i], 0.0
        for j in range(len(theta)):
            residual, error = _compensated_multiply_add(residual, error, -X[i, j], theta[j])
        residual = weights[i] * (residual + error)
        for j in range(len(theta)):
            total[j], compensation[j] = _compensated_multiply_add(
                total[j], compensation[j], X[i, j], residual
            )
