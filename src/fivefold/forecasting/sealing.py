"""Reads the series from a table, and holds out their last horizon as the sealed test."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fivefold import tables
from fivefold.arrays import Array
from fivefold.errors import InputError, Notice, check_count
from fivefold.runtime.training_ranges import TrainingRanges
from fivefold.series import time_formats
from fivefold.series.calendars import Calendar, load_holidays
from fivefold.series.forecast_limits import ForecastLimits
from fivefold.series.framing import WindowFraming
from fivefold.series.frequency import DAY, FixedStep, Step, infer_step, typical_step_seconds
from fivefold.series.grid import TimeGrid, check_series_have_same_step, guess_absent_meaning
from fivefold.series.history import History
from fivefold.series.options import ERROR_EXPONENT_BY_METRIC, ForecastOptions
from fivefold.series.panel import STEPS_PER_BATCH, Panel
from fivefold.series.peers import PeerSimilarity
from fivefold.series.reading import Records, SeriesReader, with_index_as_columns
from fivefold.series.snapshot import Snapshot
from fivefold.series.table_adapter import (
    FORECAST_COLUMN_NAMES,
    SeriesTableAdapter,
    are_plain_integers,
    hashed_group_labels,
    learn_known_schema,
)
from fivefold.series.time_codec import TimeCodec
from fivefold.tables import ReadSettings, Table, dates, limits, time_zones
from fivefold.tables.column_names import find_column, quoted_list
from fivefold.tables.rows import Rows
from fivefold.tables.sources import Source

_MIN_STEPS_BEFORE_TEST = 4  # in the longest series
_MAX_SEASON_STEPS = 100_000
_MAX_PEER_GROUPING_COLUMNS = 12


@dataclass(frozen=True, eq=False)
class ParsedInputTable:
    """A parsed table, with the facts that only its original cells could show."""

    table: Table
    time_zone: str | None  # the time zone of the time column
    possible_integer_id_columns: set[str]  # may name series by integers; a frame's text stays text


@dataclass(frozen=True, eq=False)
class SealedSeries:
    """The series, with their last horizon sealed as the test.

    Only the history, the calendar and the meaning of absent times depend on the test's steps.
    Everything else comes from `training_snapshot`.
    """

    empty_table: Table  # has no rows, only the table's name and how its cells were read
    table_adapter: SeriesTableAdapter
    history: History
    training_snapshot: Snapshot  # includes the totals; some series may have no past
    has_test: bool
    metric_name: str
    notices: list[Notice]

    @property
    def framing(self) -> WindowFraming:
        return self.training_snapshot.framing

    def latest_snapshot(self) -> Snapshot:
        return replace(
            self.training_snapshot, past_lengths=self.training_snapshot.history.panel.lengths
        )


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(value)
    return [] if value is None else [value]


def _parse_season_option(season: Any) -> tuple[int, ...]:
    lengths = [int(s) if isinstance(s, str) and s.isdecimal() else s for s in _as_list(season)]
    for length in lengths:
        check_count("season", length, 1)
        if length > _MAX_SEASON_STEPS:
            raise InputError(f"season can be at most {_MAX_SEASON_STEPS:,} steps, not {length:,}.")
    return tuple(sorted({int(length) for length in lengths} - {1}))


def read_series_table(options: ForecastOptions) -> ParsedInputTable:
    """Reads the table, leaving the cells that name the series exactly as they are written."""
    reading = ReadSettings.from_options(options)
    times = _as_list(options.time)
    series = _as_list(options.series)
    if options.holidays:
        load_holidays(options.holidays, range(0))
    source = with_index_as_columns(options.table, times + series)
    with limits.time_series_row_limit_context():
        loaded = Source(source, reading, (str(options.target),)).read_all()
    time = loaded.series_by_name[find_column(times[0] if times else None, loaded.frame.columns)]
    zone = getattr(time.dtype, "time_zone", None)
    if len(times) == 1 and time.dtype == pl.String:
        distinct = time.drop_nulls().unique(maintain_order=True).str.strip_chars()
        time_formats.check_single_period_kind(time.name, time, distinct)
        if not reading.date_format and len(distinct):
            reading = replace(
                reading, date_format=time_formats.detect_month_year_format(time.name, distinct)
            )
        fields = dates.parse_in_every_field_order(
            distinct.filter(distinct.str.contains(r"\d:\d\d.*[-+A-Z]"))
        )
        zone = time_zones.find_zone_with_offsets(
            *time_zones.utc_times_and_offsets(
                fields.select(pl.coalesce(dates.FIELD_ORDERS)).to_series(), fields
            )
        )
    kinds: dict[Any, Any] = dict.fromkeys(series, "category")
    reading = replace(reading, kinds=dict(reading.kinds or {}) | kinds)
    table = tables.parse_table(
        source, reading, options.target, numeric_target=True, loaded=loaded
    ).without_non_data_rows()
    numeric = {c.name for c in loaded.frame if loaded.name is not None or c.dtype.is_numeric()}
    return ParsedInputTable(table, zone, numeric)


def _build_reader(
    read: ParsedInputTable, options: ForecastOptions
) -> tuple[SeriesReader, list[str]]:
    """Returns the reader of the table's series, and the names of the known columns."""
    table, target = read.table, read.table.find_column_name(options.target)
    time, series, known = (
        list(map(table.find_column_name, _as_list(n)))
        for n in (options.time, options.series, options.known)
    )
    named = [target, *time, *series, *known]
    if twice := [name for name in named if named.count(name) > 1]:
        raise InputError(f"{twice[0]!r} can be only one of target, time, series and known.")
    if taken := [name for name in (*time, *series) if name in FORECAST_COLUMN_NAMES]:
        raise InputError(
            f"The forecast has its own column {taken[0]!r}, so rename that column in the table."
        )
    timeline = TimeCodec.infer(table, tuple(time), read.time_zone)
    if options.holidays and not timeline.is_dated:
        raise InputError(f"holidays need dates, but the time {time[0]!r} holds numbers.")
    return SeriesReader(table.layout, target, tuple(time), tuple(series), timeline), known


