"""Reads a set of labels in one cell: bus;tram;walk, or ['bus', 'tram']."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.tables.cells.column import ColumnCells
from fivefold.tables.cells.reader import CellReader

_SEPARATORS = (";", "|", ",", "\n", "+", "/", "&")
_BRACKETED_PATTERN = r"^(?:\[.*\]|\{.*\}|\(.*\)|set\(\))$"
LABEL_KEY_PREFIX = "has "  # starts the key of the feature for one label of a set
_MAX_LABEL_FEATURES = 200  # the commonest labels are kept
_MAX_MEAN_WORDS_PER_LABEL = 4  # longer labels are clauses of free text
# At least this count and this share of the distinct cells must hold more than one label.
_MIN_MULTI_LABEL_CELLS = 3
_MIN_MULTI_LABEL_SHARE = 0.02
_MAX_POSITION_FEATURES = 5
_MIN_SAME_LENGTH_SHARE = 0.9  # if this many cells have one length, each position has a meaning
_MIN_DISTINCT_CELLS = 30  # fewer distinct cells work as well as a category


@dataclass(frozen=True)
class LabelSetReader(CellReader):
    """Reads sets of labels as a 0/1 feature for each training label, plus a count of labels."""

    separator: str
    places: int = 0  # if all cells have this many labels, as JFK/LAX, each position is a feature

    rank, kind = 100, "category"

    @classmethod
    def detect(cls, cells: ColumnCells) -> Self | None:
        sample = cells.sample.unique(maintain_order=True)
        strings = sample.to_list()
        listed = all(cell[0] in "[{(" or cell == "set()" for cell in strings)
        for separator in _SEPARATORS:
            likely = _splits_into_short_pieces(strings, separator) or (
                strings and listed and separator == ","
            )
            if likely and _look_like_label_sets(_split_into_labels(sample, separator)):
                sizes = (
                    _split_into_labels(cells.distinct, separator).list.len().drop_nulls().unique()
                )
                fixed = len(sizes) == 1 and sizes[0] <= _MAX_POSITION_FEATURES
                return cls(separator, sizes[0] if fixed else 0)
        return None

    def parse(self, cells: ColumnCells) -> dict[str, pl.Series]:
        lists = _split_into_labels(cells.distinct, self.separator)
        places = {str(j): lists.list.get(j, null_on_oob=True) for j in range(self.places)}
        values = {"labels": lists.list.unique().fill_null([])} | places
        return {key: cells.expand_to_rows(column) for key, column in values.items()}

    def choose_feature_keys(self, values: pl.DataFrame) -> Sequence[str]:
        counts = values["labels"].explode().drop_nulls().value_counts()
        labels = counts.sort("count", "labels", descending=[True, False])["labels"]
        return [
            *(LABEL_KEY_PREFIX + label for label in labels[:_MAX_LABEL_FEATURES]),
            "count",
            *values.columns[1:],
        ]

    def features(self, values: pl.DataFrame, keys: Sequence[str]) -> list[pl.Series]:
        def feature(key: str) -> pl.Expr:
            if key.startswith(LABEL_KEY_PREFIX):
                return (
                    pl.col("labels")
                    .list.contains(pl.lit(key[len(LABEL_KEY_PREFIX) :]))
                    .cast(pl.UInt8)
                )
            return pl.col("labels").list.len() if key == "count" else pl.col(key)

        return values.select(feature(key).alias(str(j)) for j, key in enumerate(keys)).get_columns()

    def count_unseen_labels(self, values: pl.DataFrame, keys: Sequence[str]) -> int:
        known = [key[len(LABEL_KEY_PREFIX) :] for key in keys if key.startswith(LABEL_KEY_PREFIX)]
        # A new label is then counted by its position's feature, or is rare anyway.
        if self.places or len(known) == _MAX_LABEL_FEATURES:
            return 0
        return int(values["labels"].list.eval(~pl.element().is_in(known)).list.any().sum())

    def __str__(self) -> str:
        return f"set of labels, split at {self.separator!r}"


def _splits_into_short_pieces(strings: list[str], separator: str) -> bool:
    """Whether splitting gives several short pieces; quickly rules out categories and free text."""
    marks = sum(cell.count(separator) for cell in strings)
    pieces = marks + len(strings)
    return (
        marks >= _MIN_MULTI_LABEL_CELLS
        and sum(cell.count(" ") for cell in strings) <= _MAX_MEAN_WORDS_PER_LABEL * pieces
    )


def _split_into_labels(strings: pl.Series, separator: str) -> pl.Series:
    """Splits each string into lower-case labels. Python, NumPy and JSON lists are understood."""
    cell = pl.first().str.normalize("NFKC").str.to_lowercase()
    listed = cell.str.replace_all(r"np\.\w+\(([^)]*)\)", "$1")
    listed = listed.str.replace_all(r"^(?:set\(|.)|.$", "")
    figures = listed.str.replace_all(r"\s+", separator)
    words = listed.str.replace_all(r"""['"]\s+['"]|,""", separator)
    listed = pl.when(listed.str.contains(r"^[\d\s]+$")).then(figures).otherwise(words)
    cell = pl.when(cell.str.contains(f"(?s){_BRACKETED_PATTERN}")).then(listed).otherwise(cell)
    label = pl.element().str.strip_chars(" \t\r\n'\"").str.strip_chars_end(".")
    lists = cell.str.split(separator).list.eval(label.filter(label != ""))
    return strings.to_frame().select(lists).to_series()


def _look_like_label_sets(lists: pl.Series) -> bool:
    """Whether the distinct cells combine a few short labels in many ways, in no fixed positions."""
    labels = lists.explode().drop_nulls()
    different = labels.n_unique()
    if (lists.list.len() > 1).sum() < max(
        _MIN_MULTI_LABEL_CELLS, _MIN_MULTI_LABEL_SHARE * len(lists)
    ) or 2 * different > len(labels):
        return False
    words = int(labels.str.count_matches(r"\S+").sum()) / len(labels)
    if words > _MAX_MEAN_WORDS_PER_LABEL or lists.list.last().n_unique() > max(
        _MIN_DISTINCT_CELLS, _MIN_SAME_LENGTH_SHARE * len(lists)
    ):
        return False  # clauses, or a reference at the end of each
    sizes = lists.list.len()
    usual = (sizes == sizes.mode().max()).sum() >= _MIN_SAME_LENGTH_SHARE * len(lists)
    if (
        not usual
        and len(lists) >= _MIN_DISTINCT_CELLS
        and 2 * (sizes > 1).sum() > len(lists)
        and words < 1.5
    ):
        return True  # some parts are optional, so their positions mean little
    first, later = lists.list.first(), lists.list.slice(1).explode().drop_nulls()
    ends = lists.list.last().drop_nulls().unique().implode()
    inner = lists.list.reverse().list.slice(1).explode().drop_nulls()
    moves = later.is_in(first.drop_nulls().unique().implode()).sum(), inner.is_in(ends).sum()
    return 4 * max(moves) >= len(later)
