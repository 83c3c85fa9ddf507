"""Converts `DonorImputer.predict_averaged` to ONNX.

The imputed copies are stacked below the original rows, so that the graph holds the blend only once.
"""

from collections.abc import Callable

import numpy as np

from fivefold.export.graph import Tensor, in_blocks, take, where
from fivefold.runtime.imputing import CLIP, DRAWS, Donors

_ROWS_AT_ONCE = 1024


def averaged(
    donors: Donors, predict: Callable[[Tensor], Tensor], values: Tensor, width: int, outputs: int
) -> Tensor:
    """Returns the predictions, averaged over donors for rows that need imputing. `values` is [rows,
    width], and `predict` returns [rows, outputs]."""
    low, high = np.full(width, -np.inf), np.full(width, np.inf)
    low[donors.dates], high[donors.dates] = donors.bounds
    values = where(values < low, np.nan, where(values > high, np.nan, values))
    blanks = np.isnan(values.columns(donors.filled_columns)).astype(np.float32)
    lacking = blanks.sum(keepdims=False).apply("NonZero", dtype=np.int64).apply("Reshape", [-1])
    rows = values.apply("Gather", lacking)
    filled = in_blocks(lambda some: _filled(donors, some, width), rows, width, _ROWS_AT_ONCE)
    answers = predict(values.apply("Concat", filled.apply("Reshape", [-1, width]), axis=0))
    count = values.apply("Shape", dtype=np.int64, end=1)
    draws = answers.apply("Slice", count, [np.iinfo(np.int64).max])
    means = draws.apply("Reshape", [-1, DRAWS, outputs]).sum(keepdims=False) / DRAWS
    return answers.apply("Slice", [0], count).apply("ScatterND", lacking.with_axis(1), means)


def _filled(donors: Donors, values: Tensor, width: int) -> Tensor:
    """Returns each row's imputed copies side by side, [rows, DONORS_PER_ROW × width]."""
    own = values.columns(donors.positions)
    blank, z = np.isnan(own).astype(float) * donors.complete.astype(float), _z_scores(donors, own)
    weights = where(np.isnan(z), 0, blank @ donors.relevance)
    products = (weights * where(np.isnan(z), 0, z)) @ donors.z.T
    distances = weights @ donors.squares - 2 * products + donors.ties
    _, nearest = distances.smallest(values.graph.constant([DRAWS], np.int64))
    given = where(blank.with_axis(1) > 0, take(donors.values, nearest), own.with_axis(1))
    repeated = values.with_axis(1).apply("Expand", [1, DRAWS, 1])
    places = np.arange(width)
    places[donors.positions] = width + np.arange(len(donors.positions))
    return repeated.apply("Concat", given, axis=2).apply("Gather", places, axis=2).flat()


def _z_scores(donors: Donors, values: Tensor) -> Tensor:
    levelled = (donors.starts >= 0).astype(float)
    seen = (values >= 0).astype(float) * levelled > 0
    means = take(donors.levels, where(seen, values + donors.starts, 0).astype(np.int64))
    numbers = where(seen, means, values + np.where(levelled, np.nan, 0))
    return ((numbers - donors.centre) * donors.factor).clip(-CLIP, CLIP)
