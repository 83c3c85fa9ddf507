"""Reads compound strings, which nearly all differ though their parts repeat: Larch,M34,256GB."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.tables.cells.column import ColumnCells
from fivefold.tables.cells.number import NumberReader, QuantityReader
from fivefold.tables.cells.reader import MAIN_VALUE_KEY, CellReader, first_matching_reader
from fivefold.tables.cells.strings import StringReader
from fivefold.tables.column_names import is_named_like_code, is_named_like_id
from fivefold.tables.frames import to_strings

_SEPARATORS = (";", "|", ",", "\t", " - ", "/", ">", ":", "_", "-", ".", " ")
# Version numbers, UUIDs, links and email addresses are never split.
_NEVER_SPLIT_PATTERN = r"(?i)^v?\d+\.\d+[.-]|^[\da-f]{8}(?:-[\da-f]{4}){3}-|://|@"
# A name followed by a reference number: Acme Ltd #48213, AMAZON*2K4L17.
_NAME_AND_REFERENCE_PATTERN = r"^(.*?\p{L})(\d*(?:[\W_]+(?:[A-Z]*|[a-z]*)\d[^\W_]*)*)\W*$"
_MIN_CELLS_TO_SPLIT = 20  # fewer cells may all differ by chance
_MAX_PARTS = 12
_MAX_MEAN_WORDS_PER_PART = 3  # longer parts are clauses of free text
_MIN_SAME_SHAPE_SHARE = 0.9  # of the cells must have the usual number of parts
_MIN_DISTINCT_SHARE = 0.25  # with fewer distinct cells, the whole string serves as a category


@dataclass(frozen=True)
class CompoundStringReader(CellReader):
    """Splits each string into parts, and reads each part as a column of its own.

    The whole string is also a feature if its values repeat.
    """

    separator: str  # empty for a name followed by a reference number, whatever separates them
    readers: tuple[CellReader, ...]

    rank, kind = 110, "category"

    @classmethod
    def detect(cls, cells: ColumnCells) -> Self | None:
        sample = cells.sample
        if len(sample) < _MIN_CELLS_TO_SPLIT or sample.n_unique() < max(
            _MIN_CELLS_TO_SPLIT, _MIN_DISTINCT_SHARE * len(sample)
        ):
            return None
        if cells.share_matching(_NEVER_SPLIT_PATTERN) > 0.5:
            return None
        first = sample.head(_MIN_CELLS_TO_SPLIT).to_list()
        min_repeating = 2 if is_named_like_code(cells.name) or is_named_like_id(cells.name) else 1
        for separator in _SEPARATORS:
            usual = 2 * sum(separator in cell for cell in first) > len(first)
            if usual and (count := _part_count_if_splittable(sample, separator, min_repeating)):
                parts = map(
                    cells.without_warnings().with_raw_cells,
                    _split_into_parts(cells, separator, count),
                )
                return cls(separator, tuple(map(_reader_for_part, parts)))
        return (
            cls("", (StringReader(), StringReader()))
            if min_repeating == 1 and _are_names_with_references(cells)
            else None
        )

    def parse(self, cells: ColumnCells) -> dict[str, pl.Series]:
        values = {MAIN_VALUE_KEY: to_strings(cells.column)}
        parts = _split_into_parts(cells, self.separator, len(self.readers))
        for j, (reader, part) in enumerate(zip(self.readers, parts, strict=True)):
            for key, column in reader.read(cells.with_raw_cells(part)).items():
                values[f"{j} {key}".strip()] = column
        return values

    def choose_feature_keys(self, values: pl.DataFrame) -> Sequence[str]:
        repeats = 4 * values[MAIN_VALUE_KEY].n_unique() <= len(values)
        return values.columns if repeats else values.columns[1:]

    def __str__(self) -> str:
        parts = f"{len(self.readers)} parts, split at {self.separator!r}"
        return parts if self.separator else "a name and a reference"


def _split_into_parts(cells: ColumnCells, separator: str, count: int) -> list[pl.Series]:
    strings = cells.distinct.str
    parts = (
        strings.splitn(separator, count)
        if separator
        else strings.extract_groups(_NAME_AND_REFERENCE_PATTERN)
    )
    return [cells.expand_to_rows(part.str.strip_chars()) for part in parts.struct.unnest()]


def _are_names_with_references(cells: ColumnCells) -> bool:
    """Whether the cells are a short, repeating name followed by a reference of three or more
    digits."""
    if (
        cells.share_matching(r"^\S*(?:\s+\S+){0,7}$") < _MIN_SAME_SHAPE_SHARE
        or cells.share_matching(r"\p{L}\p{L}.*\d") < 0.5
    ):
        return False
    names, references = (part.drop_nulls() for part in _split_into_parts(cells, "", 2))
    numbered = references.str.contains(r"\d(?:\p{L}*\d){2}").sum()
    worded = names.str.contains(r"\p{L}{3}|\p{Lo}").sum()
    rows = cells.count_rows_where(cells.distinct.is_not_null())
    return 2 * min(numbered, worded) > rows and 2 <= names.n_unique() <= rows / 4


def _reader_for_part(part: ColumnCells) -> CellReader:
    """Chooses the reader for one part. Zero-padded codes and long serial numbers stay strings."""
    reader = first_matching_reader(part, [QuantityReader, NumberReader])
    figures = part.distinct.drop_nulls()
    serial = figures.str.contains(r"^\d{4,}$").all() and 2 * len(figures) > len(part.column)
    return (
        StringReader()
        if reader is None or serial or figures.str.contains(r"^0\d").any()
        else reader
    )


def _part_count_if_splittable(sample: pl.Series, separator: str, min_repeating: int) -> int:
    """Returns the number of parts in a cell, or 0 if the cells should not be split at `separator`.

    At least `min_repeating` of the parts must have values that repeat, and one of those must be a
    word.
    """
    marks = sample.str.count_matches(separator, literal=True)
    count = int(marks.mode().to_numpy().max()) + 1
    if not 2 <= count <= _MAX_PARTS or (marks == count - 1).sum() < _MIN_SAME_SHAPE_SHARE * len(
        sample
    ):
        return 0
    parts = sample.filter(marks == count - 1).str.splitn(separator, count).struct.unnest()
    if any(
        part.str.count_matches(r"\S+").sum() > _MAX_MEAN_WORDS_PER_PART * len(part)
        for part in parts
    ):
        return 0
    shared = [part for part in parts if 2 <= part.n_unique() <= len(part) / 2]
    words = [part for part in shared if 2 * part.str.contains(r"\p{L}").sum() > len(part)]
    if separator in " .":  # sentences, names, postcodes and web addresses also contain these
        coded = [part for part in parts if part.str.contains(r"\d").all()]
        return count if len(shared) == count >= 3 and words and coded else 0
    spaced = any(part.str.strip_chars().str.contains(" ").any() for part in parts)  # like names
    return (
        count
        if len(shared) >= max(min_repeating, 2 * (spaced or separator == ",")) and words
        else 0
    )
