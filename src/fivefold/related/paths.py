"""Paths from a main-table row to rows of a related table. No join in a path duplicates rows."""

from dataclasses import dataclass

from fivefold.related.time_columns import TimeColumn, TimeRange
from fivefold.tables import Layout


@dataclass(frozen=True)
class Join:
    """A many-to-one join, from a `column` of one table to the row of `table` with that `key`."""

    column: str
    table: str
    key: str


@dataclass(frozen=True)
class Field:
    """A column of a table, or of another table that is reached from it by `joins`."""

    column: str
    joins: tuple[Join, ...] = ()

    def __str__(self) -> str:
        return ".".join([*(join.table for join in self.joins), self.column])


@dataclass(frozen=True)
class TablePath:
    """Selects, for a main-table row, the rows of `table` whose `key` equals the row's `column`.

    If `through` is set, `column` is not in the main table: its value is read from the latest row
    that the `through` path selects.
    """

    name: str
    column: str
    table: str
    key: Field
    through: "TablePath | None" = None
    single: bool = False  # whether `table` has one row for each key, and so is a look-up
    later: TimeColumn | None = None  # a second date, such as shipped_at, that dates the event
    where: str | None = None  # an SQL condition that the rows must meet

    @property
    def follows_last_event(self) -> bool:
        """Whether the path's key is read from the row's latest event, and so changes with time."""
        return self.through is not None and not self.through.single

    @property
    def table_names(self) -> set[str]:
        before = self.through.table_names if self.through else set()
        return {self.table, *(join.table for join in self.key.joins), *before}

    @property
    def main_column(self) -> str:
        """The main-table column at which the path starts."""
        return self.through.main_column if self.through else self.column


@dataclass(frozen=True)
class TableSpec:
    """How a related table is parsed, and when each of its rows becomes known."""

    layout: Layout
    clock: TimeColumn | None = None  # the table's time column
    parents: tuple[Join, ...] = ()  # with no time column, a row takes its latest parent's time
    delay: float = 0  # in a table of earlier labels: how long until a row's label is known
    zone: str | float | None = None  # the time zone of all the tables: a name or a UTC offset
    extent: TimeRange | None = None  # the time range that the table covered at the fit

    @property
    def has_times(self) -> bool:
        return bool(self.clock or self.parents)
