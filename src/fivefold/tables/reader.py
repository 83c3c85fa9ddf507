"""Reads a table for the first time, and learns its layout."""

from dataclasses import replace
from typing import Any

import polars as pl

from fivefold.errors import InputError, Notice
from fivefold.options import TableOptions, takes
from fivefold.tables import levels, nondata
from fivefold.tables.frames import is_pandas, pandas_names, uncategorised
from fivefold.tables.names import about, find
from fivefold.tables.options import Reading
from fivefold.tables.rows import Kind
from fivefold.tables.sources import Source, load
from fivefold.tables.styles import Parser, Style, table_mark
from fivefold.tables.table import Layout, Table

_STRING = Style("string")
_GIVEN = {"number": Style("number"), "date": Style("date"), "category": _STRING, "text": _STRING}
_SPILT = 0.05  # an unnamed column with no more than this share of cells is spill from its neighbour
_FEW_LABELS = 30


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
    source: Any, reading: Reading, target: Any = None, verbatim: Any = None, version: int = 2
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
        labels = source.iloc[:, pandas_names(source).index(target)]
        if labels.dtype.name == "category":
            columns[target] = nondata.empty(uncategorised(labels), loaded.nondata)

    parser = Parser(reading, loaded.origin.separator, table_mark(columns, {}))
    parsed, styles, notices = {}, {}, list[Notice]()
    for name, column in columns.items():
        if name == verbatim:
            parsed[name], styles[name] = parser.apply(name, column, _STRING)
        elif name == target:
            parsed[name], styles[name] = _labels(
                parser, name, column, kinds.get(name), loaded.typed
            )
        else:
            parsed[name], styles[name] = _feature(parser, name, column, kinds.get(name))
    if target and loaded.name and styles[target] == _STRING and target not in kinds:
        parsed[target], notices = _one_spelling(target, parsed[target])
    message = "{}: no name and hardly any cells, so left out. If it matters, name it in the header."
    notices += parser.notices() + about("unnamed", spilt, message) + loaded.notices
    lasting = replace(reading, separator=None, encoding=None, kinds=None, drop=())
    layout = Layout(styles, kinds, lasting, loaded.origin, target)
    frame = pl.DataFrame(parsed)
    return Table(frame, loaded.name, notices, layout, len(frame), loaded.nondata)


def _trimmed(loaded: Source, reading: Reading) -> dict[str, pl.Series]:
    """Without a header, empty columns at the end are only separators at the ends of lines."""
    columns = dict(loaded.columns)
    while columns and not (reading.header or loaded.typed or [*columns.values()][-1].count()):
        columns.popitem()
    if not columns:
        raise InputError(f"{loaded.name or 'The table'} is empty.")
    return columns


def _feature(
    parser: Parser, name: str, column: pl.Series, kind: Kind | None
) -> tuple[pl.Series, Style]:
    if kind is None:
        return parser.guess(name, column)
    if kind != "ignored":
        return parser.insist(name, column, _GIVEN[kind])
    quiet = replace(parser)  # one that keeps its own count
    try:  # it may yet be the weight or the time
        return quiet.guess(name, column)
    except InputError:
        return quiet.apply(name, column, _STRING)


def _labels(
    parser: Parser, name: str, column: pl.Series, kind: Kind | None, typed: bool
) -> tuple[pl.Series, Style]:
    """Labels keep their type: a frame's "0" and "1" stay strings, and its 0 and 1 stay numbers."""
    if kind in ("number", "date"):
        return parser.insist(name, column, _GIVEN[kind])
    if not isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum):
        return parser.guess(name, column)
    if kind is None and _plainly_no_words(replace(parser), name, column, typed):
        return parser.guess(name, column)
    return parser.apply(name, column, _STRING)


def _plainly_no_words(trial: Parser, name: str, column: pl.Series, typed: bool) -> bool:
    """Whether labels that are strings stand for numbers or booleans."""
    holds = trial.holds(column)
    if holds not in ("number", "boolean"):
        return False
    values = trial.apply(name, column, Style(holds))[0].drop_nulls()
    different = values.n_unique()
    if different > _FEW_LABELS:
        return True
    if typed:
        return different > 2 and values.dtype.is_float() and not trial.unreadable
    return different > 1 and not trial.unreadable


def _one_spelling(name: str, labels: pl.Series) -> tuple[pl.Series, list[Notice]]:
    found = levels.counted(labels, merge=True)
    usual = {other: level for level, (_, *others) in found.items() for other in others}
    return labels.replace(usual) if usual else labels, levels.merged_notice(name, found)
