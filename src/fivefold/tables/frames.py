"""Converts pandas, Polars, Arrow and NumPy data of any type to Polars columns of a few simple
types."""

import re
import sys
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from fivefold.errors import InputError
from fivefold.tables import fork_safety, limits
from fivefold.tables.column_names import default_column_names, make_names_unique, to_column_name

# Arrow types that Polars cannot import when they are inside a nested type.
_UNSUPPORTED_ARROW_TYPES = re.compile(r"decimal256|list_view|tz=(?!UTC)|extension")
_DECIMAL_REPR_TO_UNWRAP = re.compile(r"Decimal\('([^']*)'\)")  # as Python prints one in a list
_128_BIT_INTEGER_TYPES = (pl.Int128, pl.UInt128)  # NumPy has no such types
_MIN_COLUMNS_FOR_BLOCK_COPY = 300  # more float columns than this are copied as one block
_NUMPY_PRINT_THRESHOLD = 1000  # NumPy prints a longer array with its middle left out


def is_pandas(source: Any) -> bool:
    return "pandas" in sys.modules and isinstance(source, sys.modules["pandas"].DataFrame)


def as_polars(source: Any) -> pl.DataFrame:
    """Converts a pandas or Polars frame, or a 2-D array, to a Polars frame. A pandas index is
    ignored."""
    fork_safety.check_polars_can_run()
    source = source.collect() if isinstance(source, pl.LazyFrame) else source
    if isinstance(source, pl.DataFrame):
        limits.check_shape(*source.shape, "The table")
        return source
    if is_pandas(source):
        limits.check_shape(len(source), source.shape[1], "The table")
        return pl.DataFrame(_convert_pandas_columns(source))
    if isinstance(source, np.ndarray) and source.ndim == 2:
        limits.check_shape(len(source), source.shape[1], "The table")
        pairs = zip(default_column_names(source.shape[1]), np.asarray(source).T, strict=True)
        columns = [_series_from_array(values).alias(name) for name, values in pairs]
        if np.ma.is_masked(source):
            masks = zip(columns, np.ma.getmaskarray(source).T, strict=True)
            columns = [column.scatter(np.flatnonzero(mask), None) for column, mask in masks]
        return pl.DataFrame(columns)
    raise InputError(
        "A table is a path, a pandas or Polars DataFrame, or a 2-D array, "
        f"not this {type(source).__name__}."
    )


def _convert_pandas_columns(frame: Any) -> list[pl.Series]:
    """Converts a pandas frame's columns. A wide frame's floats are copied as one block, which is
    faster."""
    names, converted = pandas_column_names(frame), dict[int, pl.Series]()
    floats = [j for j, kind in enumerate(frame.dtypes) if isinstance(kind, np.dtypes.Float64DType)]
    if len(floats) > _MIN_COLUMNS_FOR_BLOCK_COPY:
        block = np.ascontiguousarray(frame.iloc[:, floats].to_numpy().T, float)
        for j, values, has_nan in zip(floats, block, np.isnan(block).any(1).tolist(), strict=True):
            converted[j] = pl.Series(names[j], values, nan_to_null=has_nan)
    return [
        converted[j] if j in converted else series_from_pandas(frame.iloc[:, j]).alias(name)
        for j, name in enumerate(names)
    ]


def pandas_column_names(frame: Any) -> list[str]:
    return make_names_unique(list(map(to_column_name, frame.columns.tolist())))


