"""The fitted pipeline: every step from a user's raw rows to predictions."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.kernels.linked_forest import max_rows_for_tree_walk
from fivefold.runtime.blend import Blend
from fivefold.runtime.fused_blend import fuse_for_few_rows
from fivefold.runtime.heads import Head
from fivefold.runtime.interval_widening import with_widened_intervals
from fivefold.runtime.training_ranges import TrainingRanges
from fivefold.runtime.unusable_columns import (
    ColumnImportances,
    check_important_columns_usable,
    find_unusable_columns,
)
from fivefold.storage import stored
from fivefold.tables import Layout, Schema, Table
from fivefold.tables.fast_path import FastPathReader
from fivefold.tables.python_objects import to_cells_by_column
from fivefold.tables.rows import Rows


def table_to_rows(
    table: Table, schema: Schema, exposure: str | None, lookups: Mapping[str, Any] | None = None
) -> tuple[Rows, list[Notice]]:
    """Returns the table as numeric `Rows`, and warnings about its values."""
    rows, value_notices = schema.to_rows(table, lookups)
    if exposure is None:
        return rows, value_notices
    return rows.with_exposure(exposure, table.weights(exposure, "exposure")), value_notices


@stored("Pipeline", "layout schema blend head ranges heaviness exposure")
@dataclass(frozen=True, eq=False)
class Pipeline:
    layout: Layout  # how cells are read
    schema: Schema  # which columns are used, and as what
    blend: Blend
    head: Head
    ranges: TrainingRanges | None = None  # None in files of format 1
    heaviness: float = 0.0  # how heavy-tailed the errors are; used for intervals of scores
    exposure: str | None = None  # the column that predictions are proportional to

    @property
    def required_columns(self) -> list[str]:
        """The names of the user's columns that a prediction needs."""
        return [*self.schema.source_columns, *([] if self.exposure is None else [self.exposure])]

    def read_table(
        self, source: Any, needed: Sequence[str] = (), wanted: Iterable[str] = ()
    ) -> Table:
        """Reads the model's columns and the `needed` ones from `source`, and any `wanted` columns
        that are present."""
        return self.layout.read(source, [*needed, *self.required_columns], wanted)

    def read_rows(self, source: Any, importance: ColumnImportances | None = None) -> Rows:
        """Reads new data as numeric `Rows`. Python records are read directly, without building a
        frame.

        If `importance` is given, data in which the most important columns are unusable is refused.
        """
        records = to_cells_by_column(source, self._record_reader.needed_columns)
        if records is None or (read := self._record_reader(records)) is None:
            table = self.read_table(source)
            rows, value_notices = table_to_rows(table, self.schema, self.exposure)
            read = rows, table.notices + value_notices
        rows, notices = read
        if importance and notices and len(rows) > 1:
            self.check_important_columns_usable(
                find_unusable_columns(rows), len(rows), notices, importance
            )
        self.warn_about_rows(rows, notices)
        return rows

    def check_important_columns_usable(
        self, unusable: list[str], rows: int, notices: list[Notice], importance: ColumnImportances
    ) -> None:
        imputed = [self.schema.columns[j].source for j in self.blend.imputed_column_positions]
        check_important_columns_usable(
            unusable, rows, notices, self.schema.absence, importance, imputed
        )

    @cached_property
    def widened_head(self) -> Head:
        """The head, wrapped so that intervals widen for imputed values and for dates far outside
        training."""
        return with_widened_intervals(self.head, self.blend, self.ranges)

    @cached_property
    def _record_reader(self) -> FastPathReader:
        return FastPathReader(self.layout, self.schema, self.exposure)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def warn_about_rows(self, rows: Rows, notices: list[Notice]) -> None:
        """Emits one warning that joins `notices` with any notices of out-of-range values."""
        if all_notices := notices + (self.ranges.out_of_range_notices(rows) if self.ranges else []):
            warnings.warn(" ".join(notice.message for notice in all_notices), stacklevel=5)

    def raw_predictions(self, rows: Rows) -> Array:
        """Returns the blend's raw numbers or probabilities, which the head turns into each kind of
        answer."""
        if len(rows) > max_rows_for_tree_walk():
            return self.blend.predict(rows)
        return self._fused_blend.predict(rows) if len(rows) else self.head.empty_predictions()

    @cached_property
    def _fused_blend(self) -> Blend:
        columns = self.schema.columns
        return fuse_for_few_rows(self.blend, Rows(columns, np.full((1, len(columns)), np.nan)))
