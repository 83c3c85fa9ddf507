"""What every reader of cells is, and how one is chosen for a column."""

from collections.abc import Sequence
from typing import ClassVar, Self

import polars as pl

from fivefold.tables import numbers
from fivefold.tables.cells.column import Cells, without
from fivefold.tables.rows import Kind

MAIN = ""  # the key of the value that stands for the whole cell
_SORTS: list[type["Reader"]] = []


class Reader:
    """A frozen dataclass whose fields are fixed at fit. `str` says how it reads, in words."""

    rank: ClassVar[int]  # readers are asked in this order, and the first that accepts reads
    kind: ClassVar[Kind | None] = None  # the kind, in `kinds`, that asks for it
    takes_floats: ClassVar[bool] = False  # whether it may accept a column that is typed so

    def __init_subclass__(cls) -> None:
        _SORTS.append(cls)
        _SORTS.sort(key=lambda sort: sort.rank)

    @classmethod
    def detect(cls, cells: Cells) -> Self | None:
        """The reader for this column, if the column is of this sort."""
        raise NotImplementedError

    def parse(self, cells: Cells) -> dict[str, pl.Series]:
        """Values by key, each with one for every row: null where the cell gives none."""
        raise NotImplementedError

    @property
    def unit_names(self) -> tuple[str, ...]:
        """Of its values, for a reader of a report."""
        return ()

    def choose(self, values: pl.DataFrame) -> Sequence[str]:
        """The keys of the features, given the values of the training rows."""
        return values.columns

    def features(self, values: pl.DataFrame, keys: Sequence[str]) -> list[pl.Series]:
        """The features with the keys that `choose` gave."""
        return [values.get_column(key) for key in keys]

    def unseen(self, values: pl.DataFrame, keys: Sequence[str]) -> int:
        """How many cells hold something that those features know nothing of."""
        return 0

    def read(self, cells: Cells) -> dict[str, pl.Series]:
        """`parse`, counting the cells that gave nothing and leaving out the user's markers."""
        values = self.parse(cells)
        first = next(iter(values.values()))
        if first.count() < cells.column.count():
            failed = pl.DataFrame(values).select(pl.all_horizontal(pl.all().is_null())).to_series()
            if len(unread := cells.spread(cells.distinct).filter(failed).drop_nulls()):
                cells.context.unreadable[cells.name] = unread
        if (markers := cells.context.reading.missing) and self.kind == "number" and MAIN in values:
            marked = numbers.parse(pl.Series(markers), ".").cast(pl.Float64).drop_nulls().to_list()
            values[MAIN] = without(first, first.cast(pl.Float64).is_in(marked))  # -200 is -200,0
        return values


def detect(cells: Cells, among: Sequence[type[Reader]]) -> Reader | None:
    """The first reader that accepts the column."""
    found = (sort.detect(cells) for sort in among)
    return next(filter(None, found), None)


def guess(cells: Cells) -> Reader:
    """The reader for whatever the column holds."""
    floats = cells.given.dtype.is_float()  # a wide table has thousands of such columns
    reader = detect(cells, [sort for sort in _SORTS if sort.takes_floats] if floats else _SORTS)
    assert reader is not None, "the last reader accepts any column"
    return reader


def sorts(kind: Kind) -> list[type[Reader]]:
    """The readers that a kind asks for."""
    return [sort for sort in _SORTS if sort.kind == kind]
