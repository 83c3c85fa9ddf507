"""The mean of a per-row quantity, with a closed-form 95% interval."""

import numpy as np
from scipy.special import ndtri, stdtrit

from fivefold.arrays import Array
from fivefold.summary import ScoreInterval
from fivefold.task import HeldOutPredictions


def mean_interval(values: Array, held_out: HeldOutPredictions) -> ScoreInterval:
    """Returns the mean with Wilson's interval for a proportion, or Student's t interval otherwise.

    Clustered rows and unequal weights reduce the effective sample size. Masked rows are left out.
    """
    counted = ~np.ma.getmaskarray(values)
    is_share, values = values.dtype == bool, np.ma.getdata(values)[counted].astype(float)
    weights = held_out.targets.weights[counted]
    clusters = np.unique(held_out.cluster_ids[counted], return_inverse=True)[1]
    if (count := clusters.max(initial=-1) + 1) == 0:
        return dict.fromkeys(("value", "low", "high"))
    weights = weights / weights.sum()
    mean = float(np.average(values, weights=weights))
    variance = np.square(np.bincount(clusters, weights * (values - mean))).sum()
    if not is_share:
        if count == 1:
            return {"value": mean, "low": None, "high": None}
        half_width = float(stdtrit(count - 1, 0.975) * np.sqrt(variance * count / (count - 1)))
        low, high = mean - half_width, mean + half_width
        if values.min() > 0 and values.max() < 1:  # the values are treated as probabilities
            low, high = max(low, 0.0), min(high, 1.0)
        return {"value": mean, "low": low, "high": high}
    inverse_effective_n = variance / (mean * (1 - mean)) if 0 < mean < 1 else 0.0
    shrinking = ndtri(0.975) ** 2 * max(inverse_effective_n, weights @ weights)  # z² / n
    centre = (mean + shrinking / 2) / (1 + shrinking)
    half_width = np.sqrt(shrinking * (mean * (1 - mean) + shrinking / 4)) / (1 + shrinking)
    low, high = float(max(centre - half_width, 0)), float(min(centre + half_width, 1))
    return {"value": mean, "low": min(low, mean), "high": max(high, mean)}


def fairness_audit_intervals(held_out: HeldOutPredictions) -> dict[str, ScoreInterval]:
    return {
        name: mean_interval(terms, held_out)
        for name, terms in held_out.task.audit_row_values(held_out).items()
    }
