"""Rows of a table in named columns, before their cells are parsed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from fivefold.errors import InputError, Notice

ColumnTypes = dict[str, pl.DataType]


@dataclass(frozen=True)
class TextFileFormat:
    """The separator and encoding of a text file. Both are None for any other source."""

    separator: str | None = None
    code_page: str | None = None  # the encoding, or None for a Unicode encoding


@dataclass(frozen=True, eq=False)
class RawTable:
    frame: pl.DataFrame
    name: str | None = None  # the path as given, or the URL without its password
    has_column_types: bool = True  # if so, the source's strings are meant as strings
    has_generated_names: bool = False  # whether the names are column_1, ..., as there is no header
    unnamed_columns: Sequence[str] = ()  # the columns whose header cell is empty
    text_format: TextFileFormat = TextFileFormat()
    notices: list[Notice] = field(default_factory=list)  # only a table's last batch has any
    # Positions of blanked rows, such as a row of totals.
    non_data_row_positions: tuple[int, ...] = ()

    @property
    def series_by_name(self) -> dict[str, pl.Series]:
        return self.frame.to_dict()


def join_batches(last: RawTable, frames: Sequence[pl.DataFrame]) -> RawTable:
    """Joins a table's batches into one table, and drops the columns that have no name and no
    values."""
    frame = concat_frames(frames, last.name).rechunk() if len(frames) > 1 else frames[0]
    unnamed = [name for name in last.unnamed_columns if frame[name].count()]
    empty = set(last.unnamed_columns) - set(unnamed)
    kept = pl.DataFrame([column for column in frame if column.name not in empty])
    return replace(last, frame=kept if empty else frame, unnamed_columns=unnamed)


def concat_frames(frames: Sequence[pl.DataFrame], table_name: str | None) -> pl.DataFrame:
    """Concatenates frames, casting each column to a common type, such as float for 1 and 1.5."""
    first, types = frames[0].schema, ColumnTypes()
    if all(frame.schema == first for frame in frames[1:]):
        return pl.concat(frames)
    for frame in frames:
        types = widen_types(types, frame, table_name)
    return pl.concat([cast_to_types(frame, types) for frame in frames])


def widen_types(types: ColumnTypes, frame: pl.DataFrame, table_name: str | None) -> ColumnTypes:
    """Widens the column types so that they also fit one more frame. An all-missing column fits any
    type."""
    frame_types = {
        column.name: column.dtype if _has_values(column) else pl.Null() for column in frame
    }
    for name, kind in frame_types.items():
        if types.get(name, kind) != kind:
            frame_types[name] = _common_type(
                [k for k in (types[name], kind) if k != pl.Null], name, table_name
            )
    return types | frame_types


def cast_to_types(frame: pl.DataFrame, types: ColumnTypes) -> pl.DataFrame:
    """Casts a frame to the given column types, and adds any absent column as nulls."""
    filled = {column.name: column for column in frame if _has_values(column)}
    nothing = pl.repeat(None, len(frame), eager=True)
    return pl.DataFrame(
        {name: filled.get(name, nothing).cast(kind) for name, kind in types.items()}
    )


def _has_values(column: pl.Series) -> bool:
    return not column.is_nan().all() if column.dtype.is_float() else column.count() > 0


def _common_type(kinds: list[pl.DataType], name: str, table_name: str | None) -> pl.DataType:
    if len(kinds) > 1 and all(isinstance(kind, pl.Categorical | pl.Enum) for kind in kinds):
        return pl.Categorical()
    others = [kind for kind in kinds if kind != pl.String]
    try:
        if len({kind.is_temporal() for kind in others}) < 2:  # or dates would become numbers
            empty = [pl.DataFrame(schema={"x": kind}) for kind in kinds]
            return pl.concat(empty, how="vertical_relaxed").dtypes[0]
    except pl.exceptions.PolarsError:
        pass
    raise InputError(
        f"The parts of {table_name} differ in the type of a column: {name!r} is {kinds[0]} and "
        f"then {kinds[-1]}. Save all the parts with the same type."
    )
