"""How the commands will read an upload's files, from their first rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from fivefold import tables
from fivefold.app.workspace import Upload
from fivefold.errors import InputError
from fivefold.tables import Reading, Schema
from fivefold.tables.frames import simplified, spelt
from fivefold.tables.raw import joined
from fivefold.tables.sources import Source

_ROWS, _CELLS = 200_000, 2_000_000  # that are read as the fit would; the rest are only counted
_SHOWN_ROWS, _SHOWN_LETTERS = 5, 60
_TEXT_OPTIONS = "sheet", "separator", "encoding", "date_format"


@dataclass(frozen=True)
class Preview:
    """Of one file. If it cannot be read, it has an `error`, and perhaps still its first rows."""

    name: str
    rows: int = 0
    first: dict[str, list[str]] = field(default_factory=dict)  # cells as typed, by column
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

    def may_name_series(self, name: str) -> bool:
        dtype = self.frame[name].dtype
        return self.kinds[name] != "text" and (dtype == pl.String or dtype.is_integer())


def reading_options(chosen: Mapping[str, str]) -> dict[str, Any]:
    """Those that hold for every file, from the fields of the page."""
    options: dict[str, Any] = {name: chosen[name] for name in _TEXT_OPTIONS if chosen.get(name)}
    if markers := [one.strip() for one in chosen.get("missing", "").split(",") if one.strip()]:
        options["missing"] = markers
    return options | ({"header": False} if chosen.get("no_header") else {})


def kinds_in(chosen: Mapping[str, str], position: int, columns: list[str]) -> dict[str, str]:
    """Those that the user gave the columns of one file."""
    given = {name: chosen.get(f"kind-{position}-{j}") for j, name in enumerate(columns)}
    return {name: kind for name, kind in given.items() if kind}


def preview(upload: Upload, position: int) -> Preview:
    name, chosen, first = upload.names[position], upload.record["reading"], {}
    path, rows, frames = upload.path / name, 0, []
    try:
        for batch in Source(path, Reading(**reading_options(chosen))).batches():
            frames += [batch.frame] * (rows < min(_ROWS, _CELLS / max(batch.frame.width, 1)))
            rows += len(batch.frame)
        cells = joined(batch, frames)
        first = {column.name: _shown(column) for column in cells.frame[:_SHOWN_ROWS]}
        reading = Reading(**reading_options(chosen), kinds=kinds_in(chosen, position, list(first)))
        table = tables.read(path, reading, loaded=cells)
        if not rows:
            raise InputError(f"{name} has no rows.")
    except InputError as error:
        return Preview(name, rows, first, error=str(error).replace(str(path), name))
    try:
        schema, notices = Schema.learn(table := table.data(), ())
        kinds, readings = dict[str, str](schema.kinds), schema.readings(table.layout)
    except InputError:  # a table of keys alone is of no use by itself, but is beside others
        kinds = readings = dict.fromkeys(first, "ignored")
        notices = []
    said = [one.message for one in (*table.notices, *notices)]
    return Preview(name, rows, first, table.frame, kinds, readings, said)


def _shown(column: pl.Series) -> list[str]:
    cells = (cell or "" for cell in spelt(simplified(column)))
    return [cell[:_SHOWN_LETTERS] + "…" * (len(cell) > _SHOWN_LETTERS) for cell in cells]
