"""The fitted pipeline: every step from a user's raw rows to predictions."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.kernels.nodes import few_rows
from fivefold.runtime.blend import Blend
from fivefold.runtime.fused import fused
from fivefold.runtime.heads import Head
from fivefold.runtime.lost_columns import Importance, check_main_columns, lost_columns
from fivefold.runtime.ranges import Ranges
from fivefold.runtime.widening import widening
from fivefold.storage import stored
from fivefold.tables import Layout, Schema, Table
from fivefold.tables.direct import DirectReader
from fivefold.tables.records import records_of
from fivefold.tables.rows import Rows


def rows_of(
    table: Table, schema: Schema, exposure: str | None, lookups: Mapping[str, Any] | None = None
) -> tuple[Rows, list[Notice]]:
    """Returns the table as numeric `Rows`, and warnings about its values."""
    rows, odd = schema.rows(table, lookups)
    if exposure is None:
        return rows, odd
    return rows.with_exposure(exposure, table.weights(exposure, "exposure")), odd


@stored("Pipeline", "layout schema blend head ranges heaviness exposure")
@dataclass(frozen=True, eq=False)
class Pipeline:
    layout: Layout  # how cells are read
    schema: Schema  # which columns are used, and as what
    blend: Blend
    head: Head
    ranges: Ranges | None = None  # None in files of format 1
    heaviness: float = 0.0  # how heavy-tailed the errors are; used for intervals of scores
    exposure: str | None = None  # the column that predictions are proportional to

    @property
    def needed(self) -> list[str]:
        """The names of the user's columns that a prediction needs."""
        return [*self.schema.sources, *([] if self.exposure is None else [self.exposure])]

    def table(self, source: Any, needed: Sequence[str] = (), wanted: Iterable[str] = ()) -> Table:
        """Reads the model's columns and the `needed` ones from `source`, and any `wanted` columns
        that are present."""
        return self.layout.read(source, [*needed, *self.needed], wanted)

    def read(self, source: Any, importance: Importance | None = None) -> Rows:
        """Reads new data as numeric `Rows`. Python records are read directly, without building a
        frame.

        If `importance` is given, data in which the most important columns are unusable is refused.
        """
        records = records_of(source, self._direct.needed)
        if records is None or (read := self._direct(records)) is None:
            table = self.table(source)
            rows, odd = rows_of(table, self.schema, self.exposure)
            read = rows, table.notices + odd
        rows, notices = read
        if importance and notices and len(rows) > 1:
            self.check_main_columns(lost_columns(rows), len(rows), notices, importance)
        self.warn_of(rows, notices)
        return rows

    def check_main_columns(
        self, lost: list[str], rows: int, notices: list[Notice], importance: Importance
    ) -> None:
        filled = [self.schema.columns[j].source for j in self.blend.filled]
        check_main_columns(lost, rows, notices, self.schema.absence, importance, filled)

    @cached_property
    def answering(self) -> Head:
        """The head, wrapped so that intervals widen for imputed values and for dates far outside
        training."""
        return widening(self.head, self.blend, self.ranges)

    @cached_property
    def _direct(self) -> DirectReader:
        return DirectReader(self.layout, self.schema, self.exposure)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def warn_of(self, rows: Rows, notices: list[Notice]) -> None:
        """Emits one warning that joins `notices` with any notices of out-of-range values."""
        if found := notices + (self.ranges.notices(rows) if self.ranges else []):
            warnings.warn(" ".join(notice.message for notice in found), stacklevel=5)

    def predict(self, rows: Rows) -> Array:
        """Returns the blend's raw numbers or probabilities, which the head turns into each kind of
        answer."""
        if len(rows) > few_rows():
            return self.blend.predict(rows)
        return self._fused.predict(rows) if len(rows) else self.head.nothing()

    @cached_property
    def _fused(self) -> Blend:
        columns = self.schema.columns
        return fused(self.blend, Rows(columns, np.full((1, len(columns)), np.nan)))
