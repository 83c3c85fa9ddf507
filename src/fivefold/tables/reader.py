"""Reads a table for the first time, and learns its `Layout`: how each column is parsed."""

import warnings
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from fivefold.errors import InputError, Notice
from fivefold.kernels.threads import parallel_map
from fivefold.options import ReadTableOptions, takes_options
from fivefold.tables import non_data_rows, target_labels
from fivefold.tables.cells import (
    CellReader,
    ColumnCells,
    ParseContext,
    first_matching_reader,
    guess_reader,
    readers_for_kind,
)
from fivefold.tables.cells.number import table_decimal_mark_and_commas
from fivefold.tables.cells.strings import StringReader
from fivefold.tables.column_names import column_notice, find_column
from fivefold.tables.frames import categorical_to_values, is_pandas, pandas_column_names
from fivefold.tables.options import ReadSettings
from fivefold.tables.raw import RawTable
from fivefold.tables.rows import Kind
from fivefold.tables.sources import Source
from fivefold.tables.table import Layout, ParsedColumn, Table, to_frame_and_parts

# An unnamed column with at most this share of cells filled holds overflow from its neighbour.
_MAX_FILLED_SHARE_OF_STRAY_COLUMN = 0.05
_MIN_ROWS_FOR_THREADS = 50_000


@takes_options(ReadTableOptions)
def read_table(options: ReadTableOptions) -> pl.DataFrame:
    """Read a table as `fit` does: with its numbers, dates and booleans parsed.

    A single warning reports any cells and rows that were blanked, and anything else unusual.

    Args:
        source: A file, a folder of Parquet files, a pandas or Polars frame, or a database's URL.
    """
    reading = ReadSettings.from_options(options)
    table = parse_table(options.source, reading)
    if table.notices:
        warnings.warn(" ".join(notice.message for notice in table.notices), stacklevel=3)
    dropped = set(map(table.find_column_name, reading.drop))
    return pl.DataFrame([column for column in table.frame if column.name not in dropped])


def parse_table(
    source: Any,
    reading: ReadSettings,
    target: Any = None,
    verbatim: Any = None,
    numeric_target: bool | None = None,
    loaded: RawTable | None = None,
    known_readers: Mapping[str, CellReader] | None = None,
) -> Table:
    """Parses every cell of a source into a `Table`.

    `target` names one column or a list of them, which are read as targets. The column `verbatim` is
    left unparsed. `numeric_target` is True or False if the user asked for regression or for
    classification. `loaded` holds the source's raw cells, if they are already loaded, and
    `known_readers` holds readers to use in place of detecting them again.
    """
    named = target if isinstance(target, list) else [] if target is None else [target]
    loaded = _drop_trailing_empty_columns(
        loaded or Source(source, reading, tuple(map(str, named))).read_all()
    )
    names = loaded.frame.columns
    targets = tuple(find_column(name, names) for name in named)
    verbatim = None if verbatim is None else find_column(verbatim, names)
    given = {find_column(name, names): kind for name, kind in (reading.kinds or {}).items()}
    given |= {find_column(name, names): "ignored" for name in reading.drop}
    loaded = non_data_rows.blank_non_data_rows(loaded, reading.missing, given)
    columns = loaded.series_by_name
    ordered = ((name, columns[name].dtype) for name in targets)
    orders = {
        name: kind.categories.to_list() for name, kind in ordered if isinstance(kind, pl.Enum)
    }
    if ignored_targets := [name for name in targets if given.get(name) == "ignored"]:
        raise InputError(
            f"{ignored_targets[0]!r} is the target or the event column, so it cannot be "
            "dropped, ignored or audited."
        )
    overflow = [
        n
        for n in loaded.unnamed_columns
        if columns[n].count() <= _MAX_FILLED_SHARE_OF_STRAY_COLUMN * len(columns[n])
    ]
    overflow = [name for name in overflow if name not in given and name not in targets]
    kinds: dict[str, Kind] = {
        name: "category"
        for name, column in columns.items()
        if isinstance(column.dtype, pl.Categorical | pl.Enum)
    }
    kinds |= dict.fromkeys(overflow, "ignored")
    kinds |= given
    whole = is_pandas(source) and len(source) == len(loaded.frame)  # not a sample
    for target in (name for name in targets if name in kinds and whole):
        classes = source.iloc[:, pandas_column_names(source).index(target)]
        if classes.dtype.name == "category":
            columns[target] = non_data_rows.set_rows_to_null(
                categorical_to_values(classes), loaded.non_data_row_positions
            )

    context = ParseContext(
        reading, loaded.text_format.separator, *table_decimal_mark_and_commas(columns, {})
    )
    readers, parsed, notices = dict[str, CellReader](), dict[str, ParsedColumn](), list[Notice]()
    for cells in _iter_column_cells(columns, context):
        name, kind = cells.name, kinds.get(cells.name)
        if name == verbatim:
            reader: CellReader = StringReader()
        elif known_readers and kind != "ignored":
            reader = known_readers[name]
        elif name in targets and kind not in ("number", "date"):
            keep_strings = kind is not None and cells.column.dtype == pl.String
            reader = target_labels.choose_target_reader(
                cells, loaded.has_column_types, numeric_target, keep_strings
            )
        elif kind == "ignored":
            readers[name], parsed[name] = _parse_ignored_column(cells.without_warnings())
            continue
        else:
            reader = _choose_reader(cells, kind)
        readers[name], parsed[name] = reader, ParsedColumn.from_cells(reader, cells)
        if kind in ("number", "date"):
            _check_any_cell_parsed(parsed[name], cells, kind)
    for target in (n for n in targets if isinstance(readers[n], StringReader) and n not in given):
        merged, merge_notices = target_labels.merge_label_spellings(
            target, parsed[target].main_values, loaded
        )
        parsed[target], notices = ParsedColumn(merged), notices + merge_notices
    message = "{}: no name and hardly any cells, so left out. If it matters, name it in the header."
    notices += context.notices() + column_notice("unnamed", overflow, message) + loaded.notices
    for_new_rows = replace(reading, separator=None, encoding=None, query=None, kinds=None, drop=())
    layout = Layout(readers, kinds, for_new_rows, loaded.text_format, targets)
    frame, parts = to_frame_and_parts(parsed)
    return Table(
        frame,
        parts,
        loaded.name,
        notices,
        layout,
        len(frame),
        loaded.non_data_row_positions,
        None,
        orders,
    )


