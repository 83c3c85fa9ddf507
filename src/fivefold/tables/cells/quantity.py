"""A number with a unit, a currency or a scale: 575.1 kg, €2.27M, 5 ft 11 in."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.tables import numbers
from fivefold.tables.cells.column import FEW_VALUES, Cells
from fivefold.tables.cells.number import Number, reads_well, says_more
from fivefold.tables.cells.reader import MAIN, Reader
from fivefold.tables.names import named_as_code
from fivefold.tables.units import CURRENCY, SCALE_WORDS, SCALES, WITHOUT_UNIT, Unit, meaning

_UNIT = r"""[^0-9\s.,:;+\-–−()\[\]<>=|@\#_&] [^0-9,;|()]{0,24}? (?:[23]|100\s?km)?"""
_QUANTITY = rf"""(?x)^ (?<sign>[-+−–]?) \s? (?:(?<prefix>{CURRENCY})\.?\s?)?
    (?<number>[-+−–]?{numbers.FIGURES}) \s* (?<suffix>{_UNIT})??
    (?: \s* (?<lesser>[0-9]+(?:\.[0-9]+)?) \s* (?<lesser_unit>in|inch|inches|oz|cm|g|"|''|″|”)\.? )?
    $"""
_MOST_SPELLINGS = 30  # of units in a sample; with more they are words
_MOST_DOUBTFUL = 3  # units in a column that are not known; more are the letters of codes
_NONE = Unit("", "")


@dataclass(frozen=True)
class Quantity(Reader):
    """Converted to the commonest unit. Units that cannot be converted are kept apart."""

    units: tuple[str, ...]  # one for each dimension, commonest first
    scaled: bool  # whether K, M and B are thousands, millions and billions, and no units
    number: Number

    rank, kind = 60, "number"

    @classmethod
    def detect(cls, cells: Cells) -> Self | None:
        if not says_more(cells) or not _resembles(cells.sample):
            return None
        pieces = cells.once(_pieces)
        spellings = pieces.with_columns(rows=cells.counts).drop_nulls("number")
        spellings = spellings.group_by("prefix", "suffix", maintain_order=True).agg(pl.sum("rows"))
        scaled = _are_scales(spellings["suffix"].to_list(), cells)
        found, scales = Counter[Unit](), set()
        for prefix, suffix, rows in spellings.iter_rows():
            unit, scale = _unit(prefix, suffix, scaled)
            found[unit] += rows
            scales.add(scale)
        units = _believable(found, cells)
        if not units and scales <= {1}:
            return None
        reader = cls(units, scaled, Number.fit(cells.within(pieces["number"])))
        values = reader._converted(cells)[0]
        if not pieces["number"].str.contains("[.,]").any():  # whole numbers are more often codes
            values = values.cast(pl.Int64, strict=False).fill_null(values.sign().cast(pl.Int64))
        return reader if reads_well(cells, values) else None

    def parse(self, cells: Cells) -> dict[str, pl.Series]:
        if cells.column.dtype.is_numeric():
            values, usual = cells.column, pl.lit(next(iter(self.units), ""))
            units = values.to_frame().select(pl.when(pl.first().is_not_null()).then(usual))[:, 0]
        else:
            values, units = map(cells.spread, self._converted(cells))
            self._warn(cells)
        if len(self.units) < 2:
            return {MAIN: values}
        apart = {f"in {u}": values.set((units != u).fill_null(True), None) for u in self.units[1:]}
        return {MAIN: values, "unit": units} | apart

    def __str__(self) -> str:
        units = f", in {' or '.join(self.units)}" if self.units else ""
        return f"number{units}" + ", with K for thousand and M for million" * self.scaled

    def _converted(self, cells: Cells) -> tuple[pl.Series, pl.Series]:
        """Each distinct cell's number and unit. A number alone is in the commonest unit."""
        pieces = cells.once(_pieces)
        targets = {meaning(name).dimension: meaning(name) for name in self.units}
        targets[""] = next(iter(targets.values()), _NONE)
        rows = []
        for spelling in pieces.select("prefix", "suffix", "lesser_unit").unique().iter_rows():
            unit, scale = _unit(spelling[0], spelling[1], self.scaled)
            target = targets.get(unit.dimension)
            unit = targets[""] if unit == _NONE else unit
            lesser = meaning(spelling[2]) if spelling[2] else unit
            if target and lesser.dimension == unit.dimension:
                sizes = scale * unit.size / target.size, lesser.size / unit.size
                rows.append((*spelling, target.name, *sizes))
        names = dict.fromkeys(["prefix", "suffix", "lesser_unit", "unit"], pl.String)
        schema = pl.Schema(names | dict.fromkeys(["factor", "ratio"], pl.Float64))
        known = pl.DataFrame(rows, schema, orient="row")
        pieces = pieces.join(known, list(names)[:3], "left", maintain_order="left")
        amounts = self.number.parse(cells.within(pieces["number"]))[MAIN].cast(pl.Float64)
        rest = pieces["lesser"].cast(pl.Float64, strict=False).fill_null(0) * pieces["ratio"]
        values = amounts + rest
        if not (pieces["factor"] == 1).all():  # 2.27 million is not 2270000.0000000005
            values = (values * pieces["factor"]).round_sig_figs(numbers.EXACT_DIGITS)
        values = values.set(pieces["factor"].is_null(), None)
        return values, pieces["unit"].set(values.is_null(), None)

    def _warn(self, cells: Cells) -> None:
        if not (cells.context.fitting and self.units):
            return
        pieces = cells.once(_pieces)
        alone = (pieces["prefix"] + pieces["suffix"] == "") & pieces["number"].str.contains("[1-9]")
        if len(self.units) > 1:
            cells.doubt(
                "mixed_units",
                f"Amounts in {{}} are in {' and '.join(self.units)}, which cannot be converted. "
                "The unit is a feature beside the number; one unit throughout would be better.",
            )
        elif alone.any():
            cells.doubt("mixed_units", WITHOUT_UNIT.format("{}", self.units[0]))


def _pieces(cells: Cells) -> pl.DataFrame:
    return _split(cells.distinct)


def _split(strings: pl.Series) -> pl.DataFrame:
    """`number` is null for a string that is no quantity; the other pieces are empty if absent."""
    strings = strings.str.replace(r"^\((.*)\)$", "-$1")
    strings = strings.str.replace(r"^(\d+\s?['′’]\s?\d\d?)$", '$1"')  # 5'11 has inches
    pieces = strings.str.extract_groups(_QUANTITY).struct.unnest()
    return pieces.with_columns(
        pl.exclude("number").fill_null(""), number=pl.col("sign") + pl.col("number")
    )


def _resembles(sample: pl.Series) -> bool:
    pieces = _split(sample)
    few = pieces["suffix"].n_unique() <= _MOST_SPELLINGS
    return few and 2 * pieces["number"].count() > len(sample)


def _scale_and_rest(suffix: str) -> tuple[str, str]:
    found = re.fullmatch(r"([a-zA-Z]+)\.?(?![a-zA-Z²³\d])\s*(.*)", suffix, re.DOTALL)
    return (found[1], found[2]) if found else ("", suffix)


def _are_scales(suffixes: list[str], cells: Cells) -> bool:
    """5m may be metres or minutes, and 12B a flat: only K, or M written close, proves scales."""
    alone = {word.lower() for word, rest in map(_scale_and_rest, suffixes) if word and not rest}
    if any(len(word) == 1 and word not in SCALES for word in alone):
        return False
    close = cells.distinct.str.contains(r"\d[kKM](?:\s|$|\p{Sc})").any()
    return close or ("k" in alone and len(alone) > 1) or bool(alone & SCALE_WORDS.keys())


def _unit(prefix: str, suffix: str, scaled: bool) -> tuple[Unit, float]:
    """The unit that is written round a number, and what the number is to be multiplied by."""
    word, rest = _scale_and_rest(suffix)
    scale = SCALE_WORDS.get(word.lower().removesuffix("s"))
    money = bool(prefix) or bool(re.fullmatch(CURRENCY.replace(r"\p{Sc}", "[$€£¥₹]"), rest))
    if scale is None and (money or (scaled and not rest.startswith("/"))):
        scale = SCALES.get(word.lower()) if money or word.lower() not in ("mm", "l") else None
    suffix = rest if scale else suffix
    if prefix and suffix and meaning(prefix) != meaning(suffix):  # $5 per hour
        return meaning(f"{meaning(prefix).name} {suffix}"), scale or 1
    if prefix:
        return meaning(prefix)._replace(known=True), scale or 1
    if len(suffix) == 1 and not suffix.isalpha():  # a currency's sign, or °
        return meaning(suffix)._replace(known=True), scale or 1
    return meaning(suffix) if suffix else _NONE, scale or 1


def _believable(found: Counter[Unit], cells: Cells) -> tuple[str, ...]:
    """The commonest unit of each dimension, less those that may be slips or the ends of codes."""
    commonest: dict[str, Unit] = {}
    for unit, rows in found.most_common():
        if unit != _NONE and (unit.known or rows > 1 or not commonest):
            commonest.setdefault(unit.dimension, unit)
    evident = {unit.dimension for unit in found if unit.known and not _is_letter(unit)}
    doubtful = [unit for dimension, unit in commonest.items() if dimension not in evident]
    figures = cells.once(_pieces)["number"].drop_nulls()
    varied = cells.asked or figures.n_unique() > FEW_VALUES
    if len(commonest) == 1:
        trusted = varied or (cells.share(r"\d\s") == 1 and len(figures) == cells.column.count())
    else:
        few = len(doubtful) <= _MOST_DOUBTFUL and not any(map(_is_letter, doubtful))
        trusted = varied and few and figures.str.contains(r"[.,]\d").any()
    coded = named_as_code(cells.name) or figures.str.contains(r"^0\d").any()
    trusted = trusted and 2 * found[_NONE] <= found.total() and (cells.asked or not coded)
    return tuple(unit.name for unit in commonest.values() if trusted or unit not in doubtful)


def _is_letter(unit: Unit) -> bool:
    return len(unit.name) == 1 and unit.name.isalpha()
