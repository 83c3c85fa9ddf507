"""The levels of a category or target: which spellings are one level, and which level a cell is."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.tables.cells.boolean import YES_NO
from fivefold.tables.names import listed
from fivefold.tables.rows import UNSEEN

_NUMBER = re.compile(r"([-+]?)0*(\d+?)(?:[.,](\d*?)0*)?")
_FEW = 5  # among more levels, N and Y are mere letters


def folded(level: str) -> str:
    """Without case, and without the differences in spaces and accents that nobody sees."""
    return " ".join(unicodedata.normalize("NFC", level).casefold().split())


def _as_value(level: str) -> str:
    """One spelling for 1, 1.0, 01 and true, which a trip through a file or a frame confuses."""
    level = level.strip()
    if number := _NUMBER.fullmatch(level):
        return f"{number[1].strip('+')}{number[2]}.{number[3] or ''}"
    return {"true": "1.", "false": "0."}.get(level.lower(), level)


def _as_truth(level: str) -> str:
    """One spelling for yes, Y, true and 1; and one for their opposites."""
    return _as_value(str(YES_NO.get(folded(level), level)))


def counted(cells: pl.Series, merge: bool) -> dict[str, list[str]]:
    """Each level with its spellings, commonest first, ties by name. The commonest names it."""
    counts = cells.alias("cell").drop_nulls().value_counts().rows()
    spellings: dict[str, list[str]] = {}
    totals: dict[str, int] = {}
    for cell, count in sorted(counts, key=lambda pair: (-pair[1], pair[0])):
        if cell.strip():
            key = folded(cell) if merge else cell
            spellings.setdefault(key, []).append(cell)
            totals[key] = totals.get(key, 0) + count
    order = sorted(spellings, key=lambda key: (-totals[key], spellings[key][0]))
    return {spellings[key][0]: spellings[key] for key in order}


def merged_notice(name: str, levels: dict[str, list[str]]) -> list[Notice]:
    merged = [listed(spellings) for spellings in levels.values() if len(spellings) > 1]
    message = (
        f"In {name!r}, these spellings were taken as one level: {'; '.join(merged[:5])}"
        f"{'; and more' if len(merged) > 5 else ''}. To keep them apart, give it the kind category."
    )
    return [Notice("merged_levels", message, (name,))] if merged else []


class Lookup:
    """Finds a cell's level: the one spelt alike, or else the only one that means the same."""

    def __init__(self, levels: Sequence[str], keep_case: bool) -> None:
        self.levels = levels
        self.dtype = pl.Enum(levels)
        self.keys: list[Callable[[str], str]] = [str.strip, _as_value]
        if not keep_case:
            self.keys.insert(1, folded)
        if len(levels) <= _FEW and {"0.", "1."} <= set(map(_as_truth, levels)):
            self.keys.append(_as_truth)
        self.tables: list[dict[str, float]] = []  # one for each key, filled when first needed

    def __call__(self, cells: pl.Series) -> Array:
        """The position of each cell's level; `UNSEEN` if it has none, NaN for a gap."""
        cells = cells.alias("")
        found = cells.cast(self.dtype, strict=False)
        codes = found.to_physical().to_numpy().astype(float)
        if found.null_count() > cells.null_count():
            others = np.flatnonzero(np.isnan(codes) & cells.is_not_null().to_numpy())
            spellings = cells.gather(others).to_list()
            answers = {cell: self.alike(cell) for cell in set(spellings)}
            codes[others] = [answers[cell] for cell in spellings]
        return codes

    def alike(self, cell: str) -> float:
        """The position of the level that a cell means, though it is spelt otherwise."""
        if not cell.strip():
            return np.nan
        self.tables = self.tables or [self._table(key) for key in self.keys]
        for key, table in zip(self.keys, self.tables, strict=True):
            if key(cell) in table:
                return table[key(cell)]
        return UNSEEN

    def _table(self, key: Callable[[str], str]) -> dict[str, float]:
        table: dict[str, float] = {}
        for position, spelling in enumerate(map(key, self.levels)):
            table[spelling] = UNSEEN if spelling in table else position
        return table
