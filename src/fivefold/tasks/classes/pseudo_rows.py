"""Pseudo-observations for classification: the prior of a score's confidence interval."""

import numpy as np

from fivefold.arrays import Array
from fivefold.metrics.classification import true_class_probability
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions, PseudoRows

_MAX_TRUE_CLASS_PROBABILITY = 0.02  # in a badly predicted pseudo-row


def class_pseudo_rows(held: HeldOutPredictions, y: Array) -> tuple[PseudoRows, PseudoRows]:
    """One badly predicted and one perfectly predicted pseudo-row for each class in y, with a
    probability for every class. The bad rows are wrong, and as confident as the model ever is."""
    given = true_class_probability(held.targets.y, held.predictions, held.task.class_count)
    surest = max(1 - float(given.max()), 1 / 2 / (int(held.cluster_ids.max()) + 1))
    least = min(float(given.min()), surest, _MAX_TRUE_CLASS_PROBABILITY, held.threshold / 2)
    right = np.eye(held.task.class_count)[y]
    wrong = least * right + (1 - least) * np.roll(right, 1, axis=0)
    # Least is known about the rarest class, so it gets the largest share.
    rarity = 1 / (np.bincount(held.targets.y, minlength=2)[y] + 1)
    shares = np.maximum(rarity / rarity.sum(), 1 / len(y))
    targets = Targets(y, np.full(len(y), _pseudo_row_weight(held, given)))
    parts = np.arange(len(y))
    return PseudoRows(targets, wrong, parts, shares), PseudoRows(targets, right, parts, shares)


def _pseudo_row_weight(held: HeldOutPredictions, given: Array) -> float:
    """A typical row's weight times the design effect, which estimates how many rows of a cluster go
    wrong together."""
    weights = held.targets.weights
    totals = np.bincount(held.cluster_ids, weights)
    apart = weights * (given - np.average(given, weights=weights))
    together = np.bincount(held.cluster_ids, apart)
    effect = together @ together / (apart @ apart) if np.ptp(given) > 0 else np.inf
    return float(min(max(effect, 1) * weights @ weights, totals @ totals) / weights.sum())
