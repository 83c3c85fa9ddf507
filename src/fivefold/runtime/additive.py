"""An additive model: each row falls in one cell of each term's table, and the cells add up."""

from dataclasses import dataclass
from math import prod

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.threads import blocks
from fivefold.runtime.categories import Slots
from fivefold.runtime.encoding import Origin
from fivefold.runtime.numbers import calendar
from fivefold.runtime.predictors import outputs_from
from fivefold.tables.rows import Rows

_CELLS_AT_ONCE = 2**16  # they stay in the cache


@dataclass(frozen=True, eq=False)
class NumberAxis:
    """Bin 0 is for a missing value. Bin i holds the values above `edges[i − 2]`, up to the next."""

    position: int
    part: int | None  # of a date's calendar, in place of the value itself
    edges: Array

    @property
    def size(self) -> int:
        return len(self.edges) + 2

    def values(self, rows: Rows) -> Array:
        own = rows.values[:, [self.position]]
        return own[:, 0] if self.part is None else calendar(own)[:, self.part]

    def __call__(self, rows: Rows) -> Array:
        values = self.values(rows)
        return np.where(np.isnan(values), 0, 1 + np.searchsorted(self.edges, values))


@dataclass(frozen=True, eq=False)
class LevelAxis:
    """Bin 0 is for the levels that are rare or unseen."""

    slots: Slots  # of one category
    bins: Array  # of each slot

    @property
    def position(self) -> int:
        return int(self.slots.positions[0])

    @property
    def size(self) -> int:
        return int(self.bins.max()) + 1

    def __call__(self, rows: Rows) -> Array:
        return self.bins[self.slots(rows)[:, 0]]


@dataclass(frozen=True, eq=False)
class Term:
    """A block of one column: the number of a row's cell, in a table of one axis or two."""

    axes: tuple[NumberAxis | LevelAxis, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def is_curve(self) -> bool:
        return len(self.axes) == 1 and isinstance(self.axes[0], NumberAxis)

    def __call__(self, rows: Rows) -> Array:
        cells = np.ravel_multi_index(tuple(axis(rows) for axis in self.axes), self.shape)
        return np.asarray(cells, np.float32)[:, None]

    def origins(self) -> list[Origin]:
        rises = self.is_curve and vars(self.axes[0])["part"] is None
        return [Origin(tuple(axis.position for axis in self.axes), rises)]


@dataclass(frozen=True, eq=False)
class AdditiveTables:
    """The terms' tables lie end to end in `values`, [cells, outputs], each from its `starts`."""

    intercept: Array
    starts: Array
    values: Array
    log_link: bool

    def __call__(self, Z: Array) -> Array:
        scores = np.tile(self.intercept, (len(Z), 1))
        for part in blocks(len(Z), 1 + _CELLS_AT_ONCE // (Z.shape[1] * len(self.intercept))):
            cells = Z[part, : len(self.starts)].astype(np.intp) + self.starts
            scores[part] += self.values.take(cells, axis=0).sum(axis=1, dtype=float)
        return outputs_from(scores, self.log_link)
