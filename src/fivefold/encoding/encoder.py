"""A table's rows as a matrix that a learner can use: blocks of columns, side by side."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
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


def _pieces(block: Block, rows: Rows) -> Iterator[Matrix]:
    """A long table is encoded piece by piece."""
    for part in blocks(len(rows), max(256, _CELLS_AT_ONCE // max(1, len(rows.columns)))):
        check_deadline()
        yield block.transform(rows[part])


def _side_by_side(parts: list[Iterator[Matrix]], count: int) -> Matrix:
    """Each block's pieces in one matrix. Dense ones are written straight into their place."""
    heads = [next(pieces) for pieces in parts]
    whole = [chain([head], rest) for head, rest in zip(heads, parts, strict=True)]
    if any(map(sparse.issparse, heads)):
        stacks = [sparse.vstack(list(map(sparse.csr_array, pieces)), "csr") for pieces in whole]
        return sparse.hstack(stacks, "csr", np.float32)
    edges = np.cumsum([0, *(head.shape[1] for head in heads)])
    if edges[-1] == 0:
        return np.zeros((count, 1), np.float32)
    matrix = np.empty((count, edges[-1]), np.float32)
    for pieces, (left, right) in zip(whole, pairwise(edges), strict=True):
        top = 0
        for piece in pieces:
            matrix[top : top + len(piece), left:right] = piece
            top += len(piece)
    return matrix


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
            parts.append(_pieces(block, rows) if part is None else iter([part]))
        return _side_by_side(parts, len(rows))

    def transform(self, rows: Rows) -> Matrix:
        return _side_by_side([_pieces(block, rows) for block in self.blocks_], len(rows))
