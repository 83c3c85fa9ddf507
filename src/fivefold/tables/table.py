"""A table of parsed cells, and the `Layout` that parses new rows in the same way."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.tables import dates, nondata
from fivefold.tables.cells import MAIN, Cells, Context, Reader, guess
from fivefold.tables.cells.date import Date
from fivefold.tables.cells.number import Number, table_marks
from fivefold.tables.frames import from_objects, spelt
from fivefold.tables.names import find, listed, match, name_of
from fivefold.tables.options import Reading
from fivefold.tables.raw import Origin, RawTable
from fivefold.tables.records import records_of
from fivefold.tables.rows import Kind
from fivefold.tables.sources import Source


@dataclass(frozen=True)
class Layout:
    """How each column of the fitted table was parsed, so that new rows are parsed the same way."""

    readers: dict[str, Reader]  # for every column, in order
    kinds: dict[str, Kind]  # only those set by the user or by a column's dtype
    reading: Reading  # the options that also apply to new rows
    origin: Origin
    targets: tuple[str, ...]

    def read(self, source: Any, needed: Sequence[str], wanted: Iterable[str] = ()) -> "Table":
        """Loads and parses the `needed` columns of new rows, and any `optional` columns that they
        have."""
        loaded = self.load(source, needed)
        if any(name in needed for name in self.targets):  # for prediction, every row is kept
            loaded = nondata.set_aside(loaded, self.reading.missing, self.kinds)
        return self.parse(loaded, needed, wanted)

    def parse(self, loaded: RawTable, needed: Sequence[str], wanted: Iterable[str] = ()) -> "Table":
        """Parses the `needed` and `optional` columns of loaded rows, without looking for non-data
        rows."""
        columns = self.matched(loaded, needed, wanted)
        separator, marks = loaded.origin.separator, table_marks(columns, self.readers)
        respelt = separator not in (None, self.origin.separator)
        context = Context(self.reading, separator, *marks, False, respelt)
        frame, parts = assembled(
            {n: Parsed.of(self.readers[n], Cells(n, c, context)) for n, c in columns.items()}
        )
        notices = context.notices() + loaded.notices
        return Table(frame, parts, loaded.name, notices, self, len(frame), loaded.nondata)

    def cells(self, source: Any, names: Sequence[str]) -> pl.DataFrame:
        """Returns the named columns of new rows unparsed, aligned row for row with the result of
        `read`."""
        features = [n for n in self.readers if n not in self.targets]
        features = [name for name in features if self.kinds.get(name) != "ignored"]
        columns = self.load(source, features).columns
        found = (find(name, list(columns)) for name in names)
        return pl.DataFrame({name: columns[name] for name in found})

    def matched(
        self, loaded: RawTable, needed: Sequence[str], wanted: Iterable[str] = ()
    ) -> dict[str, pl.Series]:
        """Returns the `needed` and `optional` columns unparsed, under the fitted table's column
        names."""
        names = list(dict.fromkeys([*needed, *wanted]))
        columns, others = loaded.columns, self.readers.keys() - set(names)
        found = match(names, (name for name in columns if name not in others))
        if absent := [name for name in needed if name not in found]:
            raise _lacking(absent, loaded, [n for n in columns if n not in self.readers])
        return {name: columns[found[name]] for name in names if name in found}

    def source(self, given: Any, known: Sequence[str]) -> Source:
        """Opens new rows, which may also be Python objects. `known` column names help to find the
        header."""
        if (records := records_of(given, known)) is not None:
            given = pl.DataFrame({name_of(k): from_objects(cells) for k, cells in records.items()})
        return Source(given, self.reading, known, self.origin)

    def load(self, given: Any, known: Sequence[str]) -> RawTable:
        """Loads all the columns of new rows, unparsed."""
        return self.named(self.source(given, known).whole())

    def named(self, loaded: RawTable) -> RawTable:
        """Gives a file that has no header the fitted file's column names, with or without the
        targets."""
        if not loaded.numbered:
            return loaded
        names = list(self.readers)
        columns = loaded.frame.get_columns() or [pl.Series(dtype=pl.String)] * len(names)
        while len(columns) > len(names) and columns[-1].count() == 0:
            columns.pop()
        if len(columns) == len(names) - len(self.targets):
            names = [name for name in names if name not in self.targets]
        if len(columns) != len(names):
            raise InputError(
                f"{loaded.name} has {len(columns)} columns and no header. Give the "
                f"{len(names)} columns of the fitted file, with or without the target."
            )
        frame = pl.DataFrame(dict(zip(names, columns, strict=True)))
        return replace(loaded, frame=frame, numbered=False)


def _lacking(absent: list[str], loaded: RawTable, spare: list[str]) -> InputError:
    nearest = get_close_matches(absent[0], spare, n=1)
    hint = f" Is {nearest[0]!r} meant to be {absent[0]!r}?" if nearest else ""
    return InputError(
        f"{loaded.name or 'The table'} has no column {listed(absent)}, which the model needs."
        f"{hint} Its columns are: {listed(loaded.columns)}."
    )


class Parsed(NamedTuple):
    """A parsed column: the main value of each cell, and all its values by key if a cell holds
    several."""

    main: pl.Series
    parts: pl.DataFrame | None = None

    @classmethod
    def of(cls, reader: Reader, cells: Cells) -> "Parsed":
        values = reader.read(cells)
        main = values[MAIN] if MAIN in values else spelt(cells.column)
        return cls(main, None if list(values) == [MAIN] else pl.DataFrame(values))


def assembled(parsed: dict[str, Parsed]) -> tuple[pl.DataFrame, dict[str, pl.DataFrame]]:
    """Combines parsed columns into the `frame` and `parts` of a `Table`."""
    frame = pl.DataFrame({name: one.main for name, one in parsed.items()})
    return frame, {name: one.parts for name, one in parsed.items() if one.parts is not None}


@dataclass(frozen=True, eq=False)
class Table:
    """A parsed table. Each column of `frame` holds numbers, dates, booleans or strings."""

    frame: pl.DataFrame
    parts: dict[str, pl.DataFrame]  # the separate values of each column of multi-valued cells
    name: str | None  # the path as given; None for a frame
    notices: list[Notice]
    layout: Layout
    rows_read: int  # the number of rows before any subset was taken
    nondata: tuple[int, ...] = ()  # positions of blanked rows, such as a row of totals
    positions: Array | None = None  # in the whole table, if this is a batch or a sample of it
    # For each target that is an ordered categorical: its levels, in order.
    orders: dict[str, list[str]] = field(default_factory=dict)
    derived: frozenset[str] = frozenset()  # features made from related tables

    def column(self, wanted: Any) -> str:
        """Returns the exact name of the column that the user means, ignoring case, spaces and
        underscores."""
        return find(wanted, self.frame.columns)

    def take(self, positions: Array) -> "Table":
        if np.array_equal(positions, np.arange(len(self.frame))):
            return self
        rows = np.asarray(positions, np.int64)
        parts = {name: values[rows] for name, values in self.parts.items()}
        places = None if self.positions is None else self.positions[rows]
        return replace(self, frame=self.frame[rows], parts=parts, nondata=(), positions=places)

    def places(self) -> Array:
        """Returns each row's position in the whole table, if this is a batch or a sample of it."""
        return np.arange(len(self.frame)) if self.positions is None else self.positions

    def data(self) -> "Table":
        """Returns the table without its non-data rows, such as totals."""
        return self.take(np.delete(np.arange(len(self.frame)), list(self.nondata)))

    def reread(self, name: str) -> Cells:
        """Returns a column that was left as strings, ready to be parsed by another reader."""
        return Cells(name, self.frame[name], Context(self.layout.reading))

    def weights(self, name: str, role: str = "weight") -> Array:
        column = self.frame[name]
        if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
            raise InputError(f"The {role} {name!r} must hold numbers.")
        weights = floats(column)
        weights[list(self.nondata)] = 0
        if len(bad := np.flatnonzero(~((weights >= 0) & (weights <= 1e38)))):
            cell = "empty" if np.isnan(weights[bad[0]]) else weights[bad[0]]
            raise InputError(
                f"The {role} {name!r} is {cell} in row {self.places()[bad[0]] + 1}. "
                f"Give every row a finite {role} of zero or more."
            )
        return weights

    def groups(self, name: str) -> Array:
        """Numbers each row's group, in order of appearance. A row with a missing group is a group
        of its own."""
        ranks = floats(self.frame[name].alias("").rank("dense"))
        gaps = np.isnan(ranks)
        ranks[gaps] = -np.arange(gaps.sum())
        _, first, group = np.unique(ranks, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(first))[group]

    def times(self, name: str) -> Array:
        """Returns a column as numbers that sort the rows by time, with NaN where a cell has no
        valid time."""
        column = self.frame[name]
        if column.dtype == pl.String:  # unparsed, like a group or zero-padded digits
            cells = self.reread(name)
            column = Parsed.of(guess(cells), cells).main
            if column.dtype == pl.String:
                column = Number().read(cells)[MAIN]
                column = column if column.count() else Date().read(cells)[MAIN]
        return floats(column)

    def moments(self, name: str) -> Array:
        """Returns the same numbers as `times`, but raises an error if any row has no valid time."""
        moments = self.times(name)
        if len(bad := np.flatnonzero(~np.isfinite(moments))):
            raise InputError(
                f"The time {name!r} is not a date or a number in {len(bad):,} rows, such as row "
                f"{self.places()[bad[0]] + 1}. Fill them in, remove them, or pass "
                "date_format."
            )
        return moments


def floats(column: pl.Series) -> Array:
    """Copies a column to a float array, with dates as seconds since 1970 and NaN for missing
    values."""
    column = dates.seconds(column) if column.dtype.is_temporal() else column
    return column.cast(pl.Float64).to_numpy(writable=True)
