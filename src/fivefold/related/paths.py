"""The ways from a row of the main table to the rows of a related one. None multiplies rows."""

from dataclasses import dataclass

from fivefold.related.clocks import Clock, Extent
from fivefold.tables import Layout


@dataclass(frozen=True)
class Join:
    """From a `column` of one table to the one row of `table` whose `key` equals it."""

    column: str
    table: str
    key: str


@dataclass(frozen=True)
class Field:
    """A column of a table's own, or of the table that these joins lead to."""

    column: str
    joins: tuple[Join, ...] = ()

    def __str__(self) -> str:
        return ".".join([*(join.table for join in self.joins), self.column])


@dataclass(frozen=True)
class Path:
    """The rows of `table` whose `key` is a row's `column`.

    That column is the main table's; or, `through` another path, that of its last row.
    """

    name: str
    column: str
    table: str
    key: Field
    through: "Path | None" = None
    single: bool = False  # whether a key has one row, so that this is a look-up
    later: Clock | None = None  # a second date, until which a row does not count
    where: str | None = None

    @property
    def by_last_row(self) -> bool:
        """Whether its key is that of a row's last event, and so changes with time."""
        return self.through is not None and not self.through.single

    @property
    def tables(self) -> set[str]:
        before = self.through.tables if self.through else set()
        return {self.table, *(join.table for join in self.key.joins), *before}

    @property
    def root(self) -> str:
        """The main table's column."""
        return self.through.root if self.through else self.column


@dataclass(frozen=True)
class TableSpec:
    """How a related table is read, and when each of its rows is known."""

    layout: Layout
    clock: Clock | None = None
    parents: tuple[Join, ...] = ()  # with no clock, a row takes the latest of their times
    delay: float = 0  # until it is known, for a table of labels
    zone: str | float | None = None  # the name or the offset of all tables' local time
    extent: Extent | None = None  # at the fit

    @property
    def timed(self) -> bool:
        return bool(self.clock or self.parents)
