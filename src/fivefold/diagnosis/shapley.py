"""Each column's contribution to each prediction: sampled Shapley values (Štrumbelj and Kononenko).

A *walk* turns a background row into the row to explain, one column at a time in a random order, and
credits each column with the resulting change in the prediction. A walk's changes add up to the
whole difference, so their means do too. Every row is given the same walks, whatever batch it is in.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.diagnosis.evidence import Evidence
from fivefold.diagnosis.samples import rows_per_batch
from fivefold.kernels.threads import block_slices, parallel_map
from fivefold.runtime.heads import Head
from fivefold.tables.rows import PredictFunction, Rows

_MAX_PERMUTATION_STEPS_PER_BATCH = 200_000


def explain(
    predict: PredictFunction, rows: Rows, evidence: Evidence, head: Head | None = None
) -> pl.DataFrame:
    """Returns a column of Shapley values for each of the model's columns, then the base value.

    Each row adds up to the predicted number, or to the probability of the positive or predicted
    class.
    """
    head = head or Head()
    background, names = evidence.background, list(rows.positions_by_source())
    orders = np.random.default_rng(0).random((len(background), len(names))).argsort(axis=1)
    # Each order is also walked backwards, which makes the values exact for pairwise interactions.
    orders = np.vstack([orders, orders[:, ::-1]])
    shares = np.empty((len(rows), len(names) + 1))
    for batch in block_slices(len(rows), max(1, _MAX_PERMUTATION_STEPS_PER_BATCH // orders.size)):
        shares[batch] = _shapley_values(
            predict, rows[batch].without_unused_texts(), background, orders, head
        )
    base = "base"
    while base in names:
        base += "_"
    return pl.DataFrame(dict(zip([*names, base], shares.T, strict=True)))


def _shapley_values(
    predict: PredictFunction, rows: Rows, background: Rows, orders: Array, head: Head
) -> Array:
    """Returns the Shapley values and the base value, [rows, columns + 1].

    `orders` is [walks, columns].
    """
    both, (walks, columns) = background.concatenate(rows), orders.shape
    place = {name: j for j, name in enumerate(rows.positions_by_source())}
    source = np.array([place[column.source] for column in rows.columns])
    endpoints = head.values_to_explain(predict(both)).reshape(len(both), -1).astype(float)
    origin = np.arange(walks) % len(background)
    starts, ends = both.values[origin], both.values[len(background) :]
    output = head.class_selection_scores(endpoints[len(background) :]).argmax(axis=1)
    at_start = endpoints[origin][:, output].T  # [rows, walks]
    at_end = endpoints[len(background) + np.arange(len(rows)), output]

    # A step that changes no cell changes no prediction, and is not taken.
    same = (ends[:, None] == starts) | (np.isnan(ends)[:, None] & np.isnan(starts))
    if columns < len(source):  # all features of one source column change together
        same = np.stack(
            [same[..., features].all(axis=-1) for features in rows.positions_by_source().values()],
            axis=-1,
        )
    row, walk, step = np.nonzero(~np.take_along_axis(same, orders[None], axis=2))
    first = np.diff(row * walks + walk, prepend=-1) != 0
    turns, after = orders.argsort(axis=1)[:, source], at_end[row]
    inner = np.flatnonzero(~np.roll(first, -1))  # a walk's last step reaches the row itself

    def take(batch: slice) -> None:
        at = inner[batch]
        values = np.where(turns[walk[at]] <= step[at, None], ends[row[at]], starts[walk[at]])
        predictions = head.values_to_explain(predict(replace(both, values=values))).reshape(
            len(at), -1
        )
        after[at] = predictions[np.arange(len(at)), output[row[at]]]

    parallel_map(take, block_slices(len(inner), rows_per_batch(len(source))))
    changes = after - np.where(first, at_start[row, walk], np.roll(after, 1))
    totals = np.bincount(row * columns + orders[walk, step], changes, len(rows) * columns)
    return np.column_stack([totals.reshape(len(rows), columns) / walks, at_start.mean(axis=1)])
