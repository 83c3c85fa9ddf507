"""Some rows of a table, in named columns whose cells are not yet interpreted."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from fivefold.errors import InputError, Notice

Types = dict[str, pl.DataType]


@dataclass(frozen=True)
class Origin:
    """How a text file was written. The defaults stand for any other source."""

    separator: str | None = None
    code_page: str | None = None  # the encoding, unless it is one of Unicode's


@dataclass(frozen=True, eq=False)
class RawTable:
    frame: pl.DataFrame
    name: str | None = None  # the path as given, or the URL without its password
    typed: bool = True  # whether a string is known to be meant as a string
    numbered: bool = False  # whether the names are made up, for want of a header
    unnamed: Sequence[str] = ()  # the columns that the header gives no name
    origin: Origin = Origin()
    notices: list[Notice] = field(default_factory=list)  # of a table's batches, the last has them
    nondata: tuple[int, ...] = ()  # rows that were emptied, such as a row of totals

    @property
    def columns(self) -> dict[str, pl.Series]:
        return self.frame.to_dict()


def joined(last: RawTable, frames: Sequence[pl.DataFrame]) -> RawTable:
    """The rows of a table's batches as one, less the columns that have no name and no cell."""
    frame = stacked(frames, last.name).rechunk() if len(frames) > 1 else frames[0]
    unnamed = [name for name in last.unnamed if frame[name].count()]
    empty = set(last.unnamed) - set(unnamed)
    kept = pl.DataFrame([column for column in frame if column.name not in empty])
    return replace(last, frame=kept if empty else frame, unnamed=unnamed)


def stacked(frames: Sequence[pl.DataFrame], owner: str | None) -> pl.DataFrame:
    """Batches may differ in a column's type, as 1 and 1.5 do."""
    first, types = frames[0].schema, Types()
    if all(frame.schema == first for frame in frames[1:]):
        return pl.concat(frames)
    for frame in frames:
        types = widened(types, frame, owner)
    return pl.concat([conformed(frame, types) for frame in frames])


def widened(types: Types, frame: pl.DataFrame, owner: str | None) -> Types:
    """The types that suit one more batch too. A column with no cell has no say."""
    own = {column.name: column.dtype if _has_cells(column) else pl.Null() for column in frame}
    for name, kind in own.items():
        if types.get(name, kind) != kind:
            own[name] = _common_type([k for k in (types[name], kind) if k != pl.Null], name, owner)
    return types | own


def conformed(frame: pl.DataFrame, types: Types) -> pl.DataFrame:
    filled = {column.name: column for column in frame if _has_cells(column)}
    nothing = pl.repeat(None, len(frame), eager=True)
    return pl.DataFrame(
        {name: filled.get(name, nothing).cast(kind) for name, kind in types.items()}
    )


def _has_cells(column: pl.Series) -> bool:
    return not column.is_nan().all() if column.dtype.is_float() else column.count() > 0


def _common_type(kinds: list[pl.DataType], name: str, owner: str | None) -> pl.DataType:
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
        f"The parts of {owner} differ in the type of a column: {name!r} is {kinds[0]} and then "
        f"{kinds[-1]}. Write them alike."
    )
