"""Concatenates tables that have the same columns, such as last year's and this month's."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fivefold.errors import InputError
from fivefold.tables import non_data_rows
from fivefold.tables.column_names import match_columns
from fivefold.tables.frames import to_simple_dtype, to_strings
from fivefold.tables.raw import RawTable, TextFileFormat, concat_frames
from fivefold.tables.table import Layout, to_float_array


def concatenate_sources(sources: Sequence[Any], layout: Layout, needed: Sequence[str]) -> RawTable:
    """Concatenates the sources, which may differ in file format and in column order."""
    parts = [_load_data_rows(source, layout, needed) for source in sources]
    name = " + ".join(part.name or "a frame" for part in parts)
    frames = [part.frame for part in parts]
    kinds = {column.name: set[Any]() for frame in frames for column in frame}
    for column in (column for frame in frames for column in frame if column.count()):
        kinds[column.name].add(column.dtype)
    mixed = [
        n
        for n, dtypes in kinds.items()
        if len(dtypes) > 1 and not all(k.is_numeric() for k in dtypes)
    ]
    frames = [
        frame.with_columns(
            to_strings(to_simple_dtype(frame[n])).alias(n) for n in mixed if n in frame
        )
        for frame in frames
    ]
    untyped = [part for part in parts if not part.has_column_types]
    notices = [notice for part in parts for notice in part.notices]
    whole = RawTable(concat_frames(frames, name), name, not untyped, notices=notices)
    whole = replace(whole, text_format=(untyped or parts)[0].text_format)
    if not (parsed := _parse_mixed_format_columns(whole, parts, layout, needed)):
        return whole
    return replace(whole, frame=whole.frame.with_columns(parsed), text_format=TextFileFormat())


def _load_data_rows(source: Any, layout: Layout, needed: Sequence[str]) -> RawTable:
    """Loads one source under the fitted table's column names, and blanks any rows of units or
    totals."""
    part = non_data_rows.blank_non_data_rows(
        layout.load_raw(source, needed), layout.reading.missing, layout.kinds
    )
    layout.raw_series_by_fitted_name(part, needed)
    names = {
        actual: name for name, actual in match_columns(layout.readers, part.frame.columns).items()
    }
    return replace(part, frame=part.frame.rename(names))


def _parse_mixed_format_columns(
    whole: RawTable, parts: list[RawTable], layout: Layout, needed: Sequence[str]
) -> list[pl.Series]:
    """Returns the columns whose format differs between the tables, parsed one table at a time.

    For example, 1,250 or 03/04/2024 may mean one thing in one table and another in the next.
    """
    string_columns = [name for name in needed if whole.frame[name].dtype == pl.String]
    columns = []
    for name in (
        name for name in string_columns if layout.readers[name].kind in ("number", "date")
    ):
        each = [layout.parse(part, [name]) for part in parts]
        separately = concat_frames([table.frame for table in each], whole.name)[name]
        with suppress(InputError):
            together = to_float_array(layout.parse(whole, [name]).frame[name])
            if np.allclose(to_float_array(separately), together, 1e-9, 0, equal_nan=True):
                continue
        if layout.readers[name].unit_names or any(table.cell_parts_by_column for table in each):
            raise InputError(
                f"The tables write the numbers of {name!r} in different ways, so that some would "
                "be misread among the others. Save all the tables with the same number format."
            )
        columns.append(separately)
    return columns
