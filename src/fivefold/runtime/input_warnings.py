"""Warnings about the rows to be predicted, in a form that can be summed over batches."""

from dataclasses import dataclass
from typing import Any

from fivefold.errors import Notice
from fivefold.runtime.lost_columns import lost_columns
from fivefold.runtime.pipeline import Pipeline, rows_of
from fivefold.tables.absence import is_empty
from fivefold.tables.batches import Batch
from fivefold.tables.names import merged
from fivefold.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class InputWarnings:
    """The problems found in a batch of new rows. The sum over all batches gives the whole table's
    warnings."""

    rows: int
    of_cells: list[Notice]  # from parsing the cells
    of_file: list[Notice]
    of_values: list[Notice]  # about values that the model cannot use
    empty: list[str]  # columns with no value
    lost: list[str]  # columns with no value that the model can use
    ranges: Any  # from `TrainingRanges`; 0 if the model stores no ranges
    order: list[str]  # the table's column names, in order

    def __add__(self, later: "InputWarnings") -> "InputWarnings":
        return InputWarnings(
            self.rows + later.rows,
            merged(self.of_cells + later.of_cells, self.order),
            self.of_file + later.of_file,
            merged(self.of_values + later.of_values, self.order),
            [name for name in self.empty if name in later.empty],
            [name for name in self.lost if name in later.lost],
            self.ranges + later.ranges,
            self.order,
        )

    def notices(self, pipeline: Pipeline) -> list[Notice]:
        """Returns the warnings, in the same order as `Pipeline.read` gives them."""
        schema, ranges = pipeline.schema, pipeline.ranges
        of_cells = sorted(
            self.of_cells,
            key=lambda notice: (not notice.cells, self.order.index(notice.columns[0])),
        )
        return [
            *of_cells,
            *self.of_file,
            *schema.absence.of_empty(self.empty, self.rows, of_cells),
            *sorted(self.of_values, key=lambda notice: notice.code == "non_finite"),
            *(ranges.of_counts(self.ranges, self.rows, schema.columns) if ranges else []),
        ]


def read_batch(batch: Batch, pipeline: Pipeline) -> tuple[Rows, InputWarnings]:
    table, of_file = batch.table(pipeline.layout), batch.source.notices
    rows, odd = rows_of(table, pipeline.schema, pipeline.exposure)
    return rows, InputWarnings(
        len(rows),
        [notice for notice in table.notices if notice not in of_file],
        of_file,
        [notice for notice in odd if notice.code != "empty_column"],
        [n for n in pipeline.schema.absence.shares if len(rows) and is_empty(table.frame[n])],
        lost_columns(rows),
        pipeline.ranges.counts(rows) if pipeline.ranges else 0,
        table.frame.columns,
    )
