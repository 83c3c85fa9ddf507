"""Warnings about the rows to be predicted, in a form that can be summed over batches."""

from dataclasses import dataclass
from typing import Any

from fivefold.errors import Notice
from fivefold.runtime.pipeline import Pipeline, table_to_rows
from fivefold.runtime.unusable_columns import find_unusable_columns
from fivefold.tables.batches import Batch
from fivefold.tables.column_names import merge_batch_notices
from fivefold.tables.missingness import is_all_missing
from fivefold.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class InputWarnings:
    """The problems found in a batch of new rows. The sum over all batches gives the whole table's
    warnings."""

    row_count: int
    cell_notices: list[Notice]  # from parsing the cells
    file_notices: list[Notice]
    value_notices: list[Notice]  # about values that the model cannot use
    empty_columns: list[str]  # columns with no value
    unusable_columns: list[str]  # columns with no value that the model can use
    outlier_and_magnitude_counts: Any  # from `TrainingRanges`; 0 if the model stores no ranges
    column_order: list[str]  # the table's column names, in order

    def __add__(self, later: "InputWarnings") -> "InputWarnings":
        return InputWarnings(
            self.row_count + later.row_count,
            merge_batch_notices(self.cell_notices + later.cell_notices, self.column_order),
            self.file_notices + later.file_notices,
            merge_batch_notices(self.value_notices + later.value_notices, self.column_order),
            [name for name in self.empty_columns if name in later.empty_columns],
            [name for name in self.unusable_columns if name in later.unusable_columns],
            self.outlier_and_magnitude_counts + later.outlier_and_magnitude_counts,
            self.column_order,
        )

    def notices(self, pipeline: Pipeline) -> list[Notice]:
        """Returns the warnings, in the same order as `Pipeline.read_rows` gives them."""
        schema, ranges = pipeline.schema, pipeline.ranges
        cell_notices = sorted(
            self.cell_notices,
            key=lambda notice: (not notice.cell_count, self.column_order.index(notice.columns[0])),
        )
        return [
            *cell_notices,
            *self.file_notices,
            *schema.absence.empty_column_notices(self.empty_columns, self.row_count, cell_notices),
            *sorted(self.value_notices, key=lambda notice: notice.code == "non_finite"),
            *(
                ranges.notices_from_counts(
                    self.outlier_and_magnitude_counts, self.row_count, schema.columns
                )
                if ranges
                else []
            ),
        ]


def batch_to_rows_and_warnings(batch: Batch, pipeline: Pipeline) -> tuple[Rows, InputWarnings]:
    table, file_notices = batch.parse(pipeline.layout), batch.raw.notices
    rows, value_notices = table_to_rows(table, pipeline.schema, pipeline.exposure)
    return rows, InputWarnings(
        len(rows),
        [notice for notice in table.notices if notice not in file_notices],
        file_notices,
        [notice for notice in value_notices if notice.code != "empty_column"],
        [n for n in pipeline.schema.absence.shares if len(rows) and is_all_missing(table.frame[n])],
        find_unusable_columns(rows),
        pipeline.ranges.outlier_and_magnitude_counts(rows) if pipeline.ranges else 0,
        table.frame.columns,
    )
