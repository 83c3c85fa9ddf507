"""Whether predictions put the rows in order. Unlike a loss, no few large or heavy rows rule it."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from fivefold.arrays import Array
from fivefold.scoring.held_out import HeldOut

_MOST_CELLS = 200_000  # with more, the loss itself shows any lead that matters


def rank_agreement(held: HeldOut) -> float:
    """Van der Waerden's statistic: standard normal if the predictions are unrelated to the truth.

    Each class is set against its own probability. A cluster counts as one row, at its mean.
    """
    held = held[:: -(-held.predictions.size // _MOST_CELLS)]
    y, classes = held.targets.y, held.task.classes
    truth = _normal_scores(y) if not classes else y if classes == 2 else np.eye(classes)[y]
    sizes = np.bincount(held.clusters)

    def by_cluster(values: Array) -> Array:
        columns = values.reshape(len(y), -1).T
        means = np.array([np.bincount(held.clusters, column) / sizes for column in columns])
        return means - means.mean(axis=1, keepdims=True)

    rates = held.predictions if classes else held.predictions / held.targets.exposure
    if not classes and held.targets.offset is not None:  # the exposure alone would order both
        truth = y - held.targets.exposure * y.mean() / np.mean(held.targets.exposure)
    a, b = by_cluster(truth), by_cluster(_normal_scores(rates))
    variance = ((a @ a.T) * (b @ b.T)).sum() / max(len(sizes) - 1, 1)  # over all permutations
    return float((a * b).sum() / np.sqrt(variance)) if variance > 0 else 0.0


def _normal_scores(values: Array) -> Array:
    return ndtri(rankdata(values, axis=0) / (len(values) + 1))
