"""The whole way from a user's rows to predictions."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.runtime.blend import Blend
from fivefold.runtime.heads import Head
from fivefold.runtime.ranges import Ranges
from fivefold.tables import Layout, Schema, Table
from fivefold.tables.rows import Rows


def rows_of(table: Table, schema: Schema, exposure: str | None) -> tuple[Rows, list[Notice]]:
    """The table as numbers, and what is odd about it."""
    rows, odd = schema.rows(table)
    if exposure is None:
        return rows, odd
    return rows.with_exposure(exposure, table.weights(exposure, "exposure")), odd


@dataclass(frozen=True, eq=False)
class Pipeline:
    layout: Layout  # how cells are read
    schema: Schema  # which columns are used, and as what
    blend: Blend
    head: Head
    ranges: Ranges | None = None  # format 1 kept none
    heaviness: float = 0.0  # of the tail of its errors, for the intervals of its scores
    exposure: str | None = None  # the column that predictions are proportional to

    def table(self, source: Any, needed: Sequence[str] = (), wanted: Iterable[str] = ()) -> Table:
        """The model's columns, the others that are `needed`, and any that are `wanted`."""
        exposure = [] if self.exposure is None else [self.exposure]
        return self.layout.read(source, [*needed, *self.schema.sources, *exposure], wanted)

    def rows(self, table: Table, notices: Sequence[Notice] = ()) -> Rows:
        """The table as numbers. All that is odd about it makes one warning."""
        rows, odd = rows_of(table, self.schema, self.exposure)
        odd += self.ranges.notices(rows) if self.ranges else []
        if found := [*table.notices, *notices, *odd]:
            warnings.warn(" ".join(notice.message for notice in found), stacklevel=4)
        return rows

    def predict(self, rows: Rows) -> Array:
        """Numbers or probabilities, from which the head gives each kind of answer."""
        return self.blend.predict(rows) if len(rows) else self.head.nothing()
