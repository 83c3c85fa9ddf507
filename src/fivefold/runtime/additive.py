"""A fitted additive model, whose prediction is a sum of table look-ups.

Each term has a table over the bins of one or two columns. A row falls in one cell of each table.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Self

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.threads import block_slices
from fivefold.runtime.block_merging import (
    Mergeable,
    MergedEncoderAndPositions,
    concatenate_field,
    consecutive_ranges,
)
from fivefold.runtime.categories import LevelSlots, OrdinalCodes
from fivefold.runtime.encoding import FeatureOrigin
from fivefold.runtime.numbers import CALENDAR_PERIODS, NumericFeatures, calendar_parts
from fivefold.runtime.predictors import squeeze_and_invert_log_link
from fivefold.storage import stored
from fivefold.tables.rows import Rows

_CELLS_PER_BATCH = 2**16  # so that a batch stays in the processor's cache


@stored("NumberAxis", "position part edges")
@dataclass(frozen=True, eq=False)
class NumberBinner:
    """Assigns the values of one number or date column to bins.

    Bin 0 is for a missing value. Bin i holds the values above `edges[i − 2]`, up to the next edge.
    """

    position: int  # the column's position in the rows
    part: int | None  # which calendar part of a date is binned; None to bin the value itself
    edges: Array

    @property
    def bin_count(self) -> int:
        return len(self.edges) + 2

    def values_to_bin(self, rows: Rows) -> Array:
        own = rows.values[:, [self.position]]
        return own[:, 0] if self.part is None else calendar_parts(own)[:, self.part]

    def __call__(self, rows: Rows) -> Array:
        values = self.values_to_bin(rows)
        return np.where(np.isnan(values), 0, 1 + np.searchsorted(self.edges, values))


@stored("LevelAxis", "slots bins")
@dataclass(frozen=True, eq=False)
class CategoryBinner:
    """Assigns the levels of one category column to bins. Bin 0 is for rare or unseen levels."""

    slots: LevelSlots  # for a single category column
    bins: Array  # the bin of each slot

    @property
    def position(self) -> int:
        return int(self.slots.positions[0])

    @property
    def bin_count(self) -> int:
        return int(self.bins.max()) + 1

    def __call__(self, rows: Rows) -> Array:
        return self.bins[self.slots(rows)[:, 0]]


class MultiColumnBinner:
    """Computes the bins of many axes, [rows, axes], in a few NumPy calls.

    A number's bin is the count of edges below the number, with −∞ as an extra edge. A missing value
    is above no edge, so gets bin 0.
    """

    def __init__(self, axes: Sequence[NumberBinner | CategoryBinner]) -> None:
        levels = {j: axis for j, axis in enumerate(axes) if isinstance(axis, CategoryBinner)}
        numbers = {j: axis for j, axis in enumerate(axes) if isinstance(axis, NumberBinner)}
        self.output_order = np.argsort([*levels, *numbers])
        self.binners: list[Callable[[Rows], Array]] = []
        if levels:
            self.binners.append(self._merge_category_binners(list(levels.values())))
        if numbers:
            self.binners.append(self._merge_number_binners(list(numbers.values())))

    @staticmethod
    def _merge_category_binners(axes: list[CategoryBinner]) -> OrdinalCodes:
        return OrdinalCodes(
            LevelSlots.concatenate([axis.slots for axis in axes]), concatenate_field(axes, "bins")
        )

    @staticmethod
    def _merge_number_binners(axes: list[NumberBinner]) -> Callable[[Rows], Array]:
        dates = sorted({axis.position for axis in axes if axis.part is not None})
        plain = NumericFeatures.from_columns(np.array([axis.position for axis in axes], np.intp))
        source = replace(plain, dates=np.array(dates, np.intp))
        calendar = dict(
            zip(
                dates,
                consecutive_ranges([len(CALENDAR_PERIODS)] * len(dates), len(axes)),
                strict=False,
            )
        )
        positions = [
            j if a.part is None else calendar[a.position][a.part] for j, a in enumerate(axes)
        ]
        edges = np.concatenate([np.append(-np.inf, axis.edges) for axis in axes])
        sizes = np.array([1 + len(axis.edges) for axis in axes])
        starts = np.cumsum(sizes) - sizes

        def bins(rows: Rows) -> Array:
            above = source(rows).take(positions, axis=1).repeat(sizes, axis=1) > edges
            return np.add.reduceat(above, starts, axis=1, dtype=np.intp)

        return bins

    def __call__(self, rows: Rows) -> Array:
        return np.hstack([step(rows) for step in self.binners]).take(self.output_order, axis=1)


@stored("Term", "axes")
@dataclass(frozen=True, eq=False)
class AdditiveTerm(Mergeable):
    """Encodes one term of an additive model as one column: the index of the row's cell in the
    term's table, which has one axis or two."""

    axes: tuple[NumberBinner | CategoryBinner, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.bin_count for axis in self.axes)

    @property
    def cell_count(self) -> int:
        return prod(self.shape)

    @property
    def has_one_numeric_axis(self) -> bool:
        return len(self.axes) == 1 and isinstance(self.axes[0], NumberBinner)

    def __call__(self, rows: Rows) -> Array:
        cells = np.ravel_multi_index(tuple(axis(rows) for axis in self.axes), self.shape)
        return np.asarray(cells, np.float32)[:, None]

    def feature_origins(self) -> list[FeatureOrigin]:
        rises = self.has_one_numeric_axis and vars(self.axes[0])["part"] is None
        return [FeatureOrigin(tuple(axis.position for axis in self.axes), rises)]

    @classmethod
    def merged(cls, blocks: Sequence[Self]) -> MergedEncoderAndPositions:
        axes = MultiColumnBinner([axis for term in blocks for axis in term.axes])
        strides = np.array([prod(t.shape[j + 1 :]) for t in blocks for j in range(len(t.axes))])
        starts = np.array([own[0] for own in consecutive_ranges(len(term.axes) for term in blocks)])

        def cells(rows: Rows) -> Array:
            return np.add.reduceat(axes(rows) * strides, starts, axis=1)

        return cells, consecutive_ranges([1] * len(blocks))


@stored("AdditiveTables", "intercept starts values log_link")
@dataclass(frozen=True, eq=False)
class AdditiveTables:
    """Predicts the intercept plus one table value for each term of an additive model."""

    intercept: Array
    starts: Array  # where each term's table begins in `values`
    values: Array  # [cells, outputs]: all the terms' tables, concatenated
    log_link: bool  # whether the output is exp of the sum

    def __call__(self, Z: Array) -> Array:
        scores = np.tile(self.intercept, (len(Z), 1))
        for part in block_slices(
            len(Z), 1 + _CELLS_PER_BATCH // (Z.shape[1] * len(self.intercept))
        ):
            cells = Z[part, : len(self.starts)].astype(np.intp) + self.starts
            scores[part] += self.values.take(cells, axis=0).sum(axis=1, dtype=float)
        return squeeze_and_invert_log_link(scores, self.log_link)
