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
from fivefold.diagnosis.samples import rows_at_once
from fivefold.kernels.threads import blocks, parallel_map
from fivefold.runtime.heads import Head
from fivefold.tables.rows import Predict, Rows

_STEPS_AT_ONCE = 200_000


def explain(
    predict: Predict, rows: Rows, evidence: Evidence, head: Head | None = None
) -> pl.DataFrame:
    """Returns a column of Shapley values for each of the model's columns, then the base value.

    Each row adds up to the predicted number, or to the probability of the positive or predicted
    class.
    """
    head = head or Head()
    background, names = evidence.background, list(rows.sources())
    orders = np.random.default_rng(0).random((len(background), len(names))).argsort(axis=1)
    # Each order is also walked backwards, which makes the values exact for pairwise interactions.
    orders = np.vstack([orders, orders[:, ::-1]])
    shares = np.empty((len(rows), len(names) + 1))
    for some in blocks(len(rows), max(1, _STEPS_AT_ONCE // orders.size)):
        shares[some] = _walk(predict, rows[some].compact(), background, orders, head)
    base = "base"
    while base in names:
        base += "_"
    return pl.DataFrame(dict(zip([*names, base], shares.T, strict=True)))


def _walk(predict: Predict, rows: Rows, background: Rows, orders: Array, head: Head) -> Array:
    """Returns the Shapley values and the base value, [rows, columns + 1].

    `orders` is [walks, columns].
    """
    both, (walks, columns) = background.joined(rows), orders.shape
    place = {name: j for j, name in enumerate(rows.sources())}
    source = np.array([place[column.source] for column in rows.columns])
    known = head.explained(predict(both)).reshape(len(both), -1).astype(float)
    origin = np.arange(walks) % len(background)
    starts, ends = both.values[origin], both.values[len(background) :]
    output = head.stakes(known[len(background) :]).argmax(axis=1)
    at_start = known[origin][:, output].T  # [rows, walks]
    at_end = known[len(background) + np.arange(len(rows)), output]

    # A step that changes no cell changes no prediction, and is not taken.
    same = (ends[:, None] == starts) | (np.isnan(ends)[:, None] & np.isnan(starts))
    if columns < len(source):  # all features of one source column change together
        same = np.stack([same[..., own].all(axis=-1) for own in rows.sources().values()], axis=-1)
    row, walk, step = np.nonzero(~np.take_along_axis(same, orders[None], axis=2))
    first = np.diff(row * walks + walk, prepend=-1) != 0
    turns, after = orders.argsort(axis=1)[:, source], at_end[row]
    inner = np.flatnonzero(~np.roll(first, -1))  # a walk's last step reaches the row itself

    def take(some: slice) -> None:
        at = inner[some]
        values = np.where(turns[walk[at]] <= step[at, None], ends[row[at]], starts[walk[at]])
        predictions = head.explained(predict(replace(both, values=values))).reshape(len(at), -1)
        after[at] = predictions[np.arange(len(at)), output[row[at]]]

    parallel_map(take, blocks(len(inner), rows_at_once(len(source))))
    changes = after - np.where(first, at_start[row, walk], np.roll(after, 1))
    totals = np.bincount(row * columns + orders[walk, step], changes, len(rows) * columns)
    return np.column_stack([totals.reshape(len(rows), columns) / walks, at_start.mean(axis=1)])
