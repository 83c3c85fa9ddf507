"""A table's rows as a matrix that a learner can use: blocks of columns, side by side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Protocol

import numpy as np
import scipy

from fivefold.arrays import Array, Matrix, is_sparse
from fivefold.budget import check_deadline
from fivefold.kernels.threads import blocks
from fivefold.storage import stored
from fivefold.tables.rows import Rows

_CELLS_AT_ONCE = 100_000  # intermediate arrays then stay in the processor's cache
_FEWEST_AT_ONCE = 256  # rows; with fewer, the cost of each NumPy call would rule


@dataclass(frozen=True)
class Origin:
    """Where an encoded column comes from: positions in the `Rows`.

    It `rises` if it never falls as its one source grows. A `code` numbers a category's levels.
    """

    columns: tuple[int, ...]
    rises: bool = False
    code: bool = False


def directions(origins: Sequence[Origin], monotonic: Mapping[int, int]) -> Array:
    """The way that a model must move with each encoded column: 1, −1, or 0 if it is free.

    NaN says that the column must go unused. It comes from a constrained one without rising with it,
    or from one whose direction is 0: a further feature of the user's constrained column.
    """

    def direction(origin: Origin) -> float:
        bound = [monotonic[j] for j in origin.columns if j in monotonic]
        return 0 if not bound else bound[0] if origin.rises and bound[0] else np.nan

    return np.array(list(map(direction, origins)), float)


class Block(Protocol):
    """Turns some kinds of column into float32 columns."""

    def __call__(self, rows: Rows) -> Matrix: ...

    def origins(self) -> list[Origin]:
        """One for each column that it gives."""


@stored("Encoding", "blocks")
@dataclass(frozen=True, eq=False)
class Encoding:
    """With nothing to encode it gives one column of zeros."""

    blocks: tuple[Block, ...] = ()

    def __call__(self, rows: Rows) -> Matrix:
        return side_by_side([pieces(block, rows) for block in self.blocks], len(rows))

    def origins(self) -> list[Origin]:
        return [origin for block in self.blocks for origin in block.origins()] or [Origin(())]


def pieces(block: Block, rows: Rows) -> Iterator[Matrix]:
    """A long table is encoded piece by piece."""
    size = max(_FEWEST_AT_ONCE, _CELLS_AT_ONCE // max(1, len(rows.columns)))
    for part in blocks(len(rows), size):
        check_deadline()
        yield block(rows[part])


def side_by_side(parts: list[Iterator[Matrix]], count: int) -> Matrix:
    """Each block's pieces in one matrix. Dense ones are written straight into their place."""
    heads = [next(part) for part in parts]
    whole = [chain([head], rest) for head, rest in zip(heads, parts, strict=True)]
    if any(map(is_sparse, heads)):
        sparse = scipy.sparse
        stacks = [sparse.vstack(list(map(sparse.csr_array, part)), "csr") for part in whole]
        return sparse.hstack(stacks, "csr", np.float32)
    edges = np.cumsum([0, *(head.shape[1] for head in heads)])
    if edges[-1] == 0:
        return np.zeros((count, 1), np.float32)
    matrix = np.empty((count, edges[-1]), np.float32)
    for part, (left, right) in zip(whole, pairwise(edges), strict=True):
        top = 0
        for piece in part:
            matrix[top : top + len(piece), left:right] = piece
            top += len(piece)
    return matrix
