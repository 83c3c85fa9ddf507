"""A table held in memory twice: as raw cells, which give its keys, and as parsed columns."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.related.keys import EncodedKeys, keys_from_cells
from fivefold.tables import Table

MAIN_TABLE_NAME = ""  # used in place of a name for the main table
_MIN_DISTINCT_SHARE_FOR_UNIQUE = 0.95
_MAX_SAMPLED_KEYS = 20_000


@dataclass(frozen=True, eq=False)
class LoadedTable:
    name: str
    raw_cells: pl.DataFrame
    parsed_table: Table
    is_truncated: bool = False  # whether these are only the first rows of a larger table
    _encoded_keys_cache: dict[str, EncodedKeys] = field(default_factory=dict)
    _numbers_cache: dict[str, Array] = field(default_factory=dict)
    _sampled_keys_cache: dict[str, pl.Series] = field(default_factory=dict)

    @property
    def frame(self) -> pl.DataFrame:
        return self.parsed_table.frame

    @property
    def notices(self) -> list[Notice]:
        return [
            replace(
                one,
                message=f"In {self.name}: {one.message}",
                columns=tuple(map(self.qualified_name, one.columns)),
            )
            for one in self.parsed_table.notices
        ]

    def qualified_name(self, column: str) -> str:
        return f"{self.name}.{column}" if self.name else column

    def encoded_keys(self, column: str) -> EncodedKeys:
        if column not in self._encoded_keys_cache:
            self._encoded_keys_cache[column] = EncodedKeys.from_cells(self.raw_cells[column])
            self._encoded_keys_cache[column].codes[
                list(self.parsed_table.non_data_row_positions)
            ] = -1
        return self._encoded_keys_cache[column]

    def keys_in_column(self, column: str, rows: Array | None = None) -> pl.Series:
        """Returns the column's keys, for all rows or for `rows`. Position −1 gives a null."""
        coded = self.encoded_keys(column)
        return (coded if rows is None else coded.take_rows(rows)).decoded()

    def numeric_values(self, column: str) -> Array:
        """Returns a column as a NumPy array, with NaN for missing values. The array may share
        memory with the frame."""
        if column not in self._numbers_cache:
            cells = self.frame[column].alias("")
            cells = cells if cells.dtype.is_numeric() else cells.cast(pl.Float32)
            self._numbers_cache[column] = cells.to_numpy()
        return self._numbers_cache[column]

    def distinct_keys(self, column: str) -> pl.Series:
        return self.encoded_keys(column).distinct_keys

    def sampled_keys(self, column: str) -> pl.Series:
        """Returns the column's keys in an evenly spaced sample of the rows, without nulls."""
        if column not in self._sampled_keys_cache:
            cells = (
                self.raw_cells[column]
                .alias("")
                .gather_every(len(self.raw_cells) // _MAX_SAMPLED_KEYS + 1)
            )
            self._sampled_keys_cache[column] = keys_from_cells(cells).drop_nulls()
        return self._sampled_keys_cache[column]

    def has_unique_keys(self, column: str, share: float = _MIN_DISTINCT_SHARE_FOR_UNIQUE) -> bool:
        """Whether most rows have a key in this column, and at least `share` of those keys are
        distinct."""
        sample, rows = self.sampled_keys(column), len(self.raw_cells)
        if not len(sample) or sample.n_unique() < share * len(sample):
            return False
        known = int(np.count_nonzero(self.encoded_keys(column).codes >= 0))
        return 2 * known > rows and len(self.distinct_keys(column)) >= share * known


@contextmanager
def prefix_errors_with_table_name(table: str) -> Iterator[None]:
    """Adds the table's name to the message of any `InputError` raised inside the block."""
    try:
        yield
    except InputError as error:
        error.args = (f"In the related table {table!r}: {error}",)
        raise
