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
from fivefold.tables import ReadSettings, Schema, workbooks
from fivefold.tables.frames import to_simple_dtype, to_strings
from fivefold.tables.header import looks_numeric
from fivefold.tables.raw import join_batches
from fivefold.tables.sources import Source

# This much of a file is parsed as a fit would parse it. Later rows are only counted.
_MAX_PARSED_ROWS = 200_000
_MAX_PARSED_CELLS = 2_000_000
_SHOWN_ROWS = 5
_MAX_SHOWN_CELL_CHARACTERS = 60
_VERBATIM_READING_FORM_FIELDS = "sheet", "separator", "encoding", "date_format"


@dataclass(frozen=True)
class Preview:
    """How one uploaded file is read. An unreadable file has an `error`, and may still have its
    first rows."""

    file_name: str
    row_count: int = 0
    first_cells_by_column: dict[str, list[str]] = field(default_factory=dict)  # unparsed, by column
    parsed_frame: pl.DataFrame = field(default_factory=pl.DataFrame)  # parsed
    column_kinds: dict[str, str] = field(default_factory=dict)
    column_descriptions: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    error: str = ""

    @property
    def column_names(self) -> list[str]:
        return list(self.first_cells_by_column)

    def first_rows(self, columns: int) -> list[tuple[str, ...]]:
        return list(zip(*list(self.first_cells_by_column.values())[:columns], strict=True))

    def kind_field_name(self, column: str) -> str:
        """Returns the name of the form field that sets a column's kind.

        The field is keyed by file and column name, because a column's position changes with the
        sheet or the separator.
        """
        return f"kind-{zlib.crc32(ascii((self.file_name, column)).encode()):x}"

    def user_chosen_kinds(self, chosen: Mapping[str, str]) -> dict[str, str]:
        """Returns the column kinds that the user chose in the form."""
        return {
            name: kind
            for name in self.first_cells_by_column
            if (kind := chosen.get(self.kind_field_name(name)))
        }

    @property
    def may_lack_header(self) -> bool:
        return any(map(looks_numeric, self.first_cells_by_column))

    def could_be_series_id(self, name: str) -> bool:
        dtype = self.parsed_frame[name].dtype
        return self.column_kinds[name] != "text" and (dtype == pl.String or dtype.is_integer())


def reading_options_from_form(chosen: Mapping[str, str]) -> dict[str, Any]:
    """Returns the reading options that apply to every file, from the form's fields."""
    options: dict[str, Any] = {
        name: chosen[name] for name in _VERBATIM_READING_FORM_FIELDS if chosen.get(name)
    }
    if missing_codes := [
        one.strip() for one in chosen.get("missing", "").split(",") if one.strip()
    ]:
        options["missing"] = missing_codes
    return options | ({"header": False} if chosen.get("no_header") else {})


def workbook_sheet_names(upload: Upload) -> list[str]:
    """Returns the names of the sheets in the upload's workbooks."""
    sheets = []
    for name in upload.file_names:
        with suppress(InputError):
            sheets += workbooks.sheet_names(str(upload.path / name))
    return list(dict.fromkeys(sheets))


def preview_file(upload: Upload, position: int) -> Preview:
    name, chosen, first = upload.file_names[position], upload.record["reading"], {}
    path, rows, frames = upload.path / name, 0, []
    try:
        for batch in Source(path, ReadSettings(**reading_options_from_form(chosen))).batches():
            frames += [batch.frame] * (
                rows < min(_MAX_PARSED_ROWS, _MAX_PARSED_CELLS / max(batch.frame.width, 1))
            )
            rows += len(batch.frame)
        cells = join_batches(batch, frames)
        first = {column.name: _cells_for_display(column) for column in cells.frame[:_SHOWN_ROWS]}
        reading = ReadSettings(
            **reading_options_from_form(chosen),
            kinds=Preview(name, rows, first).user_chosen_kinds(chosen),
        )
        table = tables.parse_table(path, reading, loaded=cells)
        if not rows:
            raise InputError(f"{name} has no rows.")
    except InputError as error:
        return Preview(name, rows, first, error=str(error).replace(str(path), name))
    try:
        schema, notices = Schema.learn(table := table.without_non_data_rows(), ())
        kinds, readings = dict[str, str](schema.kinds), schema.describe_columns(table.layout)
        messages = [one.message for one in notices]
    except InputError as error:  # a table of only keys is useless alone, but can link other tables
        kinds = readings = dict.fromkeys(first, "ignored")
        messages = [str(error)] * (len(upload.file_names) == 1)
    messages = [*(one.message for one in table.notices), *messages]
    return Preview(name, rows, first, table.frame, kinds, readings, messages)


def _cells_for_display(column: pl.Series) -> list[str]:
    cells = (cell or "" for cell in to_strings(to_simple_dtype(column)))
    return [
        cell[:_MAX_SHOWN_CELL_CHARACTERS] + "…" * (len(cell) > _MAX_SHOWN_CELL_CHARACTERS)
        for cell in cells
    ]
