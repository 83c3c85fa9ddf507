"""Reads new rows in batches, each parsed exactly as it would be within the whole table.

What 1.234 or 03/04/2024 means can depend on other cells of the column, which may be in another
batch. So a first pass collects *format examples*, one cell of each format that the column holds,
and every batch is parsed together with them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from fivefold.tables import limits
from fivefold.tables.cells import ColumnCells, ParseContext
from fivefold.tables.cells.column import evenly_spaced_sample
from fivefold.tables.cells.strings import StringReader
from fivefold.tables.column_names import find_column
from fivefold.tables.raw import ColumnTypes, RawTable, cast_to_types, concat_frames, widen_types
from fivefold.tables.table import Layout, Table

# A model predicts in blocks of this many rows, and its floating-point rounding depends on the
# block. So a batch is a whole number of blocks, and gives the same predictions as the whole table.
_PREDICTION_BLOCK_ROWS = 2**12
# If rows are very long, a batch ends at this multiple of the usual bytes, even within a block.
_MAX_BATCH_BYTES_MULTIPLE = 16
_MAX_FORMAT_EXAMPLES = 200
# These substitutions reduce a cell to its format. They keep only what could show how to parse it:
# that a number has a leading zero, has three digits or more than three, or exceeds 12 (no month).
_CELL_TO_FORMAT_REWRITES = {
    r"(0?)\d{4,}": "${1}####",
    r"(0?)\d{3}": "${1}###",
    r"1[3-9]|[2-9]\d": "##",
    "[1-9]": "1",
}


@dataclass(frozen=True, eq=False)
class Batch:
    """Consecutive unparsed rows of a table, with the format examples needed to parse them."""

    raw: RawTable  # the unparsed columns that the model needs, under the model's names
    passthrough_columns: pl.DataFrame  # other columns that the caller asked to keep
    first_row_position: int = 0  # the position of the batch's first row in the whole table
    format_examples: dict[str, pl.Series] = field(default_factory=dict)

    def parse(self, layout: Layout) -> Table:
        extra = max(map(len, self.format_examples.values()), default=0)
        columns = {
            name: self._append_format_examples(name, cells, extra) if extra else cells
            for name, cells in self.raw.series_by_name.items()
        }
        table = layout.read(replace(self.raw, frame=pl.DataFrame(columns)), list(columns))
        batch_rows = np.arange(len(table.frame) - extra)
        return replace(table.take(batch_rows), positions=self.first_row_position + batch_rows)

    def _append_format_examples(self, name: str, cells: pl.Series, extra: int) -> pl.Series:
        if name in self.format_examples and cells.dtype == pl.String:
            extra -= len(self.format_examples[name])
            cells = pl.concat([cells, self.format_examples[name]])
        return pl.concat([cells, cells.clear(extra)], rechunk=True)


def read_batches(
    source: Any, layout: Layout, needed: Sequence[str], keep: Sequence[str] = ()
) -> Iterator[Batch]:
    """Yields at least one batch, which may be empty. The last batch carries the notices about the
    file."""

    def batch(part: RawTable, *place: Any) -> Batch:
        kept = (find_column(name, part.frame.columns) for name in keep)
        raw = replace(part, frame=pl.DataFrame(layout.raw_series_by_fitted_name(part, needed)))
        return Batch(raw, pl.DataFrame({name: part.frame[name] for name in kept}), *place)

    given = layout.open_source(source, needed)
    examples, types, count = dict[str, pl.Series](), ColumnTypes(), 0
    for last in _regroup_evenly(map(layout.name_headerless_columns, given.batches())):
        # In JSON Lines, a column may first appear in a later batch.
        columns = layout.raw_series_by_fitted_name(
            last, () if last.has_column_types else needed, needed
        )
        examples, count = _update_format_examples(examples, columns, layout), count + 1
        types = widen_types(types, last.frame, last.name)
    if count == 1:
        yield batch(last)
        return
    format_examples = _drop_unparsable_examples(examples, layout, last.text_format.separator)
    position = 0
    for part in _regroup_evenly(map(layout.name_headerless_columns, given.batches())):
        yield batch(
            replace(part, frame=cast_to_types(part.frame, types)), position, format_examples
        )
        position += len(part.frame)


def _regroup_evenly(parts: Iterator[RawTable]) -> Iterator[RawTable]:
    """Regroups the rows into batches of similar size, so that no batch is a small remainder."""
    pending = (part := next(parts)).frame
    for part in parts:
        if len(part.frame) and _estimate_parsed_bytes(pending) >= limits.BASE_BATCH_BYTES:
            ready = (
                (len(pending) - _PREDICTION_BLOCK_ROWS)
                // _PREDICTION_BLOCK_ROWS
                * _PREDICTION_BLOCK_ROWS
                if len(pending) >= 2 * _PREDICTION_BLOCK_ROWS
                else 0
            )
            ready = ready or len(pending) * (
                _estimate_parsed_bytes(pending)
                >= _MAX_BATCH_BYTES_MULTIPLE * limits.BASE_BATCH_BYTES
            )
            if ready:
                yield replace(part, frame=pending[:ready].rechunk(), notices=[])
                pending = pending[ready:]
        pending = concat_frames([pending, part.frame], part.name)
    yield replace(part, frame=pending.rechunk())


def _estimate_parsed_bytes(frame: pl.DataFrame) -> int:
    """Estimates a frame's bytes once parsed: eight for each cell, plus the raw cells, which are
    kept."""
    return int(frame.estimated_size()) + 8 * frame.height * frame.width


def _update_format_examples(
    examples: dict[str, pl.Series], columns: dict[str, pl.Series], layout: Layout
) -> dict[str, pl.Series]:
    """Adds a batch's cells to the format examples of each string column that needs parsing."""
    updated = {}
    for name, cells in columns.items():
        if cells.dtype == pl.String and not isinstance(layout.readers[name], StringReader):
            plain = cells.cast(pl.Float64, strict=False).count() == cells.count()
            cells = (evenly_spaced_sample(cells) if plain else cells).alias("")
            updated[name] = _one_cell_per_format(pl.concat([examples.get(name, cells[:0]), cells]))
    return updated


def _drop_unparsable_examples(
    examples: dict[str, pl.Series], layout: Layout, separator: str | None
) -> dict[str, pl.Series]:
    """Drops the format examples that cannot be parsed.

    They say nothing about the column's format, and would be counted in every batch's warning.
    """
    context = ParseContext(layout.reading, separator, is_fitting=False)
    for name, cells in examples.items():
        layout.readers[name].read(ColumnCells(name, cells, context))
    return examples | {
        name: examples[name].filter(~examples[name].str.strip_chars().is_in(unread.implode()))
        for name, unread in context.unreadable_cells.items()
    }


def _one_cell_per_format(cells: pl.Series) -> pl.Series:
    forms = cells = cells.filter(cells.str.contains(r"\d")).unique(maintain_order=True)
    for pattern, form in _CELL_TO_FORMAT_REWRITES.items():
        forms = forms.str.replace_all(pattern, form)
    chosen = cells.filter(forms.is_first_distinct()).head(_MAX_FORMAT_EXAMPLES)
    return pl.Series(chosen.to_list(), dtype=pl.String)  # a copy, so that the batch can be freed
