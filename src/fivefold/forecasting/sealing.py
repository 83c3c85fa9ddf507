"""Reads the series from a table, and holds out their last horizon as the sealed test."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fivefold import tables
from fivefold.arrays import Array
from fivefold.errors import InputError, Notice, check_count
from fivefold.runtime.ranges import Ranges
from fivefold.series import spellings
from fivefold.series.calendars import Calendar, holidays_of
from fivefold.series.framing import Framing
from fivefold.series.grid import Grid, check_one_step, guessed_absent
from fivefold.series.history import History
from fivefold.series.limits import Limits
from fivefold.series.options import POWERS, ForecastOptions
from fivefold.series.panel import STEPS_AT_ONCE, Panel
from fivefold.series.peers import Likeness
from fivefold.series.reading import Records, SeriesReader, with_index
from fivefold.series.snapshot import Snapshot
from fivefold.series.source import ANSWERS, SeriesSource, are_numbers, group_labels, known_schema
from fivefold.series.steps import DAY, Even, Step, step_of, usual_length
from fivefold.series.timeline import Timeline
from fivefold.tables import Reading, Table, dates, limits, zones
from fivefold.tables.names import find, listed
from fivefold.tables.rows import Rows
from fivefold.tables.sources import Source

_FEWEST_BEFORE_TEST = 4  # in the longest series
_MOST_SEASON = 100_000
_MOST_GROUPINGS = 12


@dataclass(frozen=True, eq=False)
class SeriesTable:
    """A parsed table, with the facts that only its original cells could show."""

    table: Table
    zone: str | None  # the time zone of the time column
    numeric: set[str]  # may name series by integers; a frame's text stays text


@dataclass(frozen=True, eq=False)
class SealedSeries:
    """The series, with their last horizon sealed as the test.

    Only the history, the calendar and the meaning of absent times depend on the test's steps.
    Everything else comes from `training_snapshot`.
    """

    table: Table  # has no rows, only the table's name and how its cells were read
    source: SeriesSource
    history: History
    train: Snapshot  # includes the totals; some series may have no past
    tested: bool
    metric: str
    notices: list[Notice]

    @property
    def framing(self) -> Framing:
        return self.train.framing

    def latest(self) -> Snapshot:
        return replace(self.train, pasts=self.train.history.panel.lengths)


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


def read_series(options: ForecastOptions) -> SeriesTable:
    """Reads the table, leaving the cells that name the series exactly as they are written."""
    reading, times, series = Reading.of(options), _several(options.time), _several(options.series)
    if options.holidays:
        holidays_of(options.holidays, range(0))
    source = with_index(options.table, times + series)
    with limits.of_series():
        loaded = Source(source, reading, (str(options.target),)).whole()
    time = loaded.columns[find(times[0] if times else None, loaded.frame.columns)]
    zone = getattr(time.dtype, "time_zone", None)
    if len(times) == 1 and time.dtype == pl.String:
        distinct = time.drop_nulls().unique(maintain_order=True).str.strip_chars()
        spellings.check_one_kind(time.name, time, distinct)
        if not reading.date_format and len(distinct):
            reading = replace(reading, date_format=spellings.month_and_year(time.name, distinct))
        fields = dates.fields(distinct.filter(distinct.str.contains(r"\d:\d\d.*[-+A-Z]")))
        zone = zones.zone_with(
            *zones.to_utc(fields.select(pl.coalesce(dates.ORDERS)).to_series(), fields)
        )
    kinds: dict[Any, Any] = dict.fromkeys(series, "category")
    reading = replace(reading, kinds=dict(reading.kinds or {}) | kinds)
    table = tables.read(source, reading, options.target, numbers=True, loaded=loaded).data()
    numeric = {c.name for c in loaded.frame if loaded.name is not None or c.dtype.is_numeric()}
    return SeriesTable(table, zone, numeric)


def _reader(read: SeriesTable, options: ForecastOptions) -> tuple[SeriesReader, list[str]]:
    """Returns the reader of the table's series, and the names of the known columns."""
    table, target = read.table, read.table.column(options.target)
    time, series, known = (
        list(map(table.column, _several(n))) for n in (options.time, options.series, options.known)
    )
    named = [target, *time, *series, *known]
    if twice := [name for name in named if named.count(name) > 1]:
        raise InputError(f"{twice[0]!r} can be only one of target, time, series and known.")
    if taken := [name for name in (*time, *series) if name in ANSWERS]:
        raise InputError(
            f"The forecast has its own column {taken[0]!r}, so rename that column in the table."
        )
    timeline = Timeline.of(table, tuple(time), read.zone)
    if options.holidays and not timeline.dated:
        raise InputError(f"holidays need dates, but the time {time[0]!r} holds numbers.")
    return SeriesReader(table.layout, target, tuple(time), tuple(series), timeline), known


