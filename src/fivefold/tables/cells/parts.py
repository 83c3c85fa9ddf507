"""Reads compound strings, which nearly all differ though their parts repeat: Larch,M34,256GB."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.tables.cells.column import Cells
from fivefold.tables.cells.number import Number, Quantity
from fivefold.tables.cells.reader import MAIN, Reader, detect
from fivefold.tables.cells.strings import Strings
from fivefold.tables.frames import spelt
from fivefold.tables.names import named_as_code, named_as_identifier

_SEPARATORS = (";", "|", ",", "\t", " - ", "/", ">", ":", "_", "-", ".", " ")
# Version numbers, UUIDs, links and email addresses are never split.
_INDIVISIBLE = r"(?i)^v?\d+\.\d+[.-]|^[\da-f]{8}(?:-[\da-f]{4}){3}-|://|@"
# A name followed by a reference number: Acme Ltd #48213, AMAZON*2K4L17.
_REFERENCE = r"^(.*?\p{L})(\d*(?:[\W_]+(?:[A-Z]*|[a-z]*)\d[^\W_]*)*)\W*$"
_FEWEST = 20  # fewer cells may all differ by chance
_MOST_PARTS = 12
_MOST_WORDS = 3  # longer parts are clauses of free text
_ALIKE = 0.9  # of the cells must have the usual number of parts
_VARIED = 0.25  # with fewer distinct cells, the whole string serves as a category


@dataclass(frozen=True)
class Parts(Reader):
    """Splits each string into parts, and reads each part as a column of its own.

    The whole string is also a feature if its values repeat.
    """

    separator: str  # empty for a name followed by a reference number, whatever separates them
    readers: tuple[Reader, ...]

    rank, kind = 110, "category"

    @classmethod
    def detect(cls, cells: Cells) -> Self | None:
        sample = cells.sample
        if len(sample) < _FEWEST or sample.n_unique() < max(_FEWEST, _VARIED * len(sample)):
            return None
        if cells.share(_INDIVISIBLE) > 0.5:
            return None
        first = sample.head(_FEWEST).to_list()
        fewest = 2 if named_as_code(cells.name) or named_as_identifier(cells.name) else 1
        for separator in _SEPARATORS:
            usual = 2 * sum(separator in cell for cell in first) > len(first)
            if usual and (count := _shared_parts(sample, separator, fewest)):
                parts = map(cells.trial().within, _split(cells, separator, count))
                return cls(separator, tuple(map(_reader, parts)))
        return cls("", (Strings(), Strings())) if fewest == 1 and _are_references(cells) else None

    def parse(self, cells: Cells) -> dict[str, pl.Series]:
        values = {MAIN: spelt(cells.column)}
        parts = _split(cells, self.separator, len(self.readers))
        for j, (reader, part) in enumerate(zip(self.readers, parts, strict=True)):
            for key, column in reader.read(cells.within(part)).items():
                values[f"{j} {key}".strip()] = column
        return values

    def choose(self, values: pl.DataFrame) -> Sequence[str]:
        repeats = 4 * values[MAIN].n_unique() <= len(values)
        return values.columns if repeats else values.columns[1:]

    def __str__(self) -> str:
        parts = f"{len(self.readers)} parts, split at {self.separator!r}"
        return parts if self.separator else "a name and a reference"


def _split(cells: Cells, separator: str, count: int) -> list[pl.Series]:
    strings = cells.distinct.str
    parts = strings.splitn(separator, count) if separator else strings.extract_groups(_REFERENCE)
    return [cells.spread(part.str.strip_chars()) for part in parts.struct.unnest()]


def _are_references(cells: Cells) -> bool:
    """Whether the cells are a short, repeating name followed by a reference of three or more
    digits."""
    if cells.share(r"^\S*(?:\s+\S+){0,7}$") < _ALIKE or cells.share(r"\p{L}\p{L}.*\d") < 0.5:
        return False
    names, references = (part.drop_nulls() for part in _split(cells, "", 2))
    numbered = references.str.contains(r"\d(?:\p{L}*\d){2}").sum()
    worded = names.str.contains(r"\p{L}{3}|\p{Lo}").sum()
    rows = cells.count(cells.distinct.is_not_null())
    return 2 * min(numbered, worded) > rows and 2 <= names.n_unique() <= rows / 4


def _reader(part: Cells) -> Reader:
    """Chooses the reader for one part. Zero-padded codes and long serial numbers stay strings."""
    reader, figures = detect(part, [Quantity, Number]), part.distinct.drop_nulls()
    serial = figures.str.contains(r"^\d{4,}$").all() and 2 * len(figures) > len(part.column)
    return Strings() if reader is None or serial or figures.str.contains(r"^0\d").any() else reader


def _shared_parts(sample: pl.Series, separator: str, fewest: int) -> int:
    """Returns the number of parts in a cell, or 0 if the cells should not be split at `separator`.

    At least `min_repeating` of the parts must have values that repeat, and one of those must be a
    word.
    """
    marks = sample.str.count_matches(separator, literal=True)
    count = int(marks.mode().to_numpy().max()) + 1
    if not 2 <= count <= _MOST_PARTS or (marks == count - 1).sum() < _ALIKE * len(sample):
        return 0
    parts = sample.filter(marks == count - 1).str.splitn(separator, count).struct.unnest()
    if any(part.str.count_matches(r"\S+").sum() > _MOST_WORDS * len(part) for part in parts):
        return 0
    shared = [part for part in parts if 2 <= part.n_unique() <= len(part) / 2]
    words = [part for part in shared if 2 * part.str.contains(r"\p{L}").sum() > len(part)]
    if separator in " .":  # sentences, names, postcodes and web addresses also contain these
        coded = [part for part in parts if part.str.contains(r"\d").all()]
        return count if len(shared) == count >= 3 and words and coded else 0
    spaced = any(part.str.strip_chars().str.contains(" ").any() for part in parts)  # like names
    return count if len(shared) >= max(fewest, 2 * (spaced or separator == ",")) and words else 0
