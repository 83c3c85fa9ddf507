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
from fivefold.tables.cells.boolean import BooleanReader
from fivefold.tables.cells.date import DateReader
from fivefold.tables.cells.number import NumberReader
from fivefold.tables.cells.strings import StringReader
from fivefold.tables.missingness import TrainingMissingness
from fivefold.tables.python_objects import CellsByColumn
from fivefold.tables.rows import UNSEEN_LEVEL, Column, Rows
from fivefold.tables.schema import Schema
from fivefold.tables.table import Layout

CellParser: TypeAlias = Callable[[Any], Any]  # returns None if the cell is not plain

_NUMBER_TYPES = frozenset({int, float, np.int64, np.float64, np.int32, np.int16, np.int8})
_PLAIN_DECIMAL = re.compile(r"-?[0-9]{1,15}(?:\.[0-9]{1,20})?")
_ISO_DATE = re.compile(r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2})?)?")
_MAX_PLAIN_NUMBER = 10**15  # a frame may hold a larger integer as text, or with an exponent
_EPOCH, _SECOND = datetime(1970, 1, 1), timedelta(seconds=1)


def _is_missing(cell: Any) -> bool:
    return cell is None or (type(cell) in _NUMBER_TYPES and cell != cell)


def _number_parser(reader: NumberReader, missing_codes: Sequence[str]) -> CellParser:
    missing_numbers = (
        numbers.parse(pl.Series(missing_codes), ".").to_list() if missing_codes else []
    )
    written_plainly = reader.mark != "," and not missing_codes

    def value(cell: Any) -> float | None:
        if type(cell) in _NUMBER_TYPES:
            return None if abs(cell) > _MAX_PLAIN_NUMBER or cell in missing_numbers else float(cell)
        if type(cell) is str and written_plainly and _PLAIN_DECIMAL.fullmatch(cell):
            return float(cell)
        return math.nan if cell is None else None

    return value


def _category_parser(column: Column, schema: Schema, missing_codes: Sequence[str]) -> CellParser:
    codes = {
        level: j for j, level in enumerate(column.levels) if level.strip() not in missing_codes
    }
    missing = None if column.name in schema.absence.lost else math.nan

    def value(cell: Any) -> float | None:
        if type(cell) is str:
            if (code := codes.get(cell)) is not None or cell.strip() in missing_codes:
                return code
            matched = (
                schema.level_lookups[column.name].position_of_loose_match(cell)
                if cell.isascii()
                else UNSEEN_LEVEL
            )
            return None if matched == UNSEEN_LEVEL else matched
        if type(cell) is int and abs(cell) < _MAX_PLAIN_NUMBER:
            return codes.get(str(cell))
        return missing if _is_missing(cell) else None

    return value


def _boolean_parser(column: Column) -> CellParser:
    codes = {level: j for j, level in enumerate(column.levels)}

    def value(cell: Any) -> float | None:
        if type(cell) is bool or type(cell) is np.bool_:
            return codes.get("true" if cell else "false")
        return math.nan if _is_missing(cell) else None

    return value


def _text_parser(max_characters: int | None, missing_codes: Sequence[str]) -> CellParser:
    def value(cell: Any) -> str | float | None:
        if type(cell) is str and not missing_codes:  # invalid Unicode is replaced, as in a frame
            return cell.encode(errors="replace").decode().strip()[:max_characters] or math.nan
        return math.nan if _is_missing(cell) else None

    return value


def _date_to_epoch_seconds(cell: Any) -> float | None:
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


def _choose_cell_parser(column: Column, layout: Layout, schema: Schema) -> CellParser:
    """Returns the fast parser for a column. For a reader not listed here, the parser declines every
    cell."""
    reading = layout.reading
    missing_codes = tuple(reading.missing or ())
    match None if column.source in schema.keys else layout.readers[column.source], column.kind:
        case NumberReader() as reader, "number" if "%" not in reader.units:
            return _number_parser(reader, missing_codes)
        case StringReader(errors_are_missing=False), "category":
            return _category_parser(column, schema, missing_codes)
        case StringReader(errors_are_missing=False), "text":
            return _text_parser(schema.longest_text, missing_codes)
        case BooleanReader(), "category":
            return _boolean_parser(column)
        case DateReader(local=False), "date" if not (reading.date_format or missing_codes):
            return _date_to_epoch_seconds
    return lambda cell: None


