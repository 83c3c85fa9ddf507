"""Tests whether predictions rank the rows rightly. A few extreme rows cannot dominate this test."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from fivefold.arrays import Array
from fivefold.task import HeldOutPredictions

_MAX_PREDICTIONS_RANKED = 200_000  # with more, the loss shows any gain that matters


def rank_agreement_statistic(held_out: HeldOutPredictions) -> float:
    """Returns van der Waerden's statistic, which is standard normal for uninformative predictions.

    Each cluster counts as one row, at its mean.
    """
    held_out = held_out[:: -(-held_out.predictions.size // _MAX_PREDICTIONS_RANKED)]
    truth, predictions = held_out.task.rank_test_y_and_predictions(held_out)
    sizes = np.bincount(held_out.cluster_ids)

    def by_cluster(values: Array) -> Array:
        columns = values.reshape(len(truth), -1).T
        means = np.array([np.bincount(held_out.cluster_ids, column) / sizes for column in columns])
        return means - means.mean(axis=1, keepdims=True)

    a, b = by_cluster(truth), by_cluster(predictions)
    variance = ((a @ a.T) * (b @ b.T)).sum() / max(len(sizes) - 1, 1)  # over all permutations
    return float((a * b).sum() / np.sqrt(variance)) if variance > 0 else 0.0


def normal_scores(values: Array) -> Array:
    return ndtri(rankdata(values, axis=0) / (len(values) + 1))
