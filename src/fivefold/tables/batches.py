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
from fivefold.tables.cells import Cells, Context
from fivefold.tables.cells.column import spaced
from fivefold.tables.cells.strings import Strings
from fivefold.tables.names import find
from fivefold.tables.raw import RawTable, Types, conformed, stacked, widened
from fivefold.tables.table import Layout, Table

# A model predicts in blocks of this many rows, and its floating-point rounding depends on the
# block. So a batch is a whole number of blocks, and gives the same predictions as the whole table.
_BLOCK = 2**12
# If rows are very long, a batch ends at this multiple of the usual bytes, even within a block.
_MOST_PIECES = 16
_MOST_WITNESSES = 200
# These substitutions reduce a cell to its format. They keep only what could show how to parse it:
# that a number has a leading zero, has three digits or more than three, or exceeds 12 (no month).
_FORMS = {r"(0?)\d{4,}": "${1}####", r"(0?)\d{3}": "${1}###", r"1[3-9]|[2-9]\d": "##", "[1-9]": "1"}


@dataclass(frozen=True, eq=False)
class Batch:
    """Consecutive unparsed rows of a table, with the format examples needed to parse them."""

    source: RawTable  # the unparsed columns that the model needs, under the model's names
    kept: pl.DataFrame  # other columns that the caller asked to keep
    start: int = 0  # the position of the batch's first row in the whole table
    witnesses: dict[str, pl.Series] = field(default_factory=dict)

    def table(self, layout: Layout) -> Table:
        extra = max(map(len, self.witnesses.values()), default=0)
        columns = {
            name: self._with_witnesses(name, cells, extra) if extra else cells
            for name, cells in self.source.columns.items()
        }
        table = layout.read(replace(self.source, frame=pl.DataFrame(columns)), list(columns))
        own = np.arange(len(table.frame) - extra)
        return replace(table.take(own), positions=self.start + own)

    def _with_witnesses(self, name: str, cells: pl.Series, extra: int) -> pl.Series:
        if name in self.witnesses and cells.dtype == pl.String:
            extra -= len(self.witnesses[name])
            cells = pl.concat([cells, self.witnesses[name]])
        return pl.concat([cells, cells.clear(extra)], rechunk=True)


def batches(
    source: Any, layout: Layout, needed: Sequence[str], keep: Sequence[str] = ()
) -> Iterator[Batch]:
    """Yields at least one batch, which may be empty. The last batch carries the notices about the
    file."""

    def batch(part: RawTable, *place: Any) -> Batch:
        kept = (find(name, part.frame.columns) for name in keep)
        own = replace(part, frame=pl.DataFrame(layout.matched(part, needed)))
        return Batch(own, pl.DataFrame({name: part.frame[name] for name in kept}), *place)

    given = layout.source(source, needed)
    forms, types, count = dict[str, pl.Series](), Types(), 0
    for last in _evened(map(layout.named, given.batches())):
        # In JSON Lines, a column may first appear in a later batch.
        columns = layout.matched(last, () if last.typed else needed, needed)
        forms, count = _with_forms(forms, columns, layout), count + 1
        types = widened(types, last.frame, last.name)
    if count == 1:
        yield batch(last)
        return
    witnesses, position = _readable(forms, layout, last.origin.separator), 0
    for part in _evened(map(layout.named, given.batches())):
        yield batch(replace(part, frame=conformed(part.frame, types)), position, witnesses)
        position += len(part.frame)


def _evened(parts: Iterator[RawTable]) -> Iterator[RawTable]:
    """Regroups the rows into batches of similar size, so that no batch is a small remainder."""
    held = (part := next(parts)).frame
    for part in parts:
        if len(part.frame) and _bytes(held) >= limits.BATCH:
            ready = (len(held) - _BLOCK) // _BLOCK * _BLOCK if len(held) >= 2 * _BLOCK else 0
            ready = ready or len(held) * (_bytes(held) >= _MOST_PIECES * limits.BATCH)
            if ready:
                yield replace(part, frame=held[:ready].rechunk(), notices=[])
                held = held[ready:]
        held = stacked([held, part.frame], part.name)
    yield replace(part, frame=held.rechunk())


def _bytes(frame: pl.DataFrame) -> int:
    """Estimates a frame's bytes once parsed: eight for each cell, plus the raw cells, which are
    kept."""
    return int(frame.estimated_size()) + 8 * frame.height * frame.width


def _with_forms(
    forms: dict[str, pl.Series], columns: dict[str, pl.Series], layout: Layout
) -> dict[str, pl.Series]:
    """Adds a batch's cells to the format examples of each string column that needs parsing."""
    found = {}
    for name, cells in columns.items():
        if cells.dtype == pl.String and not isinstance(layout.readers[name], Strings):
            plain = cells.cast(pl.Float64, strict=False).count() == cells.count()
            cells = (spaced(cells) if plain else cells).alias("")
            found[name] = _one_of_each_form(pl.concat([forms.get(name, cells[:0]), cells]))
    return found


def _readable(
    forms: dict[str, pl.Series], layout: Layout, separator: str | None
) -> dict[str, pl.Series]:
    """Drops the format examples that cannot be parsed.

    They say nothing about the column's format, and would be counted in every batch's warning.
    """
    context = Context(layout.reading, separator, fitting=False)
    for name, cells in forms.items():
        layout.readers[name].read(Cells(name, cells, context))
    return forms | {
        name: forms[name].filter(~forms[name].str.strip_chars().is_in(unread.implode()))
        for name, unread in context.unreadable.items()
    }


def _one_of_each_form(cells: pl.Series) -> pl.Series:
    forms = cells = cells.filter(cells.str.contains(r"\d")).unique(maintain_order=True)
    for pattern, form in _FORMS.items():
        forms = forms.str.replace_all(pattern, form)
    chosen = cells.filter(forms.is_first_distinct()).head(_MOST_WITNESSES)
    return pl.Series(chosen.to_list(), dtype=pl.String)  # a copy, so that the batch can be freed