def _infer_time_grid(reader: SeriesReader, records: Records, options: ForecastOptions) -> TimeGrid:
    earlier, later, _ = records.consecutive_time_pairs()
    if not len(earlier):
        raise InputError(
            f"No series has a {reader.target} at two different times, so the time step is unknown."
        )
    step = infer_step(earlier, later, reader.timeline.is_dated)
    absent: Any = options.absent
    if absent is None:
        check_series_have_same_step(
            reader, records, step, absent := guess_absent_meaning(records, step)
        )
    return TimeGrid(step, absent, int(options.horizon), options.totals)


def _candidate_grouping_column_names(
    table: Table, reader: SeriesReader, records: Records, known: list[str]
) -> list[str]:
    """Returns the columns that are constant within each series, with values that series share."""
    candidates, used = [], {reader.target, *reader.time, *known}
    some = (
        records.table_row_indices[:STEPS_PER_BATCH],
        records.row_index_per_series[records.series_indices[:STEPS_PER_BATCH]],
    )
    for column in table.frame:
        if column.name not in used and table.layout.kinds.get(column.name) != "ignored":
            shared = (
                1
                < column.gather(records.row_index_per_series).n_unique()
                < len(records.series_names)
            )
            if shared and column.gather(some[0]).eq_missing(column.gather(some[1])).all():
                candidates.append(column.name)
    return candidates[:_MAX_PEER_GROUPING_COLUMNS]


