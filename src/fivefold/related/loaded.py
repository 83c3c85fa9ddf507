"""A table held in memory twice: as raw cells, which give its keys, and as parsed columns."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.related.keys import Coded, found_in, keys_of
from fivefold.tables import Table

MAIN = ""  # used in place of a name for the main table
_NEARLY_ALL = 0.95
_GLANCE = 20_000


@dataclass(frozen=True, eq=False)
class Loaded:
    name: str
    cells: pl.DataFrame
    table: Table
    partial: bool = False  # whether these are only the first rows of a larger table
    _coded: dict[str, Coded] = field(default_factory=dict)
    _numbers: dict[str, Array] = field(default_factory=dict)
    _some: dict[str, pl.Series] = field(default_factory=dict)

    @property
    def frame(self) -> pl.DataFrame:
        return self.table.frame

    @property
    def notices(self) -> list[Notice]:
        return [
            replace(
                one,
                message=f"In {self.name}: {one.message}",
                columns=tuple(map(self.qualified, one.columns)),
            )
            for one in self.table.notices
        ]

    def qualified(self, column: str) -> str:
        return f"{self.name}.{column}" if self.name else column

    def coded(self, column: str) -> Coded:
        if column not in self._coded:
            self._coded[column] = Coded.of(self.cells[column])
            self._coded[column].codes[list(self.table.nondata)] = -1
        return self._coded[column]

    def keys(self, column: str, rows: Array | None = None) -> pl.Series:
        """Returns the column's keys, for all rows or for `rows`. Position −1 gives a null."""
        coded = self.coded(column)
        return (coded if rows is None else coded.at(rows)).keys()

    def numbers(self, column: str) -> Array:
        """Returns a column as a NumPy array, with NaN for missing values. The array may share
        memory with the frame."""
        if column not in self._numbers:
            cells = self.frame[column].alias("")
            cells = cells if cells.dtype.is_numeric() else cells.cast(pl.Float32)
            self._numbers[column] = cells.to_numpy()
        return self._numbers[column]

    def distinct(self, column: str) -> pl.Series:
        return self.coded(column).distinct

    def some_keys(self, column: str) -> pl.Series:
        """Returns the column's keys in an evenly spaced sample of the rows, without nulls."""
        if column not in self._some:
            cells = self.cells[column].alias("").gather_every(len(self.cells) // _GLANCE + 1)
            self._some[column] = keys_of(cells).drop_nulls()
        return self._some[column]

    def share_in(self, column: str, keys: pl.Series) -> float:
        """Returns the share of the column's non-missing keys that are among `keys`."""
        some = self.some_keys(column)
        return int(found_in(some, keys).sum()) / max(len(some), 1)

    def is_unique(self, column: str, share: float = _NEARLY_ALL) -> bool:
        """Whether most rows have a key in this column, and at least `share` of those keys are
        distinct."""
        some, rows = self.some_keys(column), len(self.cells)
        if not len(some) or some.n_unique() < share * len(some):
            return False
        known = int(np.count_nonzero(self.coded(column).codes >= 0))
        return 2 * known > rows and len(self.distinct(column)) >= share * known


@contextmanager
def naming(table: str) -> Iterator[None]:
    """Adds the table's name to the message of any `InputError` raised inside the block."""
    try:
        yield
    except InputError as error:
        error.args = (f"In the related table {table!r}: {error}",)
        raise
