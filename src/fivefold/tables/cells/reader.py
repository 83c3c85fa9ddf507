"""The base class of the cell readers, and how a reader is chosen for a column."""

from collections.abc import Sequence
from typing import ClassVar, Self

import polars as pl

from fivefold.tables import numbers
from fivefold.tables.cells.column import ColumnCells, null_where
from fivefold.tables.rows import Kind

MAIN_VALUE_KEY = ""  # in a reader's output, the key of the value that stands for the whole cell
_READER_CLASSES: list[type["CellReader"]] = []


class CellReader:
    """Parses one type of cell, such as dates or amounts.

    Each subclass is a frozen dataclass whose fields are fixed at fit. `str(reader)` describes in
    words how it reads a column.
    """

    rank: ClassVar[int]  # readers are tried from the lowest rank, and the first to accept is used
    kind: ClassVar[Kind | None] = None  # the value in the `kinds` option that selects this reader
    accepts_floats: ClassVar[bool] = False  # whether it may accept a column of float dtype

    def __init_subclass__(cls) -> None:
        _READER_CLASSES.append(cls)
        _READER_CLASSES.sort(key=lambda reader_class: reader_class.rank)

    @classmethod
    def detect(cls, cells: ColumnCells) -> Self | None:
        """Returns a reader fitted to the column, or None if the column is not of this type."""
        raise NotImplementedError

    def parse(self, cells: ColumnCells) -> dict[str, pl.Series]:
        """Returns named series of parsed values, with null for each cell that cannot be read."""
        raise NotImplementedError

    @property
    def unit_names(self) -> tuple[str, ...]:
        """The units of the parsed values, as a report shows them."""
        return ()

    def choose_feature_keys(self, values: pl.DataFrame) -> Sequence[str]:
        """Returns the keys of the features to make, given the training rows' parsed values."""
        return values.columns

    def features(self, values: pl.DataFrame, keys: Sequence[str]) -> list[pl.Series]:
        """Returns the feature columns for the keys that `choose_feature_keys` gave."""
        return [values.get_column(key) for key in keys]

    def count_unseen_labels(self, values: pl.DataFrame, keys: Sequence[str]) -> int:
        """Counts the cells that hold a label which none of the chosen features covers."""
        return 0

    def read(self, cells: ColumnCells) -> dict[str, pl.Series]:
        """Parses the cells, records unreadable ones, and nulls the user's missing-value codes."""
        values = self.parse(cells)
        first = next(iter(values.values()))
        if first.count() < cells.column.count():
            failed = pl.DataFrame(values).select(pl.all_horizontal(pl.all().is_null())).to_series()
            if len(unread := cells.expand_to_rows(cells.distinct).filter(failed).drop_nulls()):
                cells.context.unreadable_cells[cells.name] = unread
        if (
            (markers := cells.context.read_settings.missing)
            and self.kind == "number"
            and MAIN_VALUE_KEY in values
        ):
            marked = numbers.parse(pl.Series(markers), ".").cast(pl.Float64).drop_nulls().to_list()
            # Codes are compared as numbers, so that -200 also matches -200,0.
            values[MAIN_VALUE_KEY] = null_where(first, first.cast(pl.Float64).is_in(marked))
        return values


def first_matching_reader(
    cells: ColumnCells, among: Sequence[type[CellReader]]
) -> CellReader | None:
    """Returns the first of the given readers that accepts the column, fitted to it."""
    found = (reader_class.detect(cells) for reader_class in among)
    return next(filter(None, found), None)


def guess_reader(cells: ColumnCells) -> CellReader:
    """Tries every reader in order of rank, and returns the first that accepts the column."""
    floats = cells.raw.dtype.is_float()  # a wide table has thousands of such columns
    reader = first_matching_reader(
        cells,
        [reader_class for reader_class in _READER_CLASSES if reader_class.accepts_floats]
        if floats
        else _READER_CLASSES,
    )
    assert reader is not None, "the last reader accepts any column"
    return reader


def readers_for_kind(kind: Kind) -> list[type[CellReader]]:
    """Returns the reader classes that can read a column of the given kind."""
    return [reader_class for reader_class in _READER_CLASSES if reader_class.kind == kind]
