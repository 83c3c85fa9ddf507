"""Reads the series out of a table, and seals their last horizon."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold import tables
from fivefold.errors import InputError, Notice, check_count
from fivefold.series.options import ForecastOptions
from fivefold.series.panel import Panel
from fivefold.series.reading import SeriesReader, with_index
from fivefold.series.scores import POWERS
from fivefold.series.source import (
    ANSWERS,
    History,
    SeriesSource,
    are_numbers,
    known_schema,
    known_values,
)
from fivefold.series.steps import step_of
from fivefold.series.timeline import Timeline
from fivefold.series.windows import Framing
from fivefold.tables import Reading, Table

_MOST_ZEROS = 0.5  # past this share, the median is zero, which no planner can use
_FEWEST_BEFORE_TEST = 4  # steps, in the longest series
_MOST_SEASON = 100_000  # steps


@dataclass(frozen=True, eq=False)
class SealedSeries:
    """Everything but `history` and the calendar comes from `train`."""

    table: Table  # with no rows: it knows the name and how the cells were read
    source: SeriesSource
    history: History
    train: Panel  # the history less its test; the same series, though some may be empty
    tested: bool
    framing: Framing
    metric: str
    notices: list[Notice]


def _several(value: Any) -> list[Any]:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(value)
    return [] if value is None else [value]


def _given_seasons(season: Any) -> tuple[int, ...]:
    lengths = [int(s) if isinstance(s, str) and s.isdecimal() else s for s in _several(season)]
    for length in lengths:
        check_count("season", length, 1)
        if length > _MOST_SEASON:
            raise InputError(f"season can be at most {_MOST_SEASON:,} steps, not {length:,}.")
    return tuple(sorted({int(length) for length in lengths} - {1}))


def _source(options: ForecastOptions) -> Any:
    return with_index(options.table, [options.time, *_several(options.series)])


def read_series(options: ForecastOptions) -> Table:
    """The table, with the cells that name its series left as they are written."""
    reading = Reading.of(options)
    kinds: dict[Any, Any] = dict.fromkeys(_several(options.series), "category")
    reading = replace(reading, kinds=dict(reading.kinds or {}) | kinds)
    return tables.read(_source(options), reading, options.target, numbers=True).data()


def _reader(table: Table, options: ForecastOptions) -> tuple[SeriesReader, list[str]]:
    """With the names of the known columns."""
    target, time = table.column(options.target), table.column(options.time)
    series, known = (list(map(table.column, _several(n))) for n in (options.series, options.known))
    named = [target, time, *series, *known]
    if twice := [name for name in named if named.count(name) > 1]:
        raise InputError(f"{twice[0]!r} can be only one of target, time, series and known.")
    if taken := [name for name in (time, *series) if name in ANSWERS]:
        raise InputError(f"A forecast has a column {taken[0]!r} of its own. Rename the table's.")
    timeline = Timeline.of(table, time, _source(options))
    return SeriesReader(table.layout, target, time, tuple(series), timeline), known


def seal_series(table: Table, options: ForecastOptions) -> SealedSeries:
    (reader, known), horizon = _reader(table, options), int(options.horizon)
    records = reader.records(table)
    notices = [*table.notices, *reader.check_repeats(records)]
    earlier, later = records.neighbours()
    if not len(earlier):
        raise InputError(
            f"No series has a {reader.target} at two times, so there is no step to forecast by."
        )
    step = step_of(earlier, later, reader.timeline.dated)
    seasons = step.seasons if options.season is None else _given_seasons(options.season)

    bare, absent = reader.panel(records, step, np.arange(len(table.frame), dtype=float)[:, None])
    tested = options.test_size != 0 and bare.lengths.max() >= horizon + _FEWEST_BEFORE_TEST
    if options.test_size != 0 and not tested:
        message = (
            f"No series is long enough to spare its last {horizon} steps, so there is no test."
        )
        notices.append(Notice("no_test", message))
    sealed = horizon * tested
    rows = bare.without_last(sealed).known[:, 0]  # of the table, that are before the test
    schema, found = known_schema(table.take(rows[~np.isnan(rows)].astype(np.int64)), known)
    values, odd = known_values(table, schema)
    panel = (
        reader.panel(records, step, values)[0] if schema else replace(bare, known=bare.known[:, :0])
    )
    train = panel.without_last(sealed)

    zeros = np.sum(train.values == 0) / np.sum(~np.isnan(train.values))
    metric = options.metric or ("rmsse" if zeros > _MOST_ZEROS else "mase")
    columns = schema.columns if schema else ()
    framing = Framing(horizon, seasons, POWERS[metric], reader.timeline.dated, columns)
    source = SeriesSource(
        reader, step, tuple(known), schema, _numbered(table, reader, records.names, options)
    )
    notices += [*absent, *found, *odd]
    history, empty = History(records.names, panel), table.take(np.arange(0))
    return SealedSeries(empty, source, history, train, bool(tested), framing, metric, notices)


def _numbered(
    table: Table, reader: SeriesReader, names: list[tuple[Any, ...]], options: ForecastOptions
) -> tuple[str, ...]:
    """The columns that name series by whole numbers. A frame's text stays text."""
    whole = [n for j, n in enumerate(reader.series) if are_numbers([name[j] for name in names])]
    if table.name is not None or not whole:
        return tuple(whole)
    return tuple(
        c.name for c in table.layout.cells(_source(options), whole) if c.dtype.is_numeric()
    )
