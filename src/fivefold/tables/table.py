"""A table of parsed cells, and the `Layout` that parses new rows in the same way."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.tables import dates, non_data_rows
from fivefold.tables.cells import (
    MAIN_VALUE_KEY,
    CellReader,
    ColumnCells,
    ParseContext,
    guess_reader,
)
from fivefold.tables.cells.date import DateReader
from fivefold.tables.cells.number import NumberReader, table_decimal_mark_and_commas
from fivefold.tables.column_names import find_column, match_columns, quoted_list, to_column_name
from fivefold.tables.frames import series_from_objects, to_strings
from fivefold.tables.options import ReadSettings
from fivefold.tables.python_objects import to_cells_by_column
from fivefold.tables.raw import RawTable, TextFileFormat
from fivefold.tables.rows import MAX_MAGNITUDE, Kind
from fivefold.tables.sources import Source


@dataclass(frozen=True)
class Layout:
    """How each column of the fitted table was parsed, so that new rows are parsed the same way."""

    readers: dict[str, CellReader]  # for every column, in order
    kinds: dict[str, Kind]  # only those set by the user or by a column's dtype
    reading: ReadSettings  # the options that also apply to new rows
    origin: TextFileFormat
    targets: tuple[str, ...]

    def read(self, source: Any, needed: Sequence[str], optional: Iterable[str] = ()) -> "Table":
        """Loads and parses the `needed` columns of new rows, and any `optional` columns that they
        have."""
        loaded = self.load_raw(source, needed)
        if any(name in needed for name in self.targets):  # for prediction, every row is kept
            loaded = non_data_rows.blank_non_data_rows(loaded, self.reading.missing, self.kinds)
        return self.parse(loaded, needed, optional)

    def parse(
        self, loaded: RawTable, needed: Sequence[str], optional: Iterable[str] = ()
    ) -> "Table":
        """Parses the `needed` and `optional` columns of loaded rows, without looking for non-data
        rows."""
        columns = self.raw_series_by_fitted_name(loaded, needed, optional)
        separator = loaded.text_format.separator
        marks = table_decimal_mark_and_commas(columns, self.readers)
        separator_changed = separator not in (None, self.origin.separator)
        context = ParseContext(self.reading, separator, *marks, False, separator_changed)
        frame, parts = to_frame_and_parts(
            {
                n: ParsedColumn.from_cells(self.readers[n], ColumnCells(n, c, context))
                for n, c in columns.items()
            }
        )
        notices = context.notices() + loaded.notices
        return Table(
            frame, parts, loaded.name, notices, self, len(frame), loaded.non_data_row_positions
        )

    def raw_series_by_fitted_name(
        self, loaded: RawTable, needed: Sequence[str], optional: Iterable[str] = ()
    ) -> dict[str, pl.Series]:
        """Returns the `needed` and `optional` columns unparsed, under the fitted table's column
        names."""
        names = list(dict.fromkeys([*needed, *optional]))
        columns, others = loaded.series_by_name, self.readers.keys() - set(names)
        found = match_columns(names, (name for name in columns if name not in others))
        if absent := [name for name in needed if name not in found]:
            raise _absent_columns_error(
                absent, loaded, [n for n in columns if n not in self.readers]
            )
        return {name: columns[found[name]] for name in names if name in found}

    def open_source(self, given: Any, known: Sequence[str]) -> Source:
        """Opens new rows, which may also be Python objects. `known` column names help to find the
        header."""
        if (records := to_cells_by_column(given, known)) is not None:
            given = pl.DataFrame(
                {to_column_name(k): series_from_objects(cells) for k, cells in records.items()}
            )
        return Source(given, self.reading, known, self.origin)

    def load_raw(self, given: Any, known: Sequence[str]) -> RawTable:
        """Loads all the columns of new rows, unparsed."""
        return self.name_headerless_columns(self.open_source(given, known).read_all())

    def name_headerless_columns(self, loaded: RawTable) -> RawTable:
        """Gives a file that has no header the fitted file's column names, with or without the
        targets."""
        if not loaded.has_generated_names:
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
        return replace(loaded, frame=frame, has_generated_names=False)


def _absent_columns_error(absent: list[str], loaded: RawTable, unused: list[str]) -> InputError:
    nearest = get_close_matches(absent[0], unused, n=1)
    hint = f" Is {nearest[0]!r} meant to be {absent[0]!r}?" if nearest else ""
    return InputError(
        f"{loaded.name or 'The table'} has no column {quoted_list(absent)}, which the model needs."
        f"{hint} Its columns are: {quoted_list(loaded.series_by_name)}."
    )


class ParsedColumn(NamedTuple):
    """A parsed column: the main value of each cell, and all its values by key if a cell holds
    several."""

    main_values: pl.Series
    cell_parts: pl.DataFrame | None = None

    @classmethod
    def from_cells(cls, reader: CellReader, cells: ColumnCells) -> "ParsedColumn":
        values = reader.read(cells)
        main = values[MAIN_VALUE_KEY] if MAIN_VALUE_KEY in values else to_strings(cells.column)
        return cls(main, None if list(values) == [MAIN_VALUE_KEY] else pl.DataFrame(values))


def to_frame_and_parts(
    parsed: dict[str, ParsedColumn],
) -> tuple[pl.DataFrame, dict[str, pl.DataFrame]]:
    """Combines parsed columns into the `frame` and `cell_parts_by_column` of a `Table`."""
    frame = pl.DataFrame({name: one.main_values for name, one in parsed.items()})
    return frame, {
        name: one.cell_parts for name, one in parsed.items() if one.cell_parts is not None
    }


@dataclass(frozen=True, eq=False)
class Table:
    """A parsed table. Each column of `frame` holds numbers, dates, booleans or strings."""

    frame: pl.DataFrame
    # The separate values of each column of multi-valued cells.
    cell_parts_by_column: dict[str, pl.DataFrame]
    name: str | None  # the path as given; None for a frame
    notices: list[Notice]
    layout: Layout
    original_row_count: int  # the number of rows before any subset was taken
    # Positions of blanked rows, such as a row of totals.
    non_data_row_positions: tuple[int, ...] = ()
    positions: Array | None = None  # in the whole table, if this is a batch or a sample of it
    # For each target that is an ordered categorical: its levels, in order.
    target_level_orders: dict[str, list[str]] = field(default_factory=dict)
    derived_columns: frozenset[str] = frozenset()  # features made from related tables

    def find_column_name(self, wanted: Any) -> str:
        """Returns the exact name of the column that the user means, ignoring case, spaces and
        underscores."""
        return find_column(wanted, self.frame.columns)

    def take(self, positions: Array) -> "Table":
        if np.array_equal(positions, np.arange(len(self.frame))):
            return self
        rows = np.asarray(positions, np.int64)
        parts = {name: values[rows] for name, values in self.cell_parts_by_column.items()}
        places = None if self.positions is None else self.positions[rows]
        return replace(
            self,
            frame=self.frame[rows],
            cell_parts_by_column=parts,
            non_data_row_positions=(),
            positions=places,
        )

    def original_positions(self) -> Array:
        """Returns each row's position in the whole table, of which this may be only a part."""
        return np.arange(len(self.frame)) if self.positions is None else self.positions

    def without_non_data_rows(self) -> "Table":
        """Returns the table without its non-data rows, such as totals."""
        return self.take(np.delete(np.arange(len(self.frame)), list(self.non_data_row_positions)))

    def cells_for_reparsing(self, name: str) -> ColumnCells:
        """Returns a column that was left as strings, ready to be parsed by another reader."""
        return ColumnCells(name, self.frame[name], ParseContext(self.layout.reading))

    def weights(self, name: str, role: str = "weight") -> Array:
        column = self.frame[name]
        if not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
            raise InputError(f"The {role} {name!r} must hold numbers.")
        weights = to_float_array(column)
        weights[list(self.non_data_row_positions)] = 0
        if len(bad := np.flatnonzero(~((weights >= 0) & (weights <= MAX_MAGNITUDE)))):
            cell = "empty" if np.isnan(weights[bad[0]]) else weights[bad[0]]
            raise InputError(
                f"The {role} {name!r} is {cell} in row {self.original_positions()[bad[0]] + 1}. "
                f"Give every row a finite {role} of zero or more."
            )
        return weights

    def group_codes(self, name: str) -> Array:
        """Numbers each row's group, in order of appearance. A row with a missing group is a group
        of its own."""
        ranks = to_float_array(self.frame[name].alias("").rank("dense"))
        missing = np.isnan(ranks)
        ranks[missing] = -np.arange(missing.sum())
        _, first, group = np.unique(ranks, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(first))[group]

    def times(self, name: str) -> Array:
        """Returns a column as numbers that sort the rows by time, with NaN where a cell has no
        valid time."""
        column = self.frame[name]
        if column.dtype == pl.String:  # unparsed, like a group or zero-padded digits
            cells = self.cells_for_reparsing(name)
            column = ParsedColumn.from_cells(guess_reader(cells), cells).main_values
            if column.dtype == pl.String:
                column = NumberReader().read(cells)[MAIN_VALUE_KEY]
                column = column if column.count() else DateReader().read(cells)[MAIN_VALUE_KEY]
        return to_float_array(column)

    def required_times(self, name: str) -> Array:
        """Returns the same numbers as `times`, but raises an error if any row has no valid time."""
        times = self.times(name)
        if len(bad := np.flatnonzero(~np.isfinite(times))):
            raise InputError(
                f"The time {name!r} is not a date or a number in {len(bad):,} rows, such as row "
                f"{self.original_positions()[bad[0]] + 1}. Fill them in, remove them, or pass "
                "date_format."
            )
        return times


def to_float_array(column: pl.Series) -> Array:
    """Copies a column to a float array, with dates as seconds since 1970 and NaN for missing
    values."""
    column = dates.to_epoch_seconds(column) if column.dtype.is_temporal() else column
    return column.cast(pl.Float64).to_numpy(writable=True)
