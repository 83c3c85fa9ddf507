"""Converts `DonorImputer.predict_mean_over_donors` to ONNX.

The imputed copies are stacked below the original rows, so that the graph holds the blend only once.
"""

from collections.abc import Callable

import numpy as np

from fivefold.export.graph import Tensor, map_in_batches, take, where
from fivefold.runtime.imputation import DONORS_PER_ROW, MAX_Z_SCORE, DonorImputer

_ROWS_PER_BATCH = 1024


def predict_with_imputation(
    donors: DonorImputer,
    predict: Callable[[Tensor], Tensor],
    values: Tensor,
    width: int,
    outputs: int,
) -> Tensor:
    """Returns the predictions, averaged over donors for rows that need imputing. `values` is [rows,
    width], and `predict` returns [rows, outputs]."""
    low, high = np.full(width, -np.inf), np.full(width, np.inf)
    low[donors.dates], high[donors.dates] = donors.bounds
    values = where(values < low, np.nan, where(values > high, np.nan, values))
    missing = np.isnan(values.take_columns(donors.imputed_column_positions)).astype(np.float32)
    incomplete = missing.sum(keepdims=False).apply("NonZero", dtype=np.int64).apply("Reshape", [-1])
    rows = values.apply("Gather", incomplete)
    filled = map_in_batches(
        lambda some: _imputed_copies(donors, some, width), rows, width, _ROWS_PER_BATCH
    )
    answers = predict(values.apply("Concat", filled.apply("Reshape", [-1, width]), axis=0))
    count = values.apply("Shape", dtype=np.int64, end=1)
    draws = answers.apply("Slice", count, [np.iinfo(np.int64).max])
    means = (
        draws.apply("Reshape", [-1, DONORS_PER_ROW, outputs]).sum(keepdims=False) / DONORS_PER_ROW
    )
    return answers.apply("Slice", [0], count).apply("ScatterND", incomplete.expand_dims(1), means)


def _imputed_copies(donors: DonorImputer, values: Tensor, width: int) -> Tensor:
    """Returns each row's imputed copies side by side, [rows, DONORS_PER_ROW × width]."""
    original = values.take_columns(donors.positions)
    missing = np.isnan(original).astype(float) * donors.complete.astype(float)
    z = _z_scores(donors, original)
    weights = where(np.isnan(z), 0, missing @ donors.pairwise_column_relevance)
    products = (weights * where(np.isnan(z), 0, z)) @ donors.donor_z_scores.T
    distances = weights @ donors.squared_donor_z_scores - 2 * products + donors.tie_break_offsets
    _, nearest = distances.k_smallest_per_row(values.graph.add_constant([DONORS_PER_ROW], np.int64))
    given = where(
        missing.expand_dims(1) > 0, take(donors.donor_values, nearest), original.expand_dims(1)
    )
    repeated = values.expand_dims(1).apply("Expand", [1, DONORS_PER_ROW, 1])
    places = np.arange(width)
    places[donors.positions] = width + np.arange(len(donors.positions))
    return (
        repeated.apply("Concat", given, axis=2).apply("Gather", places, axis=2).flatten_each_row()
    )


def _z_scores(donors: DonorImputer, values: Tensor) -> Tensor:
    is_category = (donors.starts >= 0).astype(float)
    seen = (values >= 0).astype(float) * is_category > 0
    means = take(donors.levels, where(seen, values + donors.starts, 0).astype(np.int64))
    numbers = where(seen, means, values + np.where(is_category, np.nan, 0))
    return ((numbers - donors.centre) * donors.factor).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
