"""The logistic loss and its slope in one pass, with exp and log as series that vectorise."""

import math

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import jit_kernel

# exp(−36) is negligible beside 1, yet far above the subnormal numbers that slow BLAS down.
MAX_ABS_LOGIT = 36.0
_EXP_SQUARINGS = 6  # exp(x) is computed as exp(x / 2⁶), squared six times
# Taylor series, highest power first: exp(x) for |x| ≤ 36 / 2⁶, and atanh(s) / s in s² for s ≤ 1/3.
_EXP_COEFFICIENTS = np.array([1 / math.factorial(k) for k in range(14, -1, -1)])
_ATANH_COEFFICIENTS = 1 / np.arange(31, 0, -2)


@jit_kernel
def logistic_loss_and_slope(
    scores: Array, y: Array, weights: Array, slope: Array, p_wrong: Array
) -> float:
    """Returns the weighted sum of the rows' logistic losses.

    Each row's weighted slope is written to `slope`, and its probability of the wrong class to
    `p_wrong`.
    """
    total = 0.0
    for i in range(len(scores)):
        sign = 1.0 - 2.0 * y[i]
        wrong_logit = sign * scores[i]
        x, odds = -min(abs(wrong_logit), MAX_ABS_LOGIT) / 2**_EXP_SQUARINGS, 0.0
        for k in range(15):  # a loop of known length is unrolled
            odds = odds * x + _EXP_COEFFICIENTS[k]
        for _ in range(_EXP_SQUARINGS):
            odds *= odds  # exp(−|score|), after the last squaring
        s, series = odds / (2 + odds), 0.0  # log(1 + odds) = 2 atanh(s)
        for k in range(16):
            series = series * (s * s) + _ATANH_COEFFICIENTS[k]
        total += weights[i] * ((wrong_logit + abs(wrong_logit)) / 2 + 2 * s * series)
        p_wrong[i] = (1.0 if wrong_logit > 0 else odds) / (1 + odds)
        slope[i] = sign * weights[i] * p_wrong[i]
    return total
