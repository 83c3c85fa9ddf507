"""Lengths of time: 63 min, 35h 30m, 1:30:00, 2 days 03:00:00, PT1H30M."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.tables import numbers
from fivefold.tables.cells.column import Cells
from fivefold.tables.cells.number import Number, reads_well
from fivefold.tables.cells.reader import MAIN, Reader
from fivefold.tables.units import WITHOUT_UNIT, meaning

_TERM = rf"({numbers.FIGURES})\s*([a-zµμ]+)\.?"
_WHOLE = rf"^(?:{_TERM}(?:[\s,:]|and\b)*)+$"
# A unit of time that is no letter of a code, as the D of seat 12D is; or a clock; or ISO 8601.
_SIGN = (
    r"\d\s*(?:[hdsy]|[mµμn]s|(?i:(?:milli|m)?sec|min|mn|hr|hour|std|day|wk|week|mo|mth|yr|year)[a-z]*)"
    r"(?:[^a-zA-Z/]|$)|^-?\d+:[0-5]\d(?::[0-5]\d)?(?:\.\d+)?$|^PT?[\d.]+[YMWDHS]|\dH\s?\d+M"
)
_RESPELT = [
    (r"^p((?:[\d.]+y)?[\d.]+)m", "p${1}mo"),  # ISO 8601's months come before its T
    (r"^p((?:[\d.]+(?:y|mo|w|d))*)t?", "$1"),
    (r"\+?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)$", "${1}h${2}min${3}s"),
    (r"(\d+):([0-5]\d)(?:\s*(?:h|hrs?|hours?))?$", "${1}h${2}min"),
    (r"(\d+):([0-5]\d)\s*min(?:ute)?s?$", "${1}min${2}s"),
    (r"^(\d+):([0-5]\d\.\d+)$", "${1}min${2}s"),  # a lap
    (r"(\d\s*h)\s*([0-5]\d)$", "${1}${2}min"),
    (r"(\d\s*m(?:in)?)\s*([0-5]\d)$", "${1}${2}s"),
]
_LONG = meaning("week").size


@dataclass(frozen=True)
class Duration(Reader):
    """In the column's unit if it has only one, and otherwise in seconds."""

    unit: str
    m: str  # what m stands for: months beside years, and otherwise minutes
    number: Number

    rank, kind = 50, "number"

    @classmethod
    def detect(cls, cells: Cells) -> Self | None:
        if cells.given.dtype == pl.Duration:
            return cls("s", "min", Number())
        if not cells.has_figures or cells.share(_SIGN) == 0:
            return None
        if 2 * _terms(cells.sample)["row"].n_unique() <= len(cells.sample):
            return None
        terms = cells.once(_all_terms)
        words = set(terms["word"])
        sizes = [size for word in words - {"m"} if (size := _seconds(word, "min"))]
        m = "months" if sizes and min(sizes) >= _LONG else "min"
        commonest = terms["word"].value_counts().sort("count", "word")["word"]
        units = {size: word for word in commonest if (size := _seconds(word, m))}
        if not units or (words == {"s"} and terms["amount"].str.contains(r"^\d*0$").all()):
            return None  # the 1980s, or people in their 20s
        unit = next(iter(units.values())) if len(units) == 1 else "s"
        unit = {"m": m, "w": "weeks"}.get(unit, unit)
        reader = cls(unit, m, Number.fit(cells.within(terms["amount"])))
        return reader if reads_well(cells, reader._summed(cells)) else None

    def parse(self, cells: Cells) -> dict[str, pl.Series]:
        if cells.given.dtype == pl.Duration:
            return {MAIN: cells.column / meaning(self.unit).size}
        if cells.column.dtype.is_numeric():
            return {MAIN: cells.column}
        if cells.context.fitting and cells.distinct.str.contains(r"^[\d.]*[1-9][\d.]*$").any():
            cells.doubt("mixed_units", WITHOUT_UNIT.format("{}", self.unit))
        return {MAIN: cells.spread(self._summed(cells))}

    def __str__(self) -> str:
        return f"duration, in {'seconds' if self.unit == 's' else self.unit}"

    def _summed(self, cells: Cells) -> pl.Series:
        """A value for each distinct cell. A number alone is in the column's unit."""
        terms, size = cells.once(_all_terms), meaning(self.unit).size
        factors = {w: (s := _seconds(w, self.m)) and s / size for w in terms["word"].unique()}
        amounts = self.number.parse(cells.within(terms["amount"]))[MAIN].cast(pl.Float64)
        factor = pl.col("word").replace_strict(factors, default=None, return_dtype=pl.Float64)
        part = pl.col("part")
        sums = terms.with_columns(part=factor * amounts).group_by("row")
        totals = sums.agg(pl.when(~part.has_nulls()).then(part.sum())).sort("row")
        values = numbers.plain(cells.distinct).cast(pl.Float64)
        values = values.scatter(totals["row"], totals["part"].round_sig_figs(numbers.EXACT_DIGITS))
        negative = cells.distinct.str.contains(r"^[-−].*[a-zA-Z:]").fill_null(False)
        return values.zip_with(~negative, -values.abs())


def _seconds(word: str, m: str) -> float | None:
    unit = meaning({"m": m, "w": "week"}.get(word, word))
    return unit.size if unit.dimension == "time" else None


def _all_terms(cells: Cells) -> pl.DataFrame:
    return _terms(cells.distinct)


def _terms(strings: pl.Series) -> pl.DataFrame:
    """The `row`, `amount` and `word` of each term, in the strings that are all such terms."""
    cell = pl.col("cell").str.to_lowercase().str.strip_chars_start("-−")
    for pattern, spelling in _RESPELT:
        cell = cell.str.replace(pattern, spelling)
    frame = strings.to_frame("cell").with_row_index("row").with_columns(cell)
    frame = frame.filter(pl.col("cell").str.contains(_WHOLE))
    frame = frame.with_columns(pl.col("cell").str.extract_all(_TERM)).explode("cell")
    pieces = pl.col("cell").str.extract_groups(_TERM).struct.rename_fields(["amount", "word"])
    return frame.with_columns(pieces).unnest("cell")
