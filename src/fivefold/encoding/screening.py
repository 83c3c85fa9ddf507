"""Sure independence screening (Fan and Lv): keeps the numbers most correlated with the target."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.encoding.encoder import BlocksWithCrossFittedColumns, Step
from fivefold.encoding.relevance import evenly_spaced_slice, z_scored_targets
from fivefold.tables.rows import Column, Rows
from fivefold.targets import Targets

_IGNORED_COLUMN = Column("", "ignored")
MAX_SCREENING_ROWS = 50_000
_CLIP_Z_SCORE = 3  # so that one outlier cannot make a column look predictive


def _standardise_in_place(values: Array, shares: Array) -> Array:
    """Z-score the columns in place. A constant column becomes zeros."""
    values -= shares @ values
    spread = np.sqrt(np.einsum("i,ij,ij->j", shares, values, values))
    values *= np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    return values


def squared_correlation_z_scores(values: Array, targets: Targets) -> Array:
    """Return rows × r² for each column against the target, or against its best-predicted class.

    A useless column scores about 1. This overwrites `values`.
    """
    shares = targets.weights / targets.weights.sum()
    missing = np.isnan(values)
    if missing.any():
        values[missing] = 0
        means = shares @ values / np.maximum(shares @ ~missing, np.finfo(float).tiny)
        np.copyto(values, means, where=missing)
    values -= values[0].copy()  # so that a constant column is exactly zero, despite rounding
    np.clip(_standardise_in_place(values, shares), -_CLIP_Z_SCORE, _CLIP_Z_SCORE, out=values)
    answers = _standardise_in_place(z_scored_targets(targets.y), shares)
    correlations = (answers.T * shares) @ _standardise_in_place(values, shares)
    return np.square(correlations).max(axis=0) / (shares @ shares)


@dataclass(frozen=True)
class ColumnScreen:
    """Fits its `steps` on only the numeric columns that predict the target better than chance. It
    keeps at least `fewest` and at most `most` of them.

    The threshold is 2 log p, which is about the largest z² among p useless columns.
    """

    fewest: int
    most: int
    steps: tuple[Step, ...]
    among: tuple[int, ...] = ()  # the numeric columns that may be dropped; empty means all

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> BlocksWithCrossFittedColumns:
        numbers = np.array(rows.column_positions("number"), np.intp)
        numbers = numbers[np.isin(numbers, self.among or numbers)]
        some = evenly_spaced_slice(len(rows), MAX_SCREENING_ROWS)
        scores = squared_correlation_z_scores(
            np.take(rows.values[some], numbers, axis=1), targets[some]
        )
        predictive = np.count_nonzero(scores > 2 * np.log(len(numbers) or 1))
        count = int(np.clip(predictive, self.fewest, self.most))
        columns = list(rows.columns)
        for j in numbers[np.argsort(-scores, kind="stable")[count:]].tolist():
            columns[j] = _IGNORED_COLUMN
        screened = replace(rows, columns=tuple(columns))
        for step in self.steps:
            yield from step.fit(screened, targets, inner)
