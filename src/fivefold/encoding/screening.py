"""Sure independence screening (Fan and Lv): keeps the numbers most correlated with the target."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.encoding.encoder import Fitted, Step
from fivefold.encoding.relevance import spaced, targets_of
from fivefold.tables.rows import Column, Rows
from fivefold.targets import Targets

_HIDDEN = Column("", "ignored")
MOST_ROWS = 50_000
_CLIP = 3  # so that one outlier cannot make a column look predictive


def _standardised(values: Array, shares: Array) -> Array:
    """Z-score the columns in place. A constant column becomes zeros."""
    values -= shares @ values
    spread = np.sqrt(np.einsum("i,ij,ij->j", shares, values, values))
    values *= np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    return values


def squared_z(values: Array, targets: Targets) -> Array:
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
    np.clip(_standardised(values, shares), -_CLIP, _CLIP, out=values)
    answers = _standardised(targets_of(targets.y), shares)
    correlations = (answers.T * shares) @ _standardised(values, shares)
    return np.square(correlations).max(axis=0) / (shares @ shares)


@dataclass(frozen=True)
class Screen:
    """Fits its `steps` on only the numeric columns that predict the target better than chance. It
    keeps at least `fewest` and at most `most` of them.

    The threshold is 2 log p, which is about the largest z² among p useless columns.
    """

    fewest: int
    most: int
    steps: tuple[Step, ...]
    among: tuple[int, ...] = ()  # the numeric columns that may be dropped; empty means all

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> Fitted:
        numbers = np.array(rows.positions("number"), np.intp)
        numbers = numbers[np.isin(numbers, self.among or numbers)]
        some = spaced(len(rows), MOST_ROWS)
        scores = squared_z(np.take(rows.values[some], numbers, axis=1), targets[some])
        telling = np.count_nonzero(scores > 2 * np.log(len(numbers) or 1))
        count = int(np.clip(telling, self.fewest, self.most))
        columns = list(rows.columns)
        for j in numbers[np.argsort(-scores, kind="stable")[count:]].tolist():
            columns[j] = _HIDDEN
        screened = replace(rows, columns=tuple(columns))
        for step in self.steps:
            yield from step.fit(screened, targets, inner)
