"""Which columns a model uses and as what. It is learned from training rows alone."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.tables import dates, levels
from fivefold.tables.kinds import is_constant, is_identifier, is_text, named_as_identifier
from fivefold.tables.names import about, about_cells, listed
from fivefold.tables.rows import LARGEST, UNSEEN, Column, Kind, Rows
from fivefold.tables.table import Table

_LEFT_OUT = {
    "identifier": "Left out as naming or counting the rows: {}. To use one, give it a kind.",
    "constant": "Left out as the same in every training row: {}. Drop them to silence this.",
}


@dataclass(frozen=True)
class Schema:
    kinds: dict[str, Kind]  # of every column of the table
    columns: tuple[Column, ...]  # those that are used
    keep_case: tuple[str, ...] = ()  # categories in which AA and aa differ

    @classmethod
    def learn(cls, table: Table, exclude: Collection[str]) -> tuple["Schema", list[Notice]]:
        given, notices = table.layout.kinds, []
        used: dict[str, Column] = {}
        left_out: dict[str, list[str]] = {code: [] for code in _LEFT_OUT}
        for cells in table.frame:
            name = cells.name
            if name in exclude or given.get(name) == "ignored":
                continue
            if name not in given and is_identifier(cells, table):
                left_out["identifier"].append(name)
                continue
            column, found = _column(cells, given.get(name), merge=table.name is not None)
            notices += found
            if column is None:
                left_out["constant"].append(name)
            else:
                used[name] = column
        if not used:  # with nothing else to go by, x = 1, 2, 3, ... is meant as a number
            for name in left_out["identifier"][:1]:
                if table.frame[name].dtype.is_numeric() and not named_as_identifier(name):
                    used[name] = Column(left_out["identifier"].pop(0), "number")
        if not used:
            causes = [f"{listed(names)} ({code})" for code, names in left_out.items() if names]
            raise InputError(
                f"There is no usable column to learn from. Left out: {'; '.join(causes)}. "
                "Add columns, or give one a kind."
                if causes
                else "There is no usable column to learn from: all are the target or left out."
            )
        for code, names in left_out.items():
            notices += about(code, names, _LEFT_OUT[code])
        kinds = {n: used[n].kind if n in used else "ignored" for n in table.frame.columns}
        keep_case = tuple(name for name in used if given.get(name) == "category")
        return cls(kinds, tuple(used.values()), keep_case), notices

    @cached_property
    def _lookups(self) -> dict[str, levels.Lookup]:
        return {
            column.name: levels.Lookup(column.levels, column.name in self.keep_case)
            for column in self.columns
            if column.kind == "category"
        }

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_lookups"}

    def rows(self, table: Table) -> tuple[Rows, list[Notice]]:
        """The table as one matrix, and notices that count the cells that could not be used."""
        parts, texts, unseen = {}, [np.empty(0, object)], {}
        for column in self.columns:
            cells = table.frame.get_column(column.name)
            if column.kind == "category":
                codes = self._lookups[column.name](cells.cast(pl.String))
                unseen[column.name] = int(np.count_nonzero(codes == UNSEEN))
                cells = pl.Series(codes)
            elif column.kind == "text":
                strings = np.array([(cell or "").strip() for cell in cells.to_list()], object)
                present, start = strings != "", sum(map(len, texts))
                texts.append(strings[present])
                cells = pl.Series(np.where(present, start + np.cumsum(present) - 1, np.nan))
            elif column.kind == "date":
                cells = dates.seconds(cells)
            parts[column.name] = cells.cast(pl.Float64)
        values = pl.DataFrame(parts).to_numpy(order="c", writable=True)
        huge = dict(zip(parts, _blank_huge(values), strict=False))
        notices = about_cells(
            "unseen", unseen, "held a level unseen in training, which tells the model nothing."
        ) + about_cells(
            "non_finite", huge, "held infinity or a number beyond 1e38, taken as a gap. Check them."
        )
        return Rows(self.columns, values, np.concatenate(texts)), notices


def _column(cells: pl.Series, kind: Kind | None, merge: bool) -> tuple[Column | None, list[Notice]]:
    """What the cells are; None if they are all the same."""
    name = cells.name
    if cells.dtype.is_numeric() or cells.dtype.is_temporal():
        column = Column(name, "date" if cells.dtype.is_temporal() else "number")
        return None if is_constant(cells) else column, []
    cells = cells.cast(pl.String)
    if kind == "text" or (kind is None and is_text(cells)):
        return Column(name, "text") if cells.n_unique() > 1 else None, []
    found = levels.counted(cells, merge and kind is None)
    if len(found) == 1:
        varies = cells.alias("").is_in(*found.values()).sum() < len(cells)
    else:
        varies = len(found) > 1
    column = Column(name, "category", tuple(found))
    return column if varies else None, levels.merged_notice(name, found)


def _blank_huge(values: Array) -> list[int]:
    """Turn what is beyond `LARGEST` into gaps, in place. If there is any, count it by column."""
    flat = values.ravel()
    if max(np.fmax.reduce(flat, initial=0), -np.fmin.reduce(flat, initial=0)) <= LARGEST:
        return []
    huge = (values > LARGEST) | (values < -LARGEST)
    values[huge] = np.nan
    return list(map(int, huge.sum(axis=0)))
