"""Reads Stata, SPSS and SAS files, with pyreadstat."""

from collections.abc import Iterator
from functools import partial
from typing import IO

import polars as pl

from fivefold.errors import InputError, require
from fivefold.tables import limits
from fivefold.tables.frames import from_objects, simplified, spelt

_MONTHS = {"%tm": 1, "%tq": 3, "%th": 6}  # Stata counts periods from 1960


def _first_day(months: int) -> str:
    return f"{1960 + months // 12}-{months % 12 + 1:02}-01"


def _frames(reader: str, file: IO[bytes], owner: str, limited: bool) -> Iterator[pl.DataFrame]:
    """Yields the whole table as one frame, with value labels in place of codes, as these programs
    show it."""
    library = require("pyreadstat", "stats")
    read = partial(getattr(library, reader), file, output_format="dict")
    try:
        about = read(metadataonly=True)[1]
        limits.check_shape(about.number_rows or 0, about.number_columns, owner)
        file.seek(0)
        cells, about = read()
    except (library.ReadstatError, library.PyreadstatError, OverflowError) as error:
        raise InputError(f"Cannot read {owner}: {error}.") from None
    columns = {}
    for name, values in cells.items():
        if months := _MONTHS.get((about.original_variable_types[name] or "")[:3]):
            values = [v if v is None else _first_day(int(v) * months) for v in values]
        column, labels = from_objects(values), about.variable_value_labels.get(name, {})
        # If only a few values have labels, such as 99 for "refused", the others keep their digits.
        shown = zip(values, spelt(simplified(column)), strict=True) if labels else ()
        words = [labels.get(value, text) for value, text in shown]
        columns[name] = pl.Series(words, dtype=pl.String) if labels else column
    yield pl.DataFrame(columns)


READERS = {  # keyed by a pattern for the first bytes of a file
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0": partial(_frames, "read_dta"),
    rb"\$FL[23]@\(#\)": partial(_frames, "read_sav"),
    rb"\0{12}\xc2\xea\x81\x60": partial(_frames, "read_sas7bdat"),
    rb"HEADER RECORD\*{7}LIB": partial(_frames, "read_xport"),
}
