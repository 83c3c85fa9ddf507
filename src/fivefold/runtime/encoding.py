"""Turns a table's rows into the feature matrix that a learner takes.

An encoding is a list of blocks. Each block is a fitted encoder that gives some of the matrix's
columns.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Protocol

import numpy as np
import scipy

from fivefold.arrays import Array, Matrix, is_sparse
from fivefold.budget import check_deadline
from fivefold.kernels.threads import block_slices
from fivefold.storage import stored
from fivefold.tables.rows import Rows

_CELLS_PER_BATCH = 100_000  # intermediate arrays then stay in the processor's cache
_MIN_ROWS_PER_BATCH = 256  # with fewer, the overhead of each NumPy call would dominate


@dataclass(frozen=True)
class FeatureOrigin:
    """Says which input columns an encoded column is computed from, and how."""

    input_positions: tuple[int, ...]  # positions in the `Rows`
    is_increasing: bool = False  # whether the value never falls as its one input column grows
    is_ordinal_code: bool = False  # whether the value is the ordinal code of a category's level


def monotonic_directions(origins: Sequence[FeatureOrigin], monotonic: Mapping[int, int]) -> Array:
    """Returns the monotonic constraint on each encoded column: 1, −1, or 0 for no constraint.

    NaN means that the model must not use the encoded column. Either that column comes from a
    constrained input but does not increase with the input, or the input's direction is 0, which
    marks an extra feature derived from the user's constrained column.
    """

    def direction(origin: FeatureOrigin) -> float:
        bound = [monotonic[j] for j in origin.input_positions if j in monotonic]
        return 0 if not bound else bound[0] if origin.is_increasing and bound[0] else np.nan

    return np.array(list(map(direction, origins)), float)


class Block(Protocol):
    """A fitted encoder that turns some of the input columns into float32 feature columns."""

    def __call__(self, rows: Rows) -> Matrix: ...

    def feature_origins(self) -> list[FeatureOrigin]:
        """Returns the origin of each output column."""


@stored("Encoding", "blocks")
@dataclass(frozen=True, eq=False)
class Encoding:
    """Joins the outputs of several blocks into one feature matrix. If the blocks give no columns,
    the matrix is one column of zeros."""

    blocks: tuple[Block, ...] = ()

    def __call__(self, rows: Rows) -> Matrix:
        return stack_encoded_batches(
            [encode_in_batches(block, rows) for block in self.blocks], len(rows)
        )

    def feature_origins(self) -> list[FeatureOrigin]:
        return [origin for block in self.blocks for origin in block.feature_origins()] or [
            FeatureOrigin(())
        ]


def encode_in_batches(block: Block, rows: Rows) -> Iterator[Matrix]:
    """Yields a block's output for one batch of rows at a time, checking the deadline before each
    batch."""
    size = max(_MIN_ROWS_PER_BATCH, _CELLS_PER_BATCH // max(1, len(rows.columns)))
    for part in block_slices(len(rows), size):
        check_deadline()
        yield block(rows[part])


def stack_encoded_batches(parts: list[Iterator[Matrix]], count: int) -> Matrix:
    """Stacks every block's batches into one matrix. Dense batches are written directly into the
    result."""
    first_batches = [next(part) for part in parts]
    whole = [chain([head], rest) for head, rest in zip(first_batches, parts, strict=True)]
    if any(map(is_sparse, first_batches)):
        sparse = scipy.sparse
        stacks = [sparse.vstack(list(map(sparse.csr_array, part)), "csr") for part in whole]
        return sparse.hstack(stacks, "csr", np.float32)
    edges = np.cumsum([0, *(head.shape[1] for head in first_batches)])
    if edges[-1] == 0:
        return np.zeros((count, 1), np.float32)
    matrix = np.empty((count, edges[-1]), np.float32)
    for part, (left, right) in zip(whole, pairwise(edges), strict=True):
        top = 0
        for piece in part:
            matrix[top : top + len(piece), left:right] = piece
            top += len(piece)
    return matrix
