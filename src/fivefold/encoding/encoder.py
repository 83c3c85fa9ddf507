"""A table's rows as a matrix that a learner can use: blocks of columns, side by side."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone

from fivefold.arrays import Array, Matrix
from fivefold.kernels.threads import blocks, check_deadline
from fivefold.tables.rows import Rows

_CELLS_AT_ONCE = 100_000  # intermediate arrays then stay in the processor's cache


class Block(BaseEstimator):
    """Turns some kinds of column into float32 columns."""

    def learn(self, rows: Rows, y: Array, weights: Array | None, inner: Any) -> Matrix | None:
        """Fit. A block whose training rows must not see their own target returns their columns."""
        raise NotImplementedError

    def transform(self, rows: Rows) -> Matrix:
        raise NotImplementedError


def _encode(block: Block, rows: Rows) -> Matrix:
    """A long table is encoded piece by piece."""
    pieces = []
    for part in blocks(len(rows), max(256, _CELLS_AT_ONCE // max(1, len(rows.columns)))):
        check_deadline()
        pieces.append(block.transform(rows[part]))
    if len(pieces) == 1:
        return pieces[0]
    return sparse.vstack(pieces, "csr") if sparse.issparse(pieces[0]) else np.vstack(pieces)


def _side_by_side(parts: list[Matrix]) -> Matrix:
    count = parts[0].shape[0]
    parts = [part for part in parts if part.shape[1]] or [np.zeros((count, 1), np.float32)]
    if len(parts) == 1:
        return parts[0] if sparse.issparse(parts[0]) else np.ascontiguousarray(parts[0])
    if any(map(sparse.issparse, parts)):
        return sparse.hstack([sparse.csr_array(part) for part in parts], "csr", np.float32)
    return np.concatenate(
        parts, axis=1, out=np.empty((count, sum(p.shape[1] for p in parts)), np.float32)
    )


class Encoder(BaseEstimator):
    """The features of every candidate in a search. With nothing to encode it gives one zero."""

    def __init__(self, blocks: Sequence[Block] = ()) -> None:
        self.blocks = blocks

    def fit(
        self, rows: Rows, y: Array, sample_weight: Array | None = None, inner: Any = None
    ) -> Self:
        self.fit_transform(rows, y, sample_weight, inner)
        return self

    def fit_transform(
        self, rows: Rows, y: Array, sample_weight: Array | None = None, inner: Any = None
    ) -> Matrix:
        self.blocks_, parts = [clone(block) for block in self.blocks], []
        for block in self.blocks_:
            check_deadline()
            part = block.learn(rows, y, sample_weight, inner or ())
            parts.append(_encode(block, rows) if part is None else part)
        return _side_by_side(parts)

    def transform(self, rows: Rows) -> Matrix:
        return _side_by_side([_encode(block, rows) for block in self.blocks_])
