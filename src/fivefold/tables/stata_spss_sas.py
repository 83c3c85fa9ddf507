"""Reads Stata, SPSS and SAS files, with pyreadstat."""

from collections.abc import Iterator
from functools import partial
from typing import IO

import polars as pl

from fivefold.errors import InputError, import_optional
from fivefold.tables import limits
from fivefold.tables.frames import series_from_objects, to_simple_dtype, to_strings

_MONTHS_PER_STATA_PERIOD = {"%tm": 1, "%tq": 3, "%th": 6}  # Stata counts periods from 1960


def _stata_month_to_iso_date_text(months: int) -> str:
    return f"{1960 + months // 12}-{months % 12 + 1:02}-01"


def _read_frames(
    reader: str, file: IO[bytes], table_name: str, check_limits: bool
) -> Iterator[pl.DataFrame]:
    """Yields the whole table as one frame, with value labels in place of codes, as these programs
    show it."""
    library = import_optional("pyreadstat", "stats")
    read = partial(getattr(library, reader), file, output_format="dict")
    try:
        metadata = read(metadataonly=True)[1]
        limits.check_shape(metadata.number_rows or 0, metadata.number_columns, table_name)
        file.seek(0)
        cells, metadata = read()
    except (library.ReadstatError, library.PyreadstatError, OverflowError) as error:
        raise InputError(f"Cannot read {table_name}: {error}.") from None
    columns = {}
    for name, values in cells.items():
        if months := _MONTHS_PER_STATA_PERIOD.get(
            (metadata.original_variable_types[name] or "")[:3]
        ):
            values = [
                v if v is None else _stata_month_to_iso_date_text(int(v) * months) for v in values
            ]
        column, labels = series_from_objects(values), metadata.variable_value_labels.get(name, {})
        # If only a few values have labels, such as 99 for "refused", the others keep their digits.
        shown = zip(values, to_strings(to_simple_dtype(column)), strict=True) if labels else ()
        words = [labels.get(value, text) for value, text in shown]
        columns[name] = pl.Series(words, dtype=pl.String) if labels else column
    yield pl.DataFrame(columns)


READERS_BY_SIGNATURE = {  # keyed by a pattern for the first bytes of a file
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0": partial(_read_frames, "read_dta"),
    rb"\$FL[23]@\(#\)": partial(_read_frames, "read_sav"),
    rb"\0{12}\xc2\xea\x81\x60": partial(_read_frames, "read_sas7bdat"),
    rb"HEADER RECORD\*{7}LIB": partial(_read_frames, "read_xport"),
}
