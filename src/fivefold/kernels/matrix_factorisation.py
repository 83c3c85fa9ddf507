"""Matrix factorisation by mean-field variational Bayes (Lim and Teh, 2007; Kim and Choi, 2014).

The model is y ≈ Σₖ u[k, left] v[k, right]. Every entry of u and v has a normal posterior. The
variances of the noise and of each row of u and v are learned, so there is no penalty to tune.
"""

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import strict_math_kernel


@strict_math_kernel
def update_factor_posterior(
    levels: Array,
    partner_levels: Array,
    posterior: Array,
    partner: Array,
    residual: Array,
    weights: Array,
    noise: float,
) -> float:
    """Updates one factor's `posterior` (means, then variances), with its `partner` held fixed.

    `levels` and `partner_levels` hold each row's level in the two columns. `residual` is kept up to
    date. Returns what this factor's uncertainty adds to the expected sum of squared errors.
    """
    means, variances = posterior[0], posterior[1]
    pull, precision = np.zeros(len(means)), np.zeros(len(means))
    for i in range(len(levels)):
        a, b = np.uint32(levels[i]), np.uint32(partner_levels[i])
        v = partner[0, b]
        pull[a] += weights[i] * v * (residual[i] + means[a] * v)
        precision[a] += weights[i] * (v * v + partner[1, b])
    prior = total = 0.0
    for level in range(len(means)):
        prior += (means[level] ** 2 + variances[level]) / len(means)
    for level in range(len(means)):
        variances[level] = noise / (precision[level] + noise / prior)
        new = pull[level] * variances[level] / noise
        pull[level], means[level] = new - means[level], new
        total += variances[level] * precision[level]
    for i in range(len(levels)):
        residual[i] -= pull[np.uint32(levels[i])] * partner[0, np.uint32(partner_levels[i])]
    return total
