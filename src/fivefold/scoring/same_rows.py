"""Aligns two models' predictions on the same rows and the same positive class."""

from dataclasses import replace

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.task import HeldOut


def mirrored(held: HeldOut) -> HeldOut:
    """Makes the other of two classes the positive one. A row on the threshold keeps its class."""
    targets, threshold = replace(held.targets, y=1 - held.targets.y), 1 - held.threshold
    predictions = 1 - held.predictions.astype(float)
    threshold = float(np.nextafter(threshold, -1))
    return replace(held, targets=targets, predictions=predictions, threshold=threshold)


def on_the_same_rows(a: HeldOut, at: Array, b: HeldOut, other: Array) -> list[HeldOut]:
    """Restricts two models' predictions to the rows that both kept, matched by position.

    Both results are resampled by whichever model's clusters are coarser.
    """
    _, ours, theirs = np.intersect1d(at, other, return_indices=True)
    if not len(ours) or not np.array_equal(a.targets.y[ours], b.targets.y[theirs]):
        raise InputError("The models read different targets from these rows. Give them as a frame.")
    targets = b.targets[theirs] if a.targets.weight is None else a.targets[ours]
    each = (np.unique(c, return_inverse=True)[1] for c in (a.clusters[ours], b.clusters[theirs]))
    clusters = min(each, key=np.max)
    return [
        replace(held, targets=targets, predictions=held.predictions[kept], clusters=clusters)
        for held, kept in ((a, ours), (b, theirs))
    ]