def _grid(reader: SeriesReader, records: Records, options: ForecastOptions) -> Grid:
    earlier, later, _ = records.neighbours()
    if not len(earlier):
        raise InputError(
            f"No series has a {reader.target} at two different times, so the time step is unknown."
        )
    step = step_of(earlier, later, reader.timeline.dated)
    absent: Any = options.absent
    if absent is None:
        check_one_step(reader, records, step, absent := guessed_absent(records, step))
    return Grid(step, absent, int(options.horizon), options.totals)


def _groupings(table: Table, reader: SeriesReader, records: Records, known: list[str]) -> list[str]:
    """Returns the columns that are constant within each series, with values that series share."""
    found, used = [], {reader.target, *reader.time, *known}
    some = records.positions[:STEPS_AT_ONCE], records.rows[records.series[:STEPS_AT_ONCE]]
    for column in table.frame:
        if column.name not in used and table.layout.kinds.get(column.name) != "ignored":
            shared = 1 < column.gather(records.rows).n_unique() < len(records.names)
            if shared and column.gather(some[0]).eq_missing(column.gather(some[1])).all():
                found.append(column.name)
    return found[:_MOST_GROUPINGS]


def _sample(panel: Panel, pasts: Array) -> tuple[Array, Panel]:
    """Returns the numbers and pasts of evenly spaced series, about one batch of steps in all."""
    series = np.arange(0, len(panel), 1 + pasts.sum() // STEPS_AT_ONCE)
    return series, panel.some(series, pasts[series])


def _calendar(step: Step, timeline: Timeline, holidays: str | None) -> Calendar | None:
    if not timeline.dated:
        return None
    in_utc = not timeline.local and isinstance(step, Even) and step.size < DAY
    return Calendar(usual_length(step), holidays, timeline.zone if in_utc else None)


def seal_series(read: SeriesTable, options: ForecastOptions) -> SealedSeries:
    table, (reader, known), horizon = read.table, _reader(read, options), int(options.horizon)
    records = reader.records(table)
    notices = [*table.notices, *reader.check_repeats(records)]
    grid, columns = _grid(reader, records, options), _groupings(table, reader, records, known)
    panel, places, absent = grid.panel(reader, records, bool(columns))
    names, rows = records.names[: len(panel)], records.rows[: len(panel)]

    tested = options.test_size != 0 and panel.lengths.max() >= horizon + _FEWEST_BEFORE_TEST
    if options.test_size != 0 and not tested:
        message = (
            f"No series is long enough to spare its last {horizon} steps, so there is no test."
        )
        notices.append(Notice("no_test", message))
    pasts = (panel.lengths - horizon * tested).clip(0)
    numbered = [n for j, n in enumerate(reader.series) if are_numbers([name[j] for name in names])]
    numbered = [name for name in numbered if name in read.numeric]
    source = SeriesSource(
        reader, grid, tuple(known), None, tuple(numbered), described=bool(columns)
    )
    notices += absent
    if known and grid.absent == "zero" and len(places) < len(panel.values):
        message = (
            f"{listed(known)} had to be guessed for the days without a row. To estimate the effect "
            f"more accurately, add those rows, with a {reader.target} of 0."
        )
        notices.append(Notice("known_guessed", message, tuple(known)))
    if known:
        before = places < (panel.starts + pasts)[records.series]
        schema, found = known_schema(table.take(records.positions[before]), known)
        values, odd = (source := replace(source, schema=schema)).known_values(table)
        panel, notices = (
            grid.with_known(panel, places, values[records.positions]),
            notices + found + odd,
        )
    del records, places

    (some, sample), used = _sample(panel, pasts), source.schema.columns if source.schema else ()
    labels = {None: [""] * len(names)} | {n: group_labels(table.frame[n], rows) for n in columns}
    numbers = {n: np.unique(own, return_inverse=True)[1][some] for n, own in labels.items()}
    grouping, likeness = Likeness.of(sample, numbers) if len(names) > 1 else (None, None)
    ranges = Ranges.of(Rows(used, sample.known)) if used else None
    source = replace(source, ranges=ranges, grouping=grouping)
    metric, timeline = options.metric or "rmsse", reader.timeline
    framing = Framing(
        horizon,
        grid.step.seasons if options.season is None else _given_seasons(options.season),
        POWERS[metric],
        timeline.dated,
        used,
        _calendar(grid.step, timeline, options.holidays),
        Limits.of(sample, reader.target),
        likeness,
    )
    history = History(names, panel, labels[grouping] if grouping else None)
    whole = source.with_totals(history)
    train = Snapshot(framing, grid.step, whole, (whole.panel.lengths - horizon * tested).clip(0))
    return SealedSeries(
        table.take(np.arange(0)), source, history, train, bool(tested), metric, notices
    )
