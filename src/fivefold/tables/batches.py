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

from fivefold.errors import InputError
from fivefold.tables import streaming
from fivefold.tables.cells import Cells, Context
from fivefold.tables.cells.column import spaced
from fivefold.tables.cells.strings import Strings
from fivefold.tables.names import find
from fivefold.tables.sources import Source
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
    source: Source  # the columns that the model needs, as typed, under its names for them
    kept: pl.DataFrame  # any others that were asked for
    start: int = 0  # the position of its first row in the table
    witnesses: dict[str, pl.Series] = field(default_factory=dict)

    def table(self, layout: Layout) -> Table:
        extra = max(map(len, self.witnesses.values()), default=0)
        columns = {
            name: self._with_witnesses(name, cells, extra) if extra else cells
            for name, cells in self.source.columns.items()
        }
        table = layout.read(replace(self.source, columns=columns), list(columns))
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

    def batch(part: Source, *place: Any) -> Batch:
        kept = (find(name, list(part.columns)) for name in keep)
        own = replace(part, columns=layout.matched(part, needed))
        return Batch(own, pl.DataFrame({name: part.columns[name] for name in kept}), *place)

    if (stream := streaming.stream_of(source, layout, needed)) is None:
        yield batch(layout.load(source, needed))
        return
    forms, count = dict[str, pl.Series](), 0
    for last in _evened(stream()):
        forms, count = _with_forms(forms, batch(last).source, layout), count + 1
    if count == 1:
        yield batch(last)
        return
    witnesses, position = _readable(forms, layout, last.origin.separator), 0
    for part in _evened(stream(), pl.DataFrame(last.columns).clear()):
        yield batch(part, position, witnesses)
        position += len(next(iter(part.columns.values())))


def _evened(parts: Iterator[Source], types: pl.DataFrame | None = None) -> Iterator[Source]:
    """The same rows in batches, none of which is a small remnant; with the `types`, if known."""
    held = pl.DataFrame((part := next(parts)).columns)
    held = held if types is None else stacked(types, held, part.name)
    for part in parts:
        more = pl.DataFrame(part.columns)
        if len(more) and _bytes(held) >= streaming.PIECE:
            ready = (len(held) - _BLOCK) // _BLOCK * _BLOCK if len(held) >= 2 * _BLOCK else 0
            ready = ready or len(held) * (_bytes(held) >= _MOST_PIECES * streaming.PIECE)
            if ready:
                yield replace(part, columns=held[:ready].rechunk().to_dict(), notices=[])
                held = held[ready:]
        held = stacked(held, more, part.name)
    yield replace(part, columns=held.rechunk().to_dict())


def _bytes(frame: pl.DataFrame) -> int:
    """Roughly, once it is read: each cell becomes a number of eight bytes, and text stays."""
    return int(frame.estimated_size()) + 8 * frame.height * frame.width


def stacked(top: pl.DataFrame, bottom: pl.DataFrame, owner: str | None) -> pl.DataFrame:
    """The files of a folder may differ in a column's type, as 1 and 1.5 do."""
    try:
        return pl.concat([top, bottom], how="vertical_relaxed")
    except pl.exceptions.PolarsError:
        name = next(name for name in top.columns if top.schema[name] != bottom.schema[name])
        raise InputError(
            f"The files in {owner} differ in the type of a column: {name!r} is "
            f"{top.schema[name]} and then {bottom.schema[name]}. Write them alike."
        ) from None


def _with_forms(forms: dict[str, pl.Series], part: Source, layout: Layout) -> dict[str, pl.Series]:
    """For each column that needs interpreting, a cell of each form: the old and the part's."""
    found = {}
    for name, cells in part.columns.items():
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
