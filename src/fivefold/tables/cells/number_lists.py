"""Reads several numbers in one cell: (40.71, -74.01), [0.12, -0.5, 0.3], 120/80, 10 x 20 cm."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.tables import limits, numbers
from fivefold.tables.cells.column import MAX_CATEGORY_LIKE_VALUES, MISSING_PATTERN, ColumnCells
from fivefold.tables.cells.reader import CellReader
from fivefold.tables.column_names import is_named_like_code

_BRACKETED_PATTERN = r"(?s)^(?i:point\s*|array\()?(?:\(.*\)|\[.*\]\)?|\{.*\})$"
# Brackets, NumPy's names for types, the keys of a dict, and a unit that follows all the numbers.
_TEXT_TO_STRIP_PATTERN = (
    r"""(?i)^point|array\(|np\.\w+\(|['"]?[a-z_]\w*['"]?\s?[:=]|[()\[\]{}°]"""
    r"|\s*(?:[cm]?m|in|px|mmhg)$"
)
_SEPARATORS = (";", r"\|", r",\s", ",", r"[x×*]", "/", r"\s")
_SAMPLE_CELLS = 50  # kept small, as a cell may hold thousands of numbers
_MAX_RAGGED_LIST_LENGTH = 20  # later positions are empty in most rows
_MIN_SHARE_OF_CELLS_IN_FORMAT = 0.9  # of the cells; the rest are typos


@dataclass(frozen=True)
class NumberListReader(CellReader):
    """Reads a list of numbers as one feature for each position.

    Lists of varying length also give their length and their mean as features.
    """

    separator: str  # a regular expression
    length: int
    ragged: bool = False

    rank, kind = 70, "number"

    @classmethod
    def detect(cls, cells: ColumnCells) -> Self | None:
        if not cells.most_have_digits or cells.looks_like_amounts:
            return None
        if cells.share_matching(r"\d[^,;|/x×*\s]*[,;|/x×*\s]\D*\d|^\[") < 0.5:
            return None
        sample = cells.sample.head(_SAMPLE_CELLS).unique(maintain_order=True)
        bracketed = cells.share_matching(_BRACKETED_PATTERN) >= _MIN_SHARE_OF_CELLS_IN_FORMAT
        for separator in _SEPARATORS:
            items = _split_into_items(sample, separator)
            if (items.list.len() > 1).any() and _items_to_numbers(
                items
            ).count() >= _MIN_SHARE_OF_CELLS_IN_FORMAT * len(items):
                break
        else:
            return None
        lengths = (
            _items_to_numbers(_split_into_items(cells.sample, separator)).list.len().drop_nulls()
        )
        usual = lengths.mode().max()
        ragged = (lengths == usual).sum() < _MIN_SHARE_OF_CELLS_IN_FORMAT * len(lengths)
        whole = not sample.str.contains(r"\d[.,]\d" if separator != "," else r"\.").any()
        if whole and (ragged or cells.distinct.count() <= MAX_CATEGORY_LIKE_VALUES):
            return None  # a set of numbered labels, or levels
        if not bracketed and (ragged or _are_codes(cells, separator, whole)):
            return None
        length = min(int(lengths.to_numpy().max()), _MAX_RAGGED_LIST_LENGTH) if ragged else usual
        if not isinstance(length, int) or length < 2:
            return None
        limits.check_limit("cells", length * len(cells.column), f"The column {cells.name!r}")
        return cls(separator, length, ragged)

    def parse(self, cells: ColumnCells) -> dict[str, pl.Series]:
        lists = _parse_number_lists(cells, self.separator)
        if not self.ragged:
            fits = pl.first().list.len() == self.length
            lists = lists.to_frame().select(pl.when(fits).then(pl.first())).to_series()
        places = {str(j): pl.first().list.get(j, null_on_oob=True) for j in range(self.length)}
        whole = {"length": pl.first().list.len(), "mean": pl.first().list.mean()}
        values = lists.to_frame().select(**places, **(whole if self.ragged else {}))
        return {column.name: cells.expand_to_rows(column) for column in values}

    def __str__(self) -> str:
        return "list of numbers" if self.ragged else f"{self.length} numbers"


def _parse_number_lists(cells: ColumnCells, separator: str) -> pl.Series:
    """Parses each distinct cell as a list of numbers. New rows may use another usual separator."""
    lists = _items_to_numbers(_split_into_items(cells.distinct, separator))
    if lists.count() < cells.distinct.count() and not cells.context.is_fitting:
        other = _items_to_numbers(_split_into_items(cells.distinct, r"[,;]|\s"))
        lists = lists.zip_with(lists.is_not_null(), other)
    return lists


def _split_into_items(strings: pl.Series, separator: str) -> pl.Series:
    strings = numbers.normalise_characters(strings).str.replace_all(r"([\d.]+)°?\s?[SW]\b", "-$1")
    strings = strings.str.replace_all(r"(\d)°?\s?[NE]\b([^-+]|$)", "$1$2")
    inside = strings.str.replace_all(_TEXT_TO_STRIP_PATTERN, "").str.strip_chars()
    return inside.str.replace_all(rf"\s*(?:{separator})\s*", "\0").str.split("\0")


def _items_to_numbers(items: pl.Series) -> pl.Series:
    """Converts lists of strings to lists of numbers. A list with an unreadable item is null."""
    item = pl.element().str.replace(",", ".", literal=True)
    number = item.cast(pl.Float64, strict=False).fill_nan(None)
    fine = pl.first().list.eval(number.is_not_null() | item.str.contains(MISSING_PATTERN))
    lists = pl.when(fine.list.all()).then(pl.first().list.eval(number))
    return items.to_frame().select(lists).to_series()


def _are_codes(cells: ColumnCells, separator: str, whole: bool) -> bool:
    """Whether the cells look like telephone numbers, file numbers or dates, and not like lists."""
    if is_named_like_code(cells.name) or cells.share_matching(r"(?:^|[^\d.,])0\d|^\+") > 0:
        return True
    if separator == "/":
        return (
            cells.share_matching(r"^[\d.]{1,3}\s?/\s?[\d.]{1,3}\D*$")
            < _MIN_SHARE_OF_CELLS_IN_FORMAT
        )
    return separator == r"\s" and (whole or cells.share_matching(r"^[-\d]+\s") == 1)