def series_from_pandas(column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return _series_from_array(column.to_numpy())
    if column.dtype.name == "category":
        levels = (
            series_from_pandas(column.cat.categories.to_series()) if column.cat.ordered else None
        )
        return _to_categorical(categorical_to_values(column), levels)
    if column.dtype.name.startswith("period"):
        return _series_from_array(column.dt.to_timestamp().to_numpy())
    if column.dtype.kind == "M" and getattr(column.dtype, "tz", None):
        datetimes = _series_from_array(column.dt.tz_convert(None).to_numpy())
        return datetimes.dt.convert_time_zone(_iana_zone_name(column.dtype.tz))
    cells = column.array
    if getattr(column.dtype, "storage", None) == "pyarrow":
        return series_from_arrow(cells.__arrow_array__())
    return series_from_objects(np.asarray(cells.astype(object)))


def series_from_arrow(array: Any) -> pl.Series:
    """Converts an Arrow chunked array to a Polars column.

    Polars lacks 256-bit decimals, list views and time zones such as +05:30, so these are converted.
    """
    import pyarrow as pa

    kind = array.type
    if isinstance(kind, pa.UuidType):
        return series_from_objects(array.to_pylist())
    if isinstance(kind, pa.BaseExtensionType):
        return series_from_arrow(
            pa.chunked_array([c.storage for c in array.chunks], kind.storage_type)
        )
    if pa.types.is_dictionary(kind) and "string" not in str(kind.value_type):
        return series_from_arrow(array.cast(kind.value_type))
    if pa.types.is_dictionary(kind) and kind.ordered and array.num_chunks:
        levels = pl.Series(array.unify_dictionaries().chunk(0).dictionary)
        return _to_categorical(pl.Series(array.cast(kind.value_type)), levels)
    if pa.types.is_timestamp(kind) and kind.tz:
        datetimes = pl.Series(array.cast(pa.timestamp(kind.unit, "UTC")))
        with suppress(pl.exceptions.ComputeError):
            return datetimes.dt.convert_time_zone(kind.tz)
        return datetimes
    if pa.types.is_decimal256(kind):
        digits = pl.Series(array.cast(pa.string()))
        whole = digits.cast(pl.Int64, strict=False)
        if kind.scale:
            return digits.cast(pl.Float64)
        return whole if whole.null_count() == digits.null_count() else digits
    if _UNSUPPORTED_ARROW_TYPES.search(str(kind)):
        return series_from_objects(array.to_pylist())
    return pl.Series(array)


def _iana_zone_name(zone: Any) -> str:
    """Returns a time zone's IANA name, as Polars requires. An offset that has no such name becomes
    UTC.

    Only fixed offsets of whole hours have IANA names.
    """
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if name is None and (offset := zone.utcoffset(None)):
        hours = offset / timedelta(hours=1)
        name = f"Etc/GMT{-hours:+g}" if hours in range(-12, 15) else None
    return name or "UTC"


def _to_categorical(values: pl.Series, levels: pl.Series | None) -> pl.Series:
    """Casts values to an Enum if ordered `levels` are given, and otherwise to a Categorical."""
    if levels is None:
        return to_strings(to_simple_dtype(values)).cast(pl.Categorical)
    order = to_strings(to_simple_dtype(levels)).drop_nulls().unique(maintain_order=True)
    return to_strings(to_simple_dtype(values)).cast(pl.Enum(order))


def categorical_to_values(column: Any) -> pl.Series:
    """Returns the values of a pandas Categorical, in the type of its categories."""
    levels = series_from_pandas(column.cat.categories.to_series())
    codes = pl.Series(column.cat.codes.to_numpy(), dtype=pl.Int64)
    return levels.gather(codes.replace(-1, None))


def _series_from_array(values: np.ndarray) -> pl.Series:
    if not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    match values.dtype.kind:
        case "f":
            values = values if values.itemsize in (4, 8) else values.astype(float)
            return pl.Series(values, nan_to_null=True)
        case "b" | "i" | "u":
            return pl.Series(values)
        case "M" | "m":
            return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    return series_from_objects(values.astype(object))


def series_from_objects(values: Any) -> pl.Series:
    """Converts Python objects to a column. Mixed types become strings, to be parsed like a file's
    cells."""
    pandas = sys.modules.get("pandas")
    null_types = {type(None), *((type(pandas.NA), type(pandas.NaT)) if pandas else ())}
    nan_able = (float, np.floating, Decimal, np.datetime64)
    cells = [
        None if type(v) in null_types or (isinstance(v, nan_able) and v != v) else v for v in values
    ]
    types = set(map(type, cells)) - null_types
    if types == {Decimal} and all(v is None or v.as_tuple().exponent == 0 for v in cells):
        # Whole decimals become integers, so that ids stay exact.
        cells, types = [None if v is None else int(v) for v in cells], {int}
    conversions: list[tuple[Any, Any, Any]] = [
        (bool | np.bool_, bool, pl.Boolean),
        (Integral, int, pl.Int64),
        (Real | Decimal, float, pl.Float64),
        (timedelta, lambda span: span // timedelta(microseconds=1), pl.Duration("us")),
    ]
    for base_type, convert, dtype in conversions:
        if types and all(issubclass(kind, base_type) for kind in types):
            try:
                return pl.Series([None if v is None else convert(v) for v in cells], dtype=dtype)
            except (OverflowError, TypeError):  # too large for the type: strings keep the digits
                break
    if types in ({date}, {time}):
        return pl.Series(cells)
    return pl.Series([None if v is None else _object_to_string(v) for v in cells], dtype=pl.String)


def _object_to_string(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.size > _NUMPY_PRINT_THRESHOLD:
        value = value.tolist()
    if isinstance(value, bytes):  # different undecodable bytes must give different strings
        return value.decode(errors="backslashreplace")
    text = (
        _DECIMAL_REPR_TO_UNWRAP.sub(r"\1", str(value))
        if isinstance(value, list | tuple)
        else str(value)
    )
    return text if text.isascii() else text.encode(errors="replace").decode()  # lone surrogates


def to_simple_dtype(column: pl.Series) -> pl.Series:
    """Casts a column to integers, floats, booleans, strings, dates or UTC datetimes."""
    dtype = column.dtype
    if isinstance(dtype, pl.Float64 | pl.String | pl.Boolean | pl.Float32):
        return column
    if dtype.is_numeric():
        return (
            column
            if dtype.is_integer() and dtype not in _128_BIT_INTEGER_TYPES
            else _narrow_wide_numbers(column)
        )
    if isinstance(dtype, pl.Date):  # a database's infinity is a date that Polars cannot print
        return column.clip(date.min, date.max)
    if isinstance(dtype, pl.Datetime):
        datetimes = column.to_physical().cast(pl.Datetime(dtype.time_unit)).cast(pl.Datetime("us"))
        return datetimes.clip(datetime.min, datetime.max)
    if isinstance(dtype, pl.Duration | pl.Time):
        ticks = {"ms": 1e3, "us": 1e6, "ns": 1e9}[getattr(dtype, "time_unit", "ns")]
        return pl.Series(column.to_physical().to_numpy() / ticks, nan_to_null=True)
    if isinstance(dtype, pl.Categorical | pl.Enum | pl.Null):
        return column.cast(pl.String)
    return to_simple_dtype(series_from_objects(column.to_list()))


def _narrow_wide_numbers(column: pl.Series) -> pl.Series:
    """Casts decimals and 128-bit integers to Float64 or Int64.

    Integers too large for Int64 become strings, since they may be ids that must not be rounded.
    """
    whole = column.dtype.is_integer() or getattr(column.dtype, "scale", None) == 0
    if not whole:
        return column.cast(pl.Float64)
    small = column.cast(pl.Int64, strict=False)
    return small if small.null_count() == column.null_count() else column.cast(pl.String)


def to_strings(column: pl.Series) -> pl.Series:
    """Formats a column of a simple type as strings.

    1.0 becomes "1", because a missing value turns a pandas column of integers into floats.
    """
    if column.dtype.is_float():
        return column.alias("").fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if isinstance(column.dtype, pl.Datetime):
        return column.alias("").dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    return column.cast(pl.String)