class FastPathReader:
    """Reads records without building a frame, giving the same rows and notices as a frame would."""

    def __init__(self, layout: Layout, schema: Schema, exposure: str | None) -> None:
        self.layout, self.schema, self.exposure_column = layout, schema, exposure
        self.needed_columns = dict.fromkeys(
            [*schema.source_columns, *filter(None, [exposure])]
        ).keys()
        self.cell_parsers = [
            (c.source, _choose_cell_parser(c, layout, schema)) for c in schema.columns
        ]
        self.text_column_positions = [j for j, c in enumerate(schema.columns) if c.kind == "text"]

    def __call__(self, records: CellsByColumn) -> tuple[Rows, list[Notice]] | None:
        """Returns the rows and notices, or None if the records must be read through a frame.

        That is so if there are no rows, a column name does not match exactly, or an exposure is not
        a plain number.
        """
        if not (
            records.keys() >= self.needed_columns and len(records[self.schema.source_columns[0]])
        ):
            return None
        if self.exposure_column is None:
            return self._feature_rows(records)
        exposure = records[self.exposure_column]
        plain = all(
            type(cell) in _NUMBER_TYPES and 0 <= cell <= _MAX_PLAIN_NUMBER for cell in exposure
        )
        if not plain or self.layout.reading.missing:
            return None
        rows, notices = self._feature_rows(records)
        return rows.with_exposure(self.exposure_column, np.array(exposure, float)), notices

    def slow_path_columns(self, records: CellsByColumn) -> set[str]:
        """Returns the names of the columns that the fast path cannot parse."""
        return self._plain_values_and_slow_columns(records)[1]

    def _plain_values_and_slow_columns(
        self, records: CellsByColumn
    ) -> tuple[list[list[Any]], set[str]]:
        """Returns each column's values from its fast parser, and the names of the columns that it
        declined.

        A column that is missing in all of several rows may need a warning, so it counts as
        declined.
        """
        columns = [list(map(parser, records[name])) for name, parser in self.cell_parsers]
        return columns, {
            name
            for (name, _), values in zip(self.cell_parsers, columns, strict=True)
            if None in values or (len(values) > 1 and all(value != value for value in values))
        }

    def _feature_rows(self, records: CellsByColumn) -> tuple[Rows, list[Notice]]:
        columns, slow_columns = self._plain_values_and_slow_columns(records)
        texts, notices = list[str](), list[Notice]()
        if slow_columns:
            slow_columns |= self._number_columns_given_as_text(records)
            rows, notices = self._parse_by_slow_path(records, slow_columns)
            texts = rows.texts.tolist()
            places = (j for j, (name, _) in enumerate(self.cell_parsers) if name in slow_columns)
            for j, values in zip(places, rows.values.T.tolist(), strict=True):
                columns[j] = values
        for j in self.text_column_positions:
            for i, text in enumerate(columns[j]):
                if isinstance(text, str):
                    columns[j][i] = len(texts)
                    texts.append(text)
        matrix = np.ascontiguousarray(np.array(columns, float).T)
        return Rows(self.schema.columns, matrix, np.array(texts, object)), notices

    def _number_columns_given_as_text(self, records: CellsByColumn) -> set[str]:
        """Returns the numeric columns given as strings, which may decide another column's decimal
        mark."""
        return {
            name
            for name in self.schema.source_columns
            if isinstance(self.layout.readers[name], NumberReader)
            and any(isinstance(cell, str) for cell in records[name])
        }

    def _parse_by_slow_path(
        self, records: CellsByColumn, names: set[str]
    ) -> tuple[Rows, list[Notice]]:
        def subset(by_column: dict[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in by_column.items() if name in names}

        schema = self.schema
        part = replace(
            schema,
            columns=tuple(column for column in schema.columns if column.source in names),
            keys=subset(schema.keys),
            absence=TrainingMissingness(subset(schema.absence.shares), subset(schema.absence.lost)),
        )
        vars(part)["level_lookups"] = schema.level_lookups  # shared, as they are slow to build
        table = self.layout.read(subset(records), part.source_columns)
        rows, notices = part.to_rows(table)
        return rows, table.notices + notices