def _even_sample_indices_and_panel(panel: Panel, pasts: Array) -> tuple[Array, Panel]:
    """Returns the numbers and pasts of evenly spaced series, about one batch of steps in all."""
    series = np.arange(0, len(panel), 1 + pasts.sum() // STEPS_PER_BATCH)
    return series, panel.select_series(series, pasts[series])


def _build_calendar(step: Step, timeline: TimeCodec, holidays: str | None) -> Calendar | None:
    if not timeline.is_dated:
        return None
    in_utc = not timeline.local and isinstance(step, FixedStep) and step.size < DAY
    return Calendar(typical_step_seconds(step), holidays, timeline.zone if in_utc else None)


def seal_series(read: ParsedInputTable, options: ForecastOptions) -> SealedSeries:
    table, (reader, known), horizon = read.table, _build_reader(read, options), int(options.horizon)
    records = reader.read_records(table)
    notices = [*table.notices, *reader.check_repeated_times(records)]
    grid = _infer_time_grid(reader, records, options)
    columns = _candidate_grouping_column_names(table, reader, records, known)
    panel, places, absent = grid.build_panel(reader, records, bool(columns))
    names, rows = records.series_names[: len(panel)], records.row_index_per_series[: len(panel)]

    tested = options.test_size != 0 and panel.lengths.max() >= horizon + _MIN_STEPS_BEFORE_TEST
    if options.test_size != 0 and not tested:
        message = (
            f"No series is long enough to spare its last {horizon} steps, so there is no test."
        )
        notices.append(Notice("no_test", message))
    pasts = (panel.lengths - horizon * tested).clip(0)
    numbered = [
        n for j, n in enumerate(reader.series) if are_plain_integers([name[j] for name in names])
    ]
    numbered = [name for name in numbered if name in read.possible_integer_id_columns]
    source = SeriesTableAdapter(
        reader, grid, tuple(known), None, tuple(numbered), described=bool(columns)
    )
    notices += absent
    if known and grid.absent == "zero" and len(places) < len(panel.values):
        message = (
            f"{quoted_list(known)} had to be guessed for the days without a row. To estimate the "
            f"effect more accurately, add those rows, with a {reader.target} of 0."
        )
        notices.append(Notice("known_guessed", message, tuple(known)))
    if known:
        before = places < (panel.start_indices + pasts)[records.series_indices]
        schema, schema_notices = learn_known_schema(
            table.take(records.table_row_indices[before]), known
        )
        values, known_notices = (source := replace(source, schema=schema)).encode_known_columns(
            table
        )
        panel = grid.with_known_columns(panel, places, values[records.table_row_indices])
        notices = notices + schema_notices + known_notices
    del records, places

    some, sample = _even_sample_indices_and_panel(panel, pasts)
    used = source.schema.columns if source.schema else ()
    labels = {None: [""] * len(names)} | {
        n: hashed_group_labels(table.frame[n], rows) for n in columns
    }
    numbers = {
        n: np.unique(column_labels, return_inverse=True)[1][some]
        for n, column_labels in labels.items()
    }
    grouping, likeness = (
        PeerSimilarity.choose_grouping_column(sample, numbers) if len(names) > 1 else (None, None)
    )
    ranges = TrainingRanges.from_rows(Rows(used, sample.known)) if used else None
    source = replace(source, ranges=ranges, grouping=grouping)
    metric, timeline = options.metric or "rmsse", reader.timeline
    framing = WindowFraming(
        horizon,
        grid.step.seasons if options.season is None else _parse_season_option(options.season),
        ERROR_EXPONENT_BY_METRIC[metric],
        timeline.is_dated,
        used,
        _build_calendar(grid.step, timeline, options.holidays),
        ForecastLimits.infer(sample, reader.target),
        likeness,
    )
    history = History(names, panel, labels[grouping] if grouping else None)
    whole = source.with_totals_if_wanted(history)
    train = Snapshot(framing, grid.step, whole, (whole.panel.lengths - horizon * tested).clip(0))
    return SealedSeries(
        table.take(np.arange(0)), source, history, train, bool(tested), metric, notices
    )
