"""A related table in memory: its cells as typed, which give keys, and as parsed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.related.keys import keys_of, positions_in
from fivefold.tables import Table

MAIN = ""  # stands for the main table's name
_NEARLY_ALL, _GLANCE = 0.95, 20_000


@dataclass(frozen=True, eq=False)
class Loaded:
    name: str
    cells: pl.DataFrame
    table: Table
    partial: bool = False  # whether these are only the first rows of a larger table
    _keys: dict[str, pl.Series] = field(default_factory=dict)
    _distinct: dict[str, pl.Series] = field(default_factory=dict)
    _codes: dict[str, Array] = field(default_factory=dict)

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

    def keys(self, column: str) -> pl.Series:
        if column not in self._keys:
            keys = keys_of(self.cells[column])
            totals = list(self.table.nondata)
            self._keys[column] = keys.clone().scatter(totals, None) if totals else keys
        return self._keys[column]

    def distinct(self, column: str) -> pl.Series:
        """The keys, sorted."""
        if column not in self._distinct:
            self._distinct[column] = self.keys(column).unique().drop_nulls().sort()
        return self._distinct[column]

    def codes(self, column: str) -> Array:
        """Each row's position in `distinct`, or −1."""
        if column not in self._codes:
            self._codes[column] = positions_in(self.keys(column), self.distinct(column))
        return self._codes[column]

    def some_keys(self, column: str) -> pl.Series:
        """Of evenly spread rows."""
        return keys_of(self.cells[column].gather_every(len(self.cells) // _GLANCE + 1)).drop_nulls()

    def is_unique(self, column: str, share: float = _NEARLY_ALL) -> bool:
        """Whether about every row has a key of its own."""
        some, rows = self.some_keys(column), len(self.cells)
        if not len(some) or some.n_unique() < share * len(some):
            return False
        known = self.keys(column).count()
        return 2 * known > rows and len(self.distinct(column)) >= share * known


@contextmanager
def naming(table: str) -> Iterator[None]:
    """An error in reading says which table it is in."""
    try:
        yield
    except InputError as error:
        error.args = (f"In the related table {table!r}: {error}",)
        raise
