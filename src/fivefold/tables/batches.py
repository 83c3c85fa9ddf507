"""New rows in batches, each of which is read as it would be within the whole table.

What 1.234 or 03/04/2024 means can rest on other cells of its column, which may be in another batch.
So a first pass collects *witnesses*, a cell of each form that the column holds, and every batch is
read together with them.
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

# A model rounds alike only in blocks of rows that are alike, so batches are multiples of its block.
_BLOCK = 2**12
_MOST_PIECES = 16  # unless rows are so long that a block would be more pieces of the file than this
_MOST_WITNESSES = 200
# A cell's form keeps of each number only what could prove something: that it has a leading zero,
# three digits or more than three, or is too large for a month.
_FORMS = {r"(0?)\d{4,}": "${1}####", r"(0?)\d{3}": "${1}###", r"1[3-9]|[2-9]\d": "##", "[1-9]": "1"}


@dataclass(frozen=True, eq=False)
class Batch:
    source: RawTable  # the columns that the model needs, as typed, under its names for them
    kept: pl.DataFrame  # any others that were asked for
    start: int = 0  # the position of its first row in the table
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
    """At least one, though it may be empty. The last has the notices about the file."""

    def batch(part: RawTable, *place: Any) -> Batch:
        kept = (find(name, part.frame.columns) for name in keep)
        own = replace(part, frame=pl.DataFrame(layout.matched(part, needed)))
        return Batch(own, pl.DataFrame({name: part.frame[name] for name in kept}), *place)

    given = layout.source(source, needed)
    forms, types, count = dict[str, pl.Series](), Types(), 0
    for last in _evened(map(layout.named, given.batches())):
        # In JSON Lines, a column may first show in a later batch.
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
    """The same rows in batches, none of which is a small remnant."""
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
    """Roughly, once it is read: each cell becomes a number of eight bytes, and text stays."""
    return int(frame.estimated_size()) + 8 * frame.height * frame.width


def _with_forms(
    forms: dict[str, pl.Series], columns: dict[str, pl.Series], layout: Layout
) -> dict[str, pl.Series]:
    """For each column that needs interpreting, a cell of each form: the old and these."""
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
    """A cell that cannot be read proves nothing, and would be counted in every batch's warning."""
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
    return pl.Series(chosen.to_list(), dtype=pl.String)  # a copy, which lets its batch go
