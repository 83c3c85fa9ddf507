"""Reads several numbers in one cell: (40.71, -74.01), [0.12, -0.5, 0.3], 120/80, 10 x 20 cm."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.tables import limits, numbers
from fivefold.tables.cells.column import FEW_VALUES, MISSING, Cells
from fivefold.tables.cells.reader import Reader
from fivefold.tables.names import named_as_code

_BRACKETED = r"(?s)^(?i:point\s*|array\()?(?:\(.*\)|\[.*\]\)?|\{.*\})$"
# Brackets, NumPy's names for types, the keys of a dict, and a unit that follows all the numbers.
_WRAPPING = (
    r"""(?i)^point|array\(|np\.\w+\(|['"]?[a-z_]\w*['"]?\s?[:=]|[()\[\]{}°]"""
    r"|\s*(?:[cm]?m|in|px|mmhg)$"
)
_SEPARATORS = (";", r"\|", r",\s", ",", r"[x×*]", "/", r"\s")
_GLANCE = 50  # kept small, as a cell may hold thousands of numbers
_MOST_RAGGED = 20  # later positions are empty in most rows
_NEARLY_ALL = 0.9  # of the cells; the rest are typos


@dataclass(frozen=True)
class Numbers(Reader):
    """Reads a list of numbers as one feature for each position.

    Lists of varying length also give their length and their mean as features.
    """

    separator: str  # a regular expression
    length: int
    ragged: bool = False

    rank, kind = 70, "number"

    @classmethod
    def detect(cls, cells: Cells) -> Self | None:
        if not cells.has_figures or cells.looks_numeric:
            return None
        if cells.share(r"\d[^,;|/x×*\s]*[,;|/x×*\s]\D*\d|^\[") < 0.5:
            return None
        sample = cells.sample.head(_GLANCE).unique(maintain_order=True)
        bracketed = cells.share(_BRACKETED) >= _NEARLY_ALL
        for separator in _SEPARATORS:
            items = _items(sample, separator)
            if (items.list.len() > 1).any() and _parsed(items).count() >= _NEARLY_ALL * len(items):
                break
        else:
            return None
        lengths = _parsed(_items(cells.sample, separator)).list.len().drop_nulls()
        usual = lengths.mode().max()
        ragged = (lengths == usual).sum() < _NEARLY_ALL * len(lengths)
        whole = not sample.str.contains(r"\d[.,]\d" if separator != "," else r"\.").any()
        if whole and (ragged or cells.distinct.count() <= FEW_VALUES):
            return None  # a set of numbered labels, or levels
        if not bracketed and (ragged or _are_codes(cells, separator, whole)):
            return None
        length = min(int(lengths.to_numpy().max()), _MOST_RAGGED) if ragged else usual
        if not isinstance(length, int) or length < 2:
            return None
        limits.check("cells", length * len(cells.column), f"The column {cells.name!r}")
        return cls(separator, length, ragged)

    def parse(self, cells: Cells) -> dict[str, pl.Series]:
        lists = _lists(cells, self.separator)
        if not self.ragged:
            fits = pl.first().list.len() == self.length
            lists = lists.to_frame().select(pl.when(fits).then(pl.first())).to_series()
        places = {str(j): pl.first().list.get(j, null_on_oob=True) for j in range(self.length)}
        whole = {"length": pl.first().list.len(), "mean": pl.first().list.mean()}
        values = lists.to_frame().select(**places, **(whole if self.ragged else {}))
        return {column.name: cells.spread(column) for column in values}

    def __str__(self) -> str:
        return "list of numbers" if self.ragged else f"{self.length} numbers"


def _lists(cells: Cells, separator: str) -> pl.Series:
    """Parses each distinct cell as a list of numbers. New rows may use another usual separator."""
    lists = _parsed(_items(cells.distinct, separator))
    if lists.count() < cells.distinct.count() and not cells.context.fitting:
        other = _parsed(_items(cells.distinct, r"[,;]|\s"))
        lists = lists.zip_with(lists.is_not_null(), other)
    return lists


def _items(strings: pl.Series, separator: str) -> pl.Series:
    strings = numbers.normalised(strings).str.replace_all(r"([\d.]+)°?\s?[SW]\b", "-$1")
    strings = strings.str.replace_all(r"(\d)°?\s?[NE]\b([^-+]|$)", "$1$2")
    inside = strings.str.replace_all(_WRAPPING, "").str.strip_chars()
    return inside.str.replace_all(rf"\s*(?:{separator})\s*", "\0").str.split("\0")


def _parsed(items: pl.Series) -> pl.Series:
    """Converts lists of strings to lists of numbers. A list with an unreadable item is null."""
    item = pl.element().str.replace(",", ".", literal=True)
    number = item.cast(pl.Float64, strict=False).fill_nan(None)
    fine = pl.first().list.eval(number.is_not_null() | item.str.contains(MISSING))
    lists = pl.when(fine.list.all()).then(pl.first().list.eval(number))
    return items.to_frame().select(lists).to_series()


def _are_codes(cells: Cells, separator: str, whole: bool) -> bool:
    """Whether the cells look like telephone numbers, file numbers or dates, and not like lists."""
    if named_as_code(cells.name) or cells.share(r"(?:^|[^\d.,])0\d|^\+") > 0:
        return True
    if separator == "/":
        return cells.share(r"^[\d.]{1,3}\s?/\s?[\d.]{1,3}\D*$") < _NEARLY_ALL
    return separator == r"\s" and (whole or cells.share(r"^[-\d]+\s") == 1)