def _iter_column_cells(
    columns: dict[str, pl.Series], context: ParseContext
) -> Iterator[ColumnCells]:
    """Yields each column for reading. In a long table, plain numbers are first parsed in parallel.

    Parsing plain numbers is most of the work on a long file.
    """
    queue = deque(ColumnCells(name, column, context) for name, column in columns.items())
    if len(queue[0].raw) >= _MIN_ROWS_FOR_THREADS:
        parallel_map(lambda cells: cells.plain_numbers, list(queue))
    while queue:
        yield queue.popleft()  # so that its cached results can be freed


def _drop_trailing_empty_columns(loaded: RawTable) -> RawTable:
    """Drops a headerless file's empty last columns, which come from trailing separators."""
    columns = loaded.frame.get_columns()
    while columns and loaded.has_generated_names and not columns[-1].count():
        columns.pop()
    if not columns:
        raise InputError(f"{loaded.name or 'The table'} is empty.")
    return replace(loaded, frame=pl.DataFrame(columns)) if loaded.has_generated_names else loaded


def _choose_reader(cells: ColumnCells, kind: Kind | None) -> CellReader:
    """Returns a reader of the kind that the user gave, or else one detected from the cells."""
    if kind is None:
        return guess_reader(cells)
    cells.kind_is_declared = True
    return (
        first_matching_reader(cells, readers_for_kind(kind)) if kind in ("number", "date") else None
    ) or StringReader()


def _parse_ignored_column(cells: ColumnCells) -> tuple[CellReader, ParsedColumn]:
    """Parses an ignored column, falling back to strings on an error.

    An ignored column must not stop a fit, but may still serve as the weight or the time.
    """
    try:
        reader = guess_reader(cells)
        return reader, ParsedColumn.from_cells(reader, cells)
    except InputError:
        return StringReader(), ParsedColumn.from_cells(StringReader(), cells)


def _check_any_cell_parsed(parsed: ParsedColumn, cells: ColumnCells, kind: Kind) -> None:
    unreadable = cells.context.unreadable_cells.get(cells.name)
    if unreadable is not None and parsed.main_values.count() == 0:
        raise InputError(
            f"No cell of {cells.name!r} is a {kind}: the first is {unreadable[0][:60]!r}. "
            "Give it another kind" + (", or pass date_format." if kind == "date" else ".")
        )
