"""Warnings about classes that are too rare to learn, to test, or to be predicted."""

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.runtime.heads import DEFAULT_THRESHOLD
from fivefold.tables.column_names import quoted_list
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions

_MIN_ROWS_PER_CLASS = 5  # with fewer rows, at least one of five folds has none
_MAX_UNTESTED_ROW_SHARE = 0.02  # leaving out fewer rows moves a score by less than its noise
# Pairs of (largest class share, smallest recall). A warning is given if the model misses most of a
# rare class, or nearly all of a class that is merely the smaller one.
_MAX_SHARE_AND_MIN_RECALL_PAIRS = (0.05, 0.5), (0.25, 0.05)


def rare_class_notices(y: Array, labels: Array, target: str) -> list[Notice]:
    if not (rare := labels[np.bincount(y, minlength=len(labels)) < _MIN_ROWS_PER_CLASS].tolist()):
        return []
    message = (
        f"Classes with fewer than {_MIN_ROWS_PER_CLASS} training rows can hardly be learned or "
        f"scored: {quoted_list(rare)}. Get more rows of them, or merge them with others."
    )
    return [Notice("rare_class", message, (target,))]


def untested_class_notices(training: Targets, test: Targets, target: str) -> list[Notice]:
    """A warning if many rows are in classes that the test lacks. Every class must be trained on, so
    a class with only a row or two, or only one group, never reaches the test."""
    every = training.concatenate(test)
    share = np.average(~np.isin(every.y, test.y), weights=every.weight)
    if share < _MAX_UNTESTED_ROW_SHARE:
        return []
    message = (
        f"The test scores are too high: {share:.0%} of the rows are in classes too rare to reach "
        f"the test. The model will get most such rows wrong, so its accuracy can be as low as "
        f"{1 - share:.0%} of the test's. Merge the rare classes, or get more rows of them."
    )
    return [Notice("untested_classes", message, (target,))]


def low_recall_notices(held: HeldOutPredictions, labels: Array, target: str) -> list[Notice]:
    """A warning if, at the default threshold, `predict` seldom gives the rarer of two classes."""
    task, y, weights = held.task, held.targets.y, held.targets.weights
    totals = np.bincount(y, weights, 2)
    if not totals[rare := int(totals.argmin())]:
        return []
    share = totals[rare] / totals.sum()
    recall = (
        weights
        @ ((y == rare) & (task.point_predictions(held.predictions, DEFAULT_THRESHOLD) == rare))
        / totals[rare]
    )
    if not any(share <= most and recall < least for most, least in _MAX_SHARE_AND_MIN_RECALL_PAIRS):
        return []
    message = (
        f"Only {100 * share:.2g}% of the rows are {labels[rare]}, and predict "
        f"finds {recall:.0%} of them, as few have a probability above 0.5. To flag more, give a "
        f"{'lower' if rare else 'higher'} threshold, or the costs of each kind of mistake."
    )
    return [Notice("few_flagged", message, (target,))]
