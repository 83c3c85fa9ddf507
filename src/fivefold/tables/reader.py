"""Reads a table for the first time, and learns its layout."""

from dataclasses import replace
from typing import Any

import polars as pl

from fivefold.errors import InputError, Notice
from fivefold.options import TableOptions, takes
from fivefold.tables import labels, nondata
from fivefold.tables.cells import Cells, Context, Reader, detect, guess, sorts
from fivefold.tables.cells.number import table_marks
from fivefold.tables.cells.strings import Strings
from fivefold.tables.frames import is_pandas, pandas_names, uncategorised
from fivefold.tables.names import about, find
from fivefold.tables.options import Reading
from fivefold.tables.rows import Kind
from fivefold.tables.sources import Source, load
from fivefold.tables.table import Layout, Parsed, Table, assembled

_SPILT = 0.05  # an unnamed column with no more than this share of cells is spill from its neighbour


@takes(TableOptions)
def read_table(options: TableOptions) -> pl.DataFrame:
    """Read a table as `fit` does: with its numbers, dates and booleans parsed.

    Args:
        source: A file, or a pandas or Polars frame.
    """
    reading = Reading.of(options)
    table = read(options.source, reading)
    dropped = set(map(table.column, reading.drop))
    return pl.DataFrame([column for column in table.frame if column.name not in dropped])


def read(
    source: Any,
    reading: Reading,
    target: Any = None,
    verbatim: Any = None,
    version: int = 2,
    task: str | None = None,
) -> Table:
    """Parse every cell. Those of `target` are labels; those of `verbatim` stay as they are.

    A journal resumes with the reading that it was made with: `version` is its file format.
    """
    loaded = load(source, reading, () if target is None else (str(target),), version=version)
    loaded = nondata.set_aside(loaded, reading.missing)
    columns = _trimmed(loaded, reading)
    target, verbatim = (None if n is None else find(n, list(columns)) for n in (target, verbatim))
    given = {find(name, list(columns)): kind for name, kind in (reading.kinds or {}).items()}
    given |= {find(name, list(columns)): "ignored" for name in reading.drop}
    if given.get(target or "") == "ignored" and target is not None:
        raise InputError(f"{target!r} is the target, so it cannot be dropped or ignored.")
    spilt = [n for n in loaded.unnamed if columns[n].count() <= _SPILT * len(columns[n])]
    spilt = [name for name in spilt if name not in given and name != target]
    kinds: dict[str, Kind] = {
        name: "category"
        for name, column in columns.items()
        if isinstance(column.dtype, pl.Categorical | pl.Enum)
    }
    kinds |= dict.fromkeys(spilt, "ignored")
    kinds |= given
    if target in kinds and is_pandas(source):
        classes = source.iloc[:, pandas_names(source).index(target)]
        if classes.dtype.name == "category":
            columns[target] = nondata.empty(uncategorised(classes), loaded.nondata)

    context = Context(reading, version, loaded.origin.separator, *table_marks(columns, {}))
    readers, parsed, notices = dict[str, Reader](), dict[str, Parsed](), list[Notice]()
    for name, column in columns.items():
        cells, kind = Cells(name, column, context), kinds.get(name)
        if name == verbatim:
            reader: Reader = Strings()
        elif name == target and kind not in ("number", "date"):
            words = kind is not None and cells.column.dtype == pl.String
            reader = labels.reader(cells, loaded.typed, task, words)
        elif kind == "ignored":
            readers[name], parsed[name] = _quietly(cells.trial())
            continue
        else:
            reader = _reader(cells, kind)
        readers[name], parsed[name] = reader, Parsed.of(reader, cells)
        if kind in ("number", "date"):
            _check_some(parsed[name], cells, kind)
    if target and isinstance(readers[target], Strings) and target not in given:
        spelt, notices = labels.tidied(target, parsed[target].main, loaded)
        parsed[target] = Parsed(spelt)
    message = "{}: no name and hardly any cells, so left out. If it matters, name it in the header."
    notices += context.notices() + about("unnamed", spilt, message) + loaded.notices
    lasting = replace(reading, separator=None, encoding=None, kinds=None, drop=())
    layout = Layout(readers, kinds, lasting, loaded.origin, target)
    frame, parts = assembled(parsed)
    return Table(frame, parts, loaded.name, notices, layout, len(frame), loaded.nondata)


def _trimmed(loaded: Source, reading: Reading) -> dict[str, pl.Series]:
    """Without a header, empty columns at the end are only separators at the ends of lines."""
    columns = dict(loaded.columns)
    while columns and not (reading.header or loaded.typed or [*columns.values()][-1].count()):
        columns.popitem()
    if not columns:
        raise InputError(f"{loaded.name or 'The table'} is empty.")
    return columns


def _reader(cells: Cells, kind: Kind | None) -> Reader:
    """The reader that the cells call for, or the one that the user's kind asks for."""
    if kind is None:
        return guess(cells)
    cells.asked = True
    return (detect(cells, sorts(kind)) if kind in ("number", "date") else None) or Strings()


def _quietly(cells: Cells) -> tuple[Reader, Parsed]:
    """A column that is left out must cause no error, but may yet be the weight or the time."""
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
