"""Reads a table for the first time, and learns its `Layout`: how each column is parsed."""

import warnings
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from fivefold.errors import InputError, Notice
from fivefold.kernels.threads import parallel_map
from fivefold.options import TableOptions, takes
from fivefold.tables import labels, nondata
from fivefold.tables.cells import Cells, Context, Reader, detect, guess, sorts
from fivefold.tables.cells.number import table_marks
from fivefold.tables.cells.strings import Strings
from fivefold.tables.frames import is_pandas, pandas_names, uncategorised
from fivefold.tables.names import about, find
from fivefold.tables.options import Reading
from fivefold.tables.raw import RawTable
from fivefold.tables.rows import Kind
from fivefold.tables.sources import Source
from fivefold.tables.table import Layout, Parsed, Table, assembled

# An unnamed column with at most this share of cells filled holds overflow from its neighbour.
_SPILT = 0.05
_LONG = 50_000


@takes(TableOptions)
def read_table(options: TableOptions) -> pl.DataFrame:
    """Read a table as `fit` does: with its numbers, dates and booleans parsed.

    A single warning reports any cells and rows that were blanked, and anything else unusual.

    Args:
        source: A file, a folder of Parquet files, a pandas or Polars frame, or a database's URL.
    """
    reading = Reading.of(options)
    table = read(options.source, reading)
    if table.notices:
        warnings.warn(" ".join(notice.message for notice in table.notices), stacklevel=3)
    dropped = set(map(table.column, reading.drop))
    return pl.DataFrame([column for column in table.frame if column.name not in dropped])


def read(
    source: Any,
    reading: Reading,
    target: Any = None,
    verbatim: Any = None,
    numbers: bool | None = None,
    loaded: RawTable | None = None,
    chosen: Mapping[str, Reader] | None = None,
) -> Table:
    """Parses every cell of a source into a `Table`.

    `target` names one column or a list of them, which are read as targets. The column `verbatim` is
    left unparsed. `numeric_target` is True or False if the user asked for regression or for
    classification. `loaded` holds the source's raw cells, if they are already loaded, and
    `known_readers` holds readers to use in place of detecting them again.
    """
    named = target if isinstance(target, list) else [] if target is None else [target]
    loaded = _trimmed(loaded or Source(source, reading, tuple(map(str, named))).whole())
    names = loaded.frame.columns
    targets = tuple(find(name, names) for name in named)
    verbatim = None if verbatim is None else find(verbatim, names)
    given = {find(name, names): kind for name, kind in (reading.kinds or {}).items()}
    given |= {find(name, names): "ignored" for name in reading.drop}
    loaded = nondata.set_aside(loaded, reading.missing, given)
    columns = loaded.columns
    ordered = ((name, columns[name].dtype) for name in targets)
    orders = {
        name: kind.categories.to_list() for name, kind in ordered if isinstance(kind, pl.Enum)
    }
    if lost := [name for name in targets if given.get(name) == "ignored"]:
        raise InputError(f"{lost[0]!r} is the target, so it cannot be dropped, ignored or audited.")
    spilt = [n for n in loaded.unnamed if columns[n].count() <= _SPILT * len(columns[n])]
    spilt = [name for name in spilt if name not in given and name not in targets]
    kinds: dict[str, Kind] = {
        name: "category"
        for name, column in columns.items()
        if isinstance(column.dtype, pl.Categorical | pl.Enum)
    }
    kinds |= dict.fromkeys(spilt, "ignored")
    kinds |= given
    whole = is_pandas(source) and len(source) == len(loaded.frame)  # not a sample
    for target in (name for name in targets if name in kinds and whole):
        classes = source.iloc[:, pandas_names(source).index(target)]
        if classes.dtype.name == "category":
            columns[target] = nondata.empty(uncategorised(classes), loaded.nondata)

    context = Context(reading, loaded.origin.separator, *table_marks(columns, {}))
    readers, parsed, notices = dict[str, Reader](), dict[str, Parsed](), list[Notice]()
    for cells in _with_plain_numbers(columns, context):
        name, kind = cells.name, kinds.get(cells.name)
        if name == verbatim:
            reader: Reader = Strings()
        elif chosen and kind != "ignored":
            reader = chosen[name]
        elif name in targets and kind not in ("number", "date"):
            words = kind is not None and cells.column.dtype == pl.String
            reader = labels.reader(cells, loaded.typed, numbers, words)
        elif kind == "ignored":
            readers[name], parsed[name] = _quietly(cells.trial())
            continue
        else:
            reader = _reader(cells, kind)
        readers[name], parsed[name] = reader, Parsed.of(reader, cells)
        if kind in ("number", "date"):
            _check_some(parsed[name], cells, kind)
    for target in (n for n in targets if isinstance(readers[n], Strings) and n not in given):
        spelt, odd = labels.tidied(target, parsed[target].main, loaded)
        parsed[target], notices = Parsed(spelt), notices + odd
    message = "{}: no name and hardly any cells, so left out. If it matters, name it in the header."
    notices += context.notices() + about("unnamed", spilt, message) + loaded.notices
    lasting = replace(reading, separator=None, encoding=None, query=None, kinds=None, drop=())
    layout = Layout(readers, kinds, lasting, loaded.origin, targets)
    frame, parts = assembled(parsed)
    return Table(
        frame, parts, loaded.name, notices, layout, len(frame), loaded.nondata, None, orders
    )


def _with_plain_numbers(columns: dict[str, pl.Series], context: Context) -> Iterator[Cells]:
    """Yields each column for reading. In a long table, plain numbers are first parsed in parallel.

    Parsing plain numbers is most of the work on a long file.
    """
    every = deque(Cells(name, column, context) for name, column in columns.items())
    if len(every[0].given) >= _LONG:
        parallel_map(lambda cells: cells.plain, list(every))
    while every:
        yield every.popleft()  # so that its cached results can be freed


def _trimmed(loaded: RawTable) -> RawTable:
    """Drops a headerless file's empty last columns, which come from trailing separators."""
    columns = loaded.frame.get_columns()
    while columns and loaded.numbered and not columns[-1].count():
        columns.pop()
    if not columns:
        raise InputError(f"{loaded.name or 'The table'} is empty.")
    return replace(loaded, frame=pl.DataFrame(columns)) if loaded.numbered else loaded


def _reader(cells: Cells, kind: Kind | None) -> Reader:
    """Returns a reader of the kind that the user gave, or else one detected from the cells."""
    if kind is None:
        return guess(cells)
    cells.asked = True
    return (detect(cells, sorts(kind)) if kind in ("number", "date") else None) or Strings()


def _quietly(cells: Cells) -> tuple[Reader, Parsed]:
    """Parses an ignored column, falling back to strings on an error.

    An ignored column must not stop a fit, but may still serve as the weight or the time.
    """
    try:
        reader = guess(cells)
        return reader, Parsed.of(reader, cells)
    except InputError:
        return Strings(), Parsed.of(Strings(), cells)


def _check_some(parsed: Parsed, cells: Cells, kind: Kind) -> None:
    unreadable = cells.context.unreadable.get(cells.name)
    if unreadable is not None and parsed.main.count() == 0:
        raise InputError(
            f"No cell of {cells.name!r} is a {kind}: the first is {unreadable[0][:60]!r}. "
            "Give it another kind" + (", or pass date_format." if kind == "date" else ".")
        )
