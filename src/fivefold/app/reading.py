"""Previews of uploaded files, which show from the first rows how the commands will read them."""

import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from fivefold import tables
from fivefold.app.workspace import Upload
from fivefold.errors import InputError
from fivefold.tables import Reading, Schema, workbooks
from fivefold.tables.frames import simplified, spelt
from fivefold.tables.header import is_figure
from fivefold.tables.raw import joined
from fivefold.tables.sources import Source

# This much of a file is parsed as a fit would parse it. Later rows are only counted.
_ROWS = 200_000
_CELLS = 2_000_000
_SHOWN_ROWS = 5
_SHOWN_LETTERS = 60
_TEXT_OPTIONS = "sheet", "separator", "encoding", "date_format"


@dataclass(frozen=True)
class Preview:
    """How one uploaded file is read. An unreadable file has an `error`, and may still have its
    first rows."""

    name: str
    rows: int = 0
    first: dict[str, list[str]] = field(default_factory=dict)  # unparsed, by column
    frame: pl.DataFrame = field(default_factory=pl.DataFrame)  # parsed
    kinds: dict[str, str] = field(default_factory=dict)
    readings: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    error: str = ""

    @property
    def columns(self) -> list[str]:
        return list(self.first)

    def first_rows(self, columns: int) -> list[tuple[str, ...]]:
        return list(zip(*list(self.first.values())[:columns], strict=True))

    def kind_field(self, column: str) -> str:
        """Returns the name of the form field that sets a column's kind.

        The field is keyed by file and column name, because a column's position changes with the
        sheet or the separator.
        """
        return f"kind-{zlib.crc32(ascii((self.name, column)).encode()):x}"

    def kinds_in(self, chosen: Mapping[str, str]) -> dict[str, str]:
        """Returns the column kinds that the user chose in the form."""
        return {name: kind for name in self.first if (kind := chosen.get(self.kind_field(name)))}

    @property
    def may_lack_header(self) -> bool:
        return any(map(is_figure, self.first))

    def may_name_series(self, name: str) -> bool:
        dtype = self.frame[name].dtype
        return self.kinds[name] != "text" and (dtype == pl.String or dtype.is_integer())


def reading_options(chosen: Mapping[str, str]) -> dict[str, Any]:
    """Returns the reading options that apply to every file, from the form's fields."""
    options: dict[str, Any] = {name: chosen[name] for name in _TEXT_OPTIONS if chosen.get(name)}
    if markers := [one.strip() for one in chosen.get("missing", "").split(",") if one.strip()]:
        options["missing"] = markers
    return options | ({"header": False} if chosen.get("no_header") else {})


def sheets_of(upload: Upload) -> list[str]:
    """Returns the names of the sheets in the upload's workbooks."""
    sheets = []
    for name in upload.names:
        with suppress(InputError):
            sheets += workbooks.sheet_names(str(upload.path / name))
    return list(dict.fromkeys(sheets))


def preview(upload: Upload, position: int) -> Preview:
    name, chosen, first = upload.names[position], upload.record["reading"], {}
    path, rows, frames = upload.path / name, 0, []
    try:
        for batch in Source(path, Reading(**reading_options(chosen))).batches():
            frames += [batch.frame] * (rows < min(_ROWS, _CELLS / max(batch.frame.width, 1)))
            rows += len(batch.frame)
        cells = joined(batch, frames)
        first = {column.name: _shown(column) for column in cells.frame[:_SHOWN_ROWS]}
        reading = Reading(
            **reading_options(chosen), kinds=Preview(name, rows, first).kinds_in(chosen)
        )
        table = tables.read(path, reading, loaded=cells)
        if not rows:
            raise InputError(f"{name} has no rows.")
    except InputError as error:
        return Preview(name, rows, first, error=str(error).replace(str(path), name))
    try:
        schema, notices = Schema.learn(table := table.data(), ())
        kinds, readings = dict[str, str](schema.kinds), schema.readings(table.layout)
        said = [one.message for one in notices]
    except InputError as error:  # a table of only keys is useless alone, but can link other tables
        kinds = readings = dict.fromkeys(first, "ignored")
        said = [str(error)] * (len(upload.names) == 1)
    said = [*(one.message for one in table.notices), *said]
    return Preview(name, rows, first, table.frame, kinds, readings, said)


def _shown(column: pl.Series) -> list[str]:
    cells = (cell or "" for cell in spelt(simplified(column)))
    return [cell[:_SHOWN_LETTERS] + "…" * (len(cell) > _SHOWN_LETTERS) for cell in cells]
