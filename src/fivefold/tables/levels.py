"""Merges spellings of a category's levels, hashes private levels, and matches cells to levels."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import mmh3
import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.tables.cells.boolean import BOOLEAN_BY_YES_NO_WORD
from fivefold.tables.column_names import quoted_list
from fivefold.tables.rows import UNSEEN_LEVEL

_NUMBER_WITH_PADDING_ZEROS = re.compile(r"([-+]?)0*(\d+?)(?:[.,](\d*?)0*)?")
_MAX_LEVELS_FOR_YES_NO = 5  # among more levels, N and Y are just letters
_HASH_HEX_DIGITS = 16
_HASHED_LEVEL_PATTERN = re.compile(r"#[0-9a-f]{64}")
_HASHED_NAME_PATTERN = re.compile(r"#[0-9a-f]{16}")


def fold_case_and_spaces(level: str) -> str:
    """Case-folds a level, collapses its whitespace, and normalises its Unicode to NFC."""
    return " ".join(unicodedata.normalize("NFC", level).casefold().split())


def _normalise_number(level: str) -> str:
    """Returns one spelling for 1, 1.0, 01 and true, which a round trip through a file or frame may
    swap."""
    level = level.strip()
    if number := _NUMBER_WITH_PADDING_ZEROS.fullmatch(level):
        return f"{number[1].strip('+')}{number[2]}.{number[3] or ''}"
    return {"true": "1.", "false": "0."}.get(level.lower(), level)


def _normalise_yes_no(level: str) -> str:
    """Returns one spelling for yes, Y, true and 1, and another for no, N, false and 0."""
    return _normalise_number(str(BOOLEAN_BY_YES_NO_WORD.get(fold_case_and_spaces(level), level)))


# The ways in which a cell may match a level, the strictest first.
_LEVEL_NORMALISERS: tuple[Callable[[str], str], ...] = (
    str,
    str.strip,
    fold_case_and_spaces,
    _normalise_number,
)


def murmur_hash(text: str) -> str:
    """Hashes a string by MurmurHash3 with two seeds, the only string hash that ONNX Runtime can
    compute."""
    data = text.encode(errors="replace")
    return f"{mmh3.hash(data, 0, False):08x}{mmh3.hash(data, 1, False):08x}"


def hash_level(level: str) -> str:
    """Returns what replaces a private level in a saved file: one hash for each way of matching a
    cell."""
    return (
        level
        if is_hashed(level)
        else "#" + "".join(murmur_hash(key(level)) for key in _LEVEL_NORMALISERS)
    )


def is_hashed(level: str) -> bool:
    return bool(_HASHED_LEVEL_PATTERN.fullmatch(level))


def hash_name(name: str) -> str:
    """Returns the single hash that replaces a private name in a saved file. It matches only one
    spelling."""
    return name if is_hashed_name(name) else f"#{murmur_hash(name)}"


def is_hashed_name(name: str) -> bool:
    return bool(_HASHED_NAME_PATTERN.fullmatch(name))


def level_for_display(level: str) -> str:
    """Returns a level for display, with a hashed level shortened to its first eight digits."""
    return level[:9] if is_hashed(level) else level


def spellings_by_level(cells: pl.Series, merge: bool) -> dict[str, list[str]]:
    """Maps each level to its spellings, commonest first, with ties in alphabetical order.

    A level is named after its commonest spelling.
    """
    counts = cells.alias("cell").drop_nulls().value_counts().rows()
    return {
        level: spellings
        for level, (spellings, _) in spellings_and_count_by_level(counts, merge).items()
    }


def spellings_and_count_by_level(
    counts: Sequence[tuple[str, int]], merge: bool
) -> dict[str, tuple[list[str], int]]:
    """Maps each level to its spellings and total count, commonest first, given cell counts."""
    spellings: dict[str, list[str]] = {}
    totals: dict[str, int] = {}
    for cell, count in sorted(counts, key=lambda pair: (-pair[1], pair[0])):
        if cell.strip():
            key = fold_case_and_spaces(cell) if merge else cell
            spellings.setdefault(key, []).append(cell)
            totals[key] = totals.get(key, 0) + count
    order = sorted(spellings, key=lambda key: (-totals[key], spellings[key][0]))
    return {spellings[key][0]: (spellings[key], totals[key]) for key in order}


def merged_spellings_notice(name: str, levels: dict[str, list[str]]) -> list[Notice]:
    merged = [quoted_list(spellings) for spellings in levels.values() if len(spellings) > 1]
    message = (
        f"In {name!r}, these spellings were taken as one level: {'; '.join(merged[:5])}"
        f"{'; and more' if len(merged) > 5 else ''}. To keep them apart, give it the kind category."
    )
    return [Notice("merged_levels", message, (name,))] if merged else []


class LevelLookup:
    """Finds each cell's level: an exact match, or else the only match after normalising."""

    def __init__(self, levels: Sequence[str], keep_case: bool) -> None:
        self.levels = levels
        self.dtype = pl.Enum(levels)
        self.has_hashes = any(map(is_hashed, levels))
        self.normalisers = [
            key for key in _LEVEL_NORMALISERS if not (keep_case and key is fold_case_and_spaces)
        ]
        if len(levels) <= _MAX_LEVELS_FOR_YES_NO and {"0.", "1."} <= set(
            map(_normalise_yes_no, levels)
        ):
            self.normalisers.append(_normalise_yes_no)
        self._position_cache: dict[Callable[[str], str], dict[str, float]] = {}

    def __call__(self, cells: pl.Series) -> Array:
        """Returns the position of each cell's level: `UNSEEN_LEVEL` if it has none, NaN if it is
        missing."""
        cells = cells.alias("")
        found = cells.cast(self.dtype, strict=False)
        codes = found.to_physical().to_numpy().astype(float)
        if found.null_count() > cells.null_count():
            others = np.flatnonzero(np.isnan(codes) & cells.is_not_null().to_numpy())
            spellings = cells.gather(others).to_list()
            answers = {cell: self.position_of_loose_match(cell) for cell in set(spellings)}
            codes[others] = [answers[cell] for cell in spellings]
        return codes

    def position_of_loose_match(self, cell: str) -> float:
        """Returns the position of the level that a cell matches once case, spaces and numbers are
        normalised."""
        if not cell.strip():
            return np.nan
        for normalise in self.normalisers:
            spelling = murmur_hash(normalise(cell)) if self.has_hashes else normalise(cell)
            if spelling in (table := self.positions_by_spelling(normalise)):
                return table[spelling]
        return UNSEEN_LEVEL

    def positions_by_spelling(self, normalise: Callable[[str], str]) -> dict[str, float]:
        """Maps each level, normalised by `normalise`, to its position.

        If any level is hashed, the keys of the result are the hashes of the normalised levels.
        """
        if normalise not in self._position_cache:
            table: dict[str, float] = {}
            for position, level in enumerate(self.levels):
                if normalise in _LEVEL_NORMALISERS and is_hashed(level):
                    spelling = level[1 + _HASH_HEX_DIGITS * _LEVEL_NORMALISERS.index(normalise) :][
                        :_HASH_HEX_DIGITS
                    ]
                else:
                    spelling = (
                        murmur_hash(normalise(level)) if self.has_hashes else normalise(level)
                    )
                table[spelling] = UNSEEN_LEVEL if spelling in table else position
            self._position_cache[normalise] = table
        return self._position_cache[normalise]
