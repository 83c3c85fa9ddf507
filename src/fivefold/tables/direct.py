"""A fast path from Python objects to `Rows`, since building a frame costs more than predicting a
few rows.

The fast path handles only *plain* cells: those that have a single interpretation and cause no
warning. A column with any other cell goes to its usual reader, so no parsing rule is written twice.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from fivefold.errors import Notice
from fivefold.tables import numbers
from fivefold.tables.absence import Absence
from fivefold.tables.cells.boolean import Boolean
from fivefold.tables.cells.date import Date
from fivefold.tables.cells.number import Number
from fivefold.tables.cells.strings import Strings
from fivefold.tables.records import Records
from fivefold.tables.rows import UNSEEN, Column, Rows
from fivefold.tables.schema import Schema
from fivefold.tables.table import Layout

Shortcut: TypeAlias = Callable[[Any], Any]  # returns None if the cell is not plain

_NUMBERS = frozenset({int, float, np.int64, np.float64, np.int32, np.int16, np.int8})
_DECIMAL = re.compile(r"-?[0-9]{1,15}(?:\.[0-9]{1,20})?")
_ISO_DATE = re.compile(r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2})?)?")
_LARGEST_PLAIN = 10**15  # a frame may hold a larger integer as text, or with an exponent
_EPOCH, _SECOND = datetime(1970, 1, 1), timedelta(seconds=1)


def _is_missing(cell: Any) -> bool:
    return cell is None or (type(cell) in _NUMBERS and cell != cell)


def _numbers(reader: Number, markers: Sequence[str]) -> Shortcut:
    marked = numbers.parse(pl.Series(markers), ".").to_list() if markers else []
    written_plainly = reader.mark != "," and not markers

    def value(cell: Any) -> float | None:
        if type(cell) in _NUMBERS:
            return None if abs(cell) > _LARGEST_PLAIN or cell in marked else float(cell)
        if type(cell) is str and written_plainly and _DECIMAL.fullmatch(cell):
            return float(cell)
        return math.nan if cell is None else None

    return value


def _levels(column: Column, schema: Schema, markers: Sequence[str]) -> Shortcut:
    codes = {level: j for j, level in enumerate(column.levels) if level.strip() not in markers}
    missing = None if column.name in schema.absence.lost else math.nan

    def value(cell: Any) -> float | None:
        if type(cell) is str:
            if (code := codes.get(cell)) is not None or cell.strip() in markers:
                return code
            alike = schema.lookups[column.name].alike(cell) if cell.isascii() else UNSEEN
            return None if alike == UNSEEN else alike
        if type(cell) is int and abs(cell) < _LARGEST_PLAIN:
            return codes.get(str(cell))
        return missing if _is_missing(cell) else None

    return value


def _truths(column: Column) -> Shortcut:
    codes = {level: j for j, level in enumerate(column.levels)}

    def value(cell: Any) -> float | None:
        if type(cell) is bool or type(cell) is np.bool_:
            return codes.get("true" if cell else "false")
        return math.nan if _is_missing(cell) else None

    return value


def _texts(longest: int | None, markers: Sequence[str]) -> Shortcut:
    def value(cell: Any) -> str | float | None:
        if type(cell) is str and not markers:  # invalid Unicode is replaced, as in a frame
            return cell.encode(errors="replace").decode().strip()[:longest] or math.nan
        return math.nan if _is_missing(cell) else None

    return value


def _seconds(cell: Any) -> float | None:
    if type(cell) is str and _ISO_DATE.fullmatch(cell):
        try:
            cell = datetime.fromisoformat(cell)
        except ValueError:
            return None
    if type(cell) is date:
        return (cell - _EPOCH.date()) / _SECOND
    if type(cell) is datetime and cell.tzinfo is None and not cell.microsecond:
        return (cell - _EPOCH) / _SECOND
    return math.nan if _is_missing(cell) else None


def _shortcut(column: Column, layout: Layout, schema: Schema) -> Shortcut:
    """Returns the fast parser for a column. For a reader not listed here, the parser declines every
    cell."""
    reading = layout.reading
    markers = tuple(reading.missing or ())
    match None if column.source in schema.keys else layout.readers[column.source], column.kind:
        case Number() as reader, "number" if "%" not in reader.units:
            return _numbers(reader, markers)
        case Strings(errors_are_missing=False), "category":
            return _levels(column, schema, markers)
        case Strings(errors_are_missing=False), "text":
            return _texts(schema.longest_text, markers)
        case Boolean(), "category":
            return _truths(column)
        case Date(local=False), "date" if not (reading.date_format or markers):
            return _seconds
    return lambda cell: None


class DirectReader:
    """Reads records without building a frame, giving the same rows and notices as a frame would."""

    def __init__(self, layout: Layout, schema: Schema, exposure: str | None) -> None:
        self.layout, self.schema, self.exposure = layout, schema, exposure
        self.needed = dict.fromkeys([*schema.sources, *filter(None, [exposure])]).keys()
        self.shortcuts = [(c.source, _shortcut(c, layout, schema)) for c in schema.columns]
        self.text_positions = [j for j, c in enumerate(schema.columns) if c.kind == "text"]

    def __call__(self, records: Records) -> tuple[Rows, list[Notice]] | None:
        """Returns the rows and notices, or None if the records must be read through a frame.

        That is so if there are no rows, a column name does not match exactly, or an exposure is not
        a plain number.
        """
        if not (records.keys() >= self.needed and len(records[self.schema.sources[0]])):
            return None
        if self.exposure is None:
            return self._features(records)
        exposure = records[self.exposure]
        plain = all(type(cell) in _NUMBERS and 0 <= cell <= _LARGEST_PLAIN for cell in exposure)
        if not plain or self.layout.reading.missing:
            return None
        rows, notices = self._features(records)
        return rows.with_exposure(self.exposure, np.array(exposure, float)), notices

    def not_plain(self, records: Records) -> set[str]:
        """Returns the names of the columns that the fast path cannot parse."""
        return self._by_shortcuts(records)[1]

    def _by_shortcuts(self, records: Records) -> tuple[list[list[Any]], set[str]]:
        """Returns each column's values from its fast parser, and the names of the columns that it
        declined.

        A column that is missing in all of several rows may need a warning, so it counts as
        declined.
        """
        columns = [list(map(shortcut, records[name])) for name, shortcut in self.shortcuts]
        return columns, {
            name
            for (name, _), values in zip(self.shortcuts, columns, strict=True)
            if None in values or (len(values) > 1 and all(value != value for value in values))
        }

    def _features(self, records: Records) -> tuple[Rows, list[Notice]]:
        columns, odd = self._by_shortcuts(records)
        texts, notices = list[str](), list[Notice]()
        if odd:
            odd |= self._with_decimal_marks(records)
            rows, notices = self._by_readers(records, odd)
            texts = rows.texts.tolist()
            places = (j for j, (name, _) in enumerate(self.shortcuts) if name in odd)
            for j, values in zip(places, rows.values.T.tolist(), strict=True):
                columns[j] = values
        for j in self.text_positions:
            for i, text in enumerate(columns[j]):
                if isinstance(text, str):
                    columns[j][i] = len(texts)
                    texts.append(text)
        matrix = np.ascontiguousarray(np.array(columns, float).T)
        return Rows(self.schema.columns, matrix, np.array(texts, object)), notices

    def _with_decimal_marks(self, records: Records) -> set[str]:
        """Returns the numeric columns given as strings, which may decide another column's decimal
        mark."""
        return {
            name
            for name in self.schema.sources
            if isinstance(self.layout.readers[name], Number)
            and any(isinstance(cell, str) for cell in records[name])
        }

    def _by_readers(self, records: Records, names: set[str]) -> tuple[Rows, list[Notice]]:
        def some(of_each: dict[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in of_each.items() if name in names}

        schema = self.schema
        part = replace(
            schema,
            columns=tuple(column for column in schema.columns if column.source in names),
            keys=some(schema.keys),
            absence=Absence(some(schema.absence.shares), some(schema.absence.lost)),
        )
        vars(part)["lookups"] = schema.lookups  # shared, as they are slow to build
        table = self.layout.read(some(records), part.sources)
        rows, notices = part.rows(table)
        return rows, table.notices + notices
