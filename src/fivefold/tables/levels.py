"""The levels of a category or target: which spellings are one level, and which level a cell is."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import mmh3
import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.tables.cells.boolean import YES_NO
from fivefold.tables.names import listed
from fivefold.tables.rows import UNSEEN

_NUMBER = re.compile(r"([-+]?)0*(\d+?)(?:[.,](\d*?)0*)?")
_FEW = 5  # among more levels, N and Y are mere letters
_DIGITS = 16  # of a hash, in hexadecimal
_HASHED, _TAG = re.compile(r"#[0-9a-f]{64}"), re.compile(r"#[0-9a-f]{16}")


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


# The ways in which a cell may match a level, the strictest first.
_KEYS: tuple[Callable[[str], str], ...] = (str, str.strip, folded, _as_value)


def digest(text: str) -> str:
    """MurmurHash3 with two seeds: the one hash of a string that ONNX Runtime can also compute."""
    data = text.encode(errors="replace")
    return f"{mmh3.hash(data, 0, False):08x}{mmh3.hash(data, 1, False):08x}"


def hashed(level: str) -> str:
    """What stands for a level in a file: a hash for each way in which a cell may match it."""
    return level if is_hashed(level) else "#" + "".join(digest(key(level)) for key in _KEYS)


def is_hashed(level: str) -> bool:
    return bool(_HASHED.fullmatch(level))


def tag(name: str) -> str:
    """What stands in a file for a name that has only one spelling."""
    return name if is_tag(name) else f"#{digest(name)}"


def is_tag(name: str) -> bool:
    return bool(_TAG.fullmatch(name))


def shown(level: str) -> str:
    return level[:9] if is_hashed(level) else level


def counted(cells: pl.Series, merge: bool) -> dict[str, list[str]]:
    """Each level with its spellings, commonest first, ties by name. The commonest names it."""
    counts = cells.alias("cell").drop_nulls().value_counts().rows()
    return {level: own for level, (own, _) in ranked(counts, merge).items()}


def ranked(counts: Sequence[tuple[str, int]], merge: bool) -> dict[str, tuple[list[str], int]]:
    """As `counted`, from pairs of a cell and its count; with each level's count."""
    spellings: dict[str, list[str]] = {}
    totals: dict[str, int] = {}
    for cell, count in sorted(counts, key=lambda pair: (-pair[1], pair[0])):
        if cell.strip():
            key = folded(cell) if merge else cell
            spellings.setdefault(key, []).append(cell)
            totals[key] = totals.get(key, 0) + count
    order = sorted(spellings, key=lambda key: (-totals[key], spellings[key][0]))
    return {spellings[key][0]: (spellings[key], totals[key]) for key in order}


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
        self.has_hashes = any(map(is_hashed, levels))
        self.keys = [key for key in _KEYS if not (keep_case and key is folded)]
        if len(levels) <= _FEW and {"0.", "1."} <= set(map(_as_truth, levels)):
            self.keys.append(_as_truth)
        self._tables: dict[Callable[[str], str], dict[str, float]] = {}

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
        for key in self.keys:
            spelling = digest(key(cell)) if self.has_hashes else key(cell)
            if spelling in (table := self.table(key)):
                return table[spelling]
        return UNSEEN

    def table(self, key: Callable[[str], str]) -> dict[str, float]:
        """The position of each level by its key; or if any level is hashed, by the key's hash."""
        if key not in self._tables:
            table: dict[str, float] = {}
            for position, level in enumerate(self.levels):
                if key in _KEYS and is_hashed(level):
                    spelling = level[1 + _DIGITS * _KEYS.index(key) :][:_DIGITS]
                else:
                    spelling = digest(key(level)) if self.has_hashes else key(level)
                table[spelling] = UNSEEN if spelling in table else position
            self._tables[key] = table
        return self._tables[key]
