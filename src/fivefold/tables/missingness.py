"""Checks new rows for missing values that the training rows give no reason to expect."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fivefold.errors import Notice
from fivefold.tables.column_names import column_notice
from fivefold.tables.rows import Column
from fivefold.tables.table import Table

# The words that pandas' `read_csv` and `read_excel` turn into missing values.
_PANDAS_NA_STRINGS = {
    "None",
    "NA",
    "N/A",
    "n/a",
    "NULL",
    "null",
    "NaN",
    "nan",
    "<NA>",
    "#N/A",
    "#NA",
}
# A column with no values gets a warning if that is less probable than this, by the training rows.
_EMPTY_COLUMN_P_VALUE = 1e-6


@dataclass(frozen=True)
class TrainingMissingness:
    """How often each column was missing in training, against which new rows are checked."""

    shares: dict[str, float]  # by column: the share of training rows in which it is missing
    lost: dict[str, tuple[str, ...]]  # by column: levels, such as NA, that pandas reads as missing

    @classmethod
    def learn(cls, table: Table, columns: Sequence[Column]) -> "TrainingMissingness":
        sources, rows = dict.fromkeys(column.source for column in columns), len(table.frame)
        lost = {
            column.name: words
            for column in columns
            if table.name is not None and column.source not in table.cell_parts_by_column
            if (words := tuple(level for level in column.levels if level in _PANDAS_NA_STRINGS))
        }
        return cls(
            {name: _count_missing(table.frame.get_column(name)) / rows for name in sources}, lost
        )

    def restore_levels_and_warn(self, table: Table) -> tuple[Table, list[Notice]]:
        """Restores levels such as NA that pandas read as missing, and warns of other unexpected
        missing values."""
        frame, ambiguous = table.frame, []
        for name, words in self.lost.items() if table.name is None else ():
            if frame[name].has_nulls() and not frame[name].alias("").is_in(words).any():
                if len(words) == 1 and self.shares[name] == 0:
                    restored = frame[name].alias("").fill_null(words[0])
                    frame = frame.with_columns(restored.alias(name))
                else:
                    ambiguous.append(name)
        notices = column_notice(
            "lost_level",
            ambiguous,
            "The fitted file has a level such as None or NA in {}, which pandas reads as missing. "
            "Pass the file's path, or read it with keep_default_na=False.",
        )
        empty = (name for name in self.shares if is_all_missing(frame.get_column(name)))
        notices += self.empty_column_notices(empty, len(frame), table.notices)
        return table if frame is table.frame else replace(table, frame=frame), notices

    def is_emptiness_unlikely(self, name: str, rows: int) -> bool:
        """Whether it is too improbable to be an accident that a column is missing in all of `rows`
        rows."""
        return self.shares[name] ** rows < _EMPTY_COLUMN_P_VALUE

    def empty_column_notices(
        self, names: Iterable[str], rows: int, earlier_notices: list[Notice]
    ) -> list[Notice]:
        """Returns a warning that the named columns are unexpectedly empty in all of `rows` rows.

        A column that one of the `earlier_notices` already mentions is left out.
        """
        if rows <= 1:
            return []
        explained = {name for notice in earlier_notices for name in notice.columns}
        return column_notice(
            "empty_column",
            (n for n in names if self.is_emptiness_unlikely(n, rows) and n not in explained),
            "Every cell of {} is empty, unlike in the training rows. Check where they come from.",
        )


def _count_missing(column: pl.Series) -> int:
    if (dtype := column.dtype).is_float():
        return int(np.count_nonzero(np.isnan(column.to_numpy())))
    return column.null_count() + (int((column.alias("") == "").sum()) if dtype == pl.String else 0)


def is_all_missing(column: pl.Series) -> bool:
    first = column[0]  # the first cell decides for nearly every column
    if first is not None and first == first and str(first).strip():
        return False
    column = column.alias("").str.strip_chars() if column.dtype == pl.String else column
    return _count_missing(column) == len(column)
