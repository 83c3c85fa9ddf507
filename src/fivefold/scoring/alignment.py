"""Aligns two models' predictions on the same rows and the same positive class."""

from dataclasses import replace

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.task import HeldOutPredictions


def swap_positive_class(held_out: HeldOutPredictions) -> HeldOutPredictions:
    """Makes the other of two classes the positive one. A row on the threshold keeps its class."""
    targets, threshold = replace(held_out.targets, y=1 - held_out.targets.y), 1 - held_out.threshold
    predictions = 1 - held_out.predictions.astype(float)
    threshold = float(np.nextafter(threshold, -1))
    return replace(held_out, targets=targets, predictions=predictions, threshold=threshold)


def align_on_common_rows(
    a: HeldOutPredictions, a_positions: Array, b: HeldOutPredictions, b_positions: Array
) -> list[HeldOutPredictions]:
    """Restricts two models' predictions to the rows that both kept, matched by position.

    Both results are resampled by whichever model's clusters are coarser.
    """
    _, in_a, in_b = np.intersect1d(a_positions, b_positions, return_indices=True)
    if not len(in_a) or not np.array_equal(a.targets.y[in_a], b.targets.y[in_b]):
        raise InputError("The models read different targets from these rows. Give them as a frame.")
    targets = b.targets[in_b] if a.targets.weight is None else a.targets[in_a]
    each = (
        np.unique(c, return_inverse=True)[1] for c in (a.cluster_ids[in_a], b.cluster_ids[in_b])
    )
    clusters = min(each, key=np.max)
    return [
        replace(
            held_out, targets=targets, predictions=held_out.predictions[kept], cluster_ids=clusters
        )
        for held_out, kept in ((a, in_a), (b, in_b))
    ]
