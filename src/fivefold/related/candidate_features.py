"""Proposes the features to derive along a path. Window lengths are chosen from the events before
the test period."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.related.database import Database
from fivefold.related.feature_groups import FeatureGroup, lowercase_levels
from fivefold.related.features import SECONDS_PER_52_WEEKS, STATISTICS, Feature
from fivefold.related.keys import gather_or_null
from fivefold.related.loaded_table import LoadedTable
from fivefold.related.paths import Field, TablePath
from fivefold.related.time_columns import TimeColumn
from fivefold.tables.column_names import is_named_like_code, is_named_like_id
from fivefold.tables.kind_detection import is_text
from fivefold.tables.privacy import private_level_mask
from fivefold.tables.table import to_float_array
from fivefold.tables.time_spans import SECONDS_PER_UNIT, span_in_words
from fivefold.tables.units import SECONDS_PER_DAY

_ROUND_WINDOW_SECONDS = np.array(
    [1, 5, 15, *(60 * n for n in (1, 5, 15, 30)), *(3600 * n for n in (1, 3, 6, 12))]
    + [SECONDS_PER_DAY * n for n in (1, 3, 7, 14, 30, 60, 90, 180, 365, 730, 1825, 3650)]
)
_ROUND_WINDOWS_FOR_NUMERIC_TIME = np.outer(10.0 ** np.arange(-6, 12), [1, 2, 5]).ravel()
_MAX_SAMPLE_EVENTS = 50_000
# If a key has more events than this, as a weather station does, all-time totals only tell the time.
_DENSE_EVENTS_PER_KEY = 500
_MAX_LEVELS_WITH_FEATURES = 4  # how many levels of one category get features of their own
_MIN_LEVEL_SHARE = 0.02  # of the events, for a level or a missing value to get a feature
_MAX_CATEGORY_LEVELS = 50
_MIN_ROWS_TO_JUDGE_LEVELS = 20
_IDENTIFIER_DISTINCT_SHARE = 0.95  # a column with this share of distinct values is an identifier
_MAX_NAME_LIKE_TEXT_CHARS = 40  # shorter text that few rows share is a name
MAX_FEATURES = 400
# If there are too many features, they are kept in this order.
_HIGH_PRIORITY, _MID_PRIORITY, _LOW_PRIORITY = range(3)
PrioritisedStatistics: TypeAlias = list[tuple[int, str, float]]  # (priority, statistic, span)


@dataclass(frozen=True)
class TimeScales:
    """The time unit and the window lengths of one path's features."""

    time_unit: float
    window_lengths: tuple[float, ...]
    times_are_dates: bool
    year_ago_window_length: float = 0  # length of the window a year ago; 0 if that is not used

    @classmethod
    def from_event_times(
        cls, times: Array, first: Array, dated: bool, within: float | None
    ) -> "TimeScales":
        """Chooses the scales from event times sorted by key and time. `first` marks each key's
        first event."""
        pauses = np.diff(times)[~first[1:]]
        history = float(np.ptp(times)) if len(times) else 0.0
        ages = times - times[first][np.cumsum(first) - 1]
        pause = float(np.median(pauses[pauses > 0])) if pauses.any() else history / 16 or 1
        if within:
            spans = [within / 4, within, 3 * within, 12 * within]
        else:  # from about three typical intervals, up towards the typical length of a history
            factor = np.clip((np.median(ages) / (3 * pause)) ** (1 / 3) if len(ages) else 2, 2, 6)
            spans = [3 * pause * factor**k for k in range(4)]
        rounded = sorted(
            {span if span == within else _nearest_round_window(span, dated) for span in spans}
        )
        windows = [span for span in rounded if span < history / 1.5] or rounded[:1]
        sizes = (
            SECONDS_PER_UNIT.values() if dated else [min(1, _nearest_round_window(pause, False))]
        )
        unit = next((size for size in sizes if 3 * size <= windows[0]), min(sizes))
        unit = max(unit, SECONDS_PER_DAY * (dated and pause >= SECONDS_PER_DAY))
        seasonal = (
            within if dated and within and 2 * within <= SECONDS_PER_52_WEEKS < history / 1.5 else 0
        )
        return cls(unit, tuple(map(float, windows)), dated, seasonal)

    @property
    def half_lives(self) -> list[float]:
        return sorted(
            {*self.window_lengths[:1], *self.window_lengths[len(self.window_lengths) // 2 :][:1]}
        )

    def build_named_feature(
        self, subject: str, statistic: str, span: float = 0, **rest: Any
    ) -> Feature:
        length = span_in_words(span, self.times_are_dates)
        indicator = rest.get("measure") in ("level", "missing")
        units = next(
            (f"{n}s" for n, size in SECONDS_PER_UNIT.items() if size == self.time_unit), "seconds"
        )
        name = STATISTICS[statistic].name_template.format(
            subject,
            span=length,
            window=f", last {length.removeprefix('1 ')}" * bool(span),
            units=units if self.times_are_dates else "steps",
            mean="share" if indicator else "mean",
            sum="number" if indicator else "sum",
        )
        return Feature(name, statistic, span=span, **rest)


def _nearest_round_window(span: float, dated: bool) -> float:
    choices = _ROUND_WINDOW_SECONDS if dated else _ROUND_WINDOWS_FOR_NUMERIC_TIME
    return float(choices[np.abs(np.log(choices / span)).argmin()])


class FeatureProposer:
    """Proposes features for one path, looking only at its events before the time `until`."""

    def __init__(
        self, path: TablePath, database: Database, until: float, dated: bool, within: float | None
    ) -> None:
        self.path, self.database, self.rows_have_times = path, database, until < math.inf
        events = database.sorted_events(path)
        self.events_have_times = self.rows_have_times and database.table_specs[path.table].has_times
        # Sample whole keys, so that the intervals between their events are the true ones.
        step = len(events.times) // _MAX_SAMPLE_EVENTS + 1
        starts, stops = events.key_offsets[:-1][::step], events.key_offsets[1:][::step]
        sizes = np.minimum(stops - starts, _MAX_SAMPLE_EVENTS)
        sampled = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        first = np.isin(sampled, starts)
        early = events.times[sampled] < until
        self.sampled_event_positions = events.table_positions[sampled[early]].astype(np.int64)
        times, first = events.times[sampled[early]], first[early]
        self.time_scales = TimeScales(SECONDS_PER_DAY if dated else 1, (), dated)
        self.has_many_events_per_key = self.any_key_has_several_times = False
        if self.events_have_times:
            self.time_scales = TimeScales.from_event_times(times, first, dated, within)
            so_far = np.arange(len(times)) - np.flatnonzero(first)[np.cumsum(first) - 1]
            self.has_many_events_per_key = bool(
                len(times) and np.median(so_far) > _DENSE_EVENTS_PER_KEY
            )
            self.any_key_has_several_times = bool(np.diff(times)[~first[1:]].any())

    def prioritised_features(
        self, fields: Sequence[Field], keys: Sequence[str]
    ) -> list[tuple[int, Feature]]:
        """Returns (priority, feature) pairs for the path's event times and for these fields. `keys`
        are the columns that link the path's table to other tables."""
        path, table = self.path, self.database.tables[self.path.table]
        if path.follows_last_event and not (
            self.events_have_times and self.any_key_has_several_times
        ):
            return []  # the key names one occasion, such as a race, so it has no history
        proposed = list(self._timing_features())
        if path.later:
            later_date = Field(path.later.column)
            delay = f"delay to {path.name}"
            proposed += [
                (
                    _MID_PRIORITY,
                    self.time_scales.build_named_feature(
                        delay, statistic, field=later_date, measure="delay"
                    ),
                )
                for statistic in ("mean", "last")
            ]
        for field in fields:
            if path.single:
                cells = propose_look_up_features(
                    table, field.column, self.time_scales, self.rows_have_times, f"{path.name}."
                )
                proposed += [(_HIGH_PRIORITY, one) for one in cells if field.column not in keys]
            else:
                proposed += self._field_features(field, field.column in keys and not field.joins)
        if self.has_many_events_per_key:
            return [
                (rank, f)
                for rank, f in proposed
                if not f.drifts_with_time or f.statistic == "recency"
            ]
        return proposed

    def feature_group(self, features: Sequence[Feature]) -> FeatureGroup:
        return FeatureGroup(self.path, tuple(features), self.time_scales.time_unit)

    def _timing_features(self) -> Iterator[tuple[int, Feature]]:
        scales, single = self.time_scales, self.path.single
        plan: PrioritisedStatistics = [(_HIGH_PRIORITY, "count", 0)] * (
            self.events_have_times or not single
        )
        plan += [(_HIGH_PRIORITY, "recency", 0)] * self.events_have_times
        if self.events_have_times and not single:
            plan += [(_HIGH_PRIORITY, "count", span) for span in scales.window_lengths]
            plan += [(_MID_PRIORITY, "faded count", span) for span in scales.half_lives]
        # A child table's events have their parents' timing, so these features would be copies.
        if self.events_have_times and not (single or self.path.key.joins or self.path.later):
            plan += [
                (_HIGH_PRIORITY, "age", 0),
                (_MID_PRIORITY, "occasions", 0),
                (_MID_PRIORITY, "mean pause", 0),
            ]
            plan += [(_MID_PRIORITY, "rate", scales.half_lives[-1]), (_MID_PRIORITY, "overdue", 0)]
            plan += [(_LOW_PRIORITY, "last pause", 0), (_LOW_PRIORITY, "pause spread", 0)]
            plan += [(_MID_PRIORITY, "count a year ago", scales.year_ago_window_length)] * bool(
                scales.year_ago_window_length
            )
        return (
            (rank, scales.build_named_feature(self.path.name, one, span))
            for rank, one, span in plan
        )

    def _field_features(self, field: Field, is_key: bool) -> list[tuple[int, Feature]]:
        """Returns (priority, feature) pairs for one field. A field of a joined look-up describes
        the type of each event, so its totals mean little and are not proposed."""
        table, name = self.path.table, self.path.name
        holder = self.database.table_of_field(table, field)
        rows = self.database.joined_positions_if_available(table, field)
        rows = self.sampled_event_positions if rows is None else rows[self.sampled_event_positions]
        column = gather_or_null(holder.frame[field.column], rows := rows[rows >= 0])
        if column.dtype.is_temporal() or column.n_unique() < 2:
            return []
        windows = self.time_scales.window_lengths
        half_lives = self.time_scales.half_lives
        subject = f"{name}.{field}"
        if self.has_many_events_per_key:  # means are then stable, and sums add little to them
            windows, half_lives = windows[:1], list(windows)
        timed, is_direct = self.events_have_times, not field.joins

        def build(
            plan: PrioritisedStatistics, label: str, **rest: Any
        ) -> list[tuple[int, Feature]]:
            further = len(field.joins)
            each = ((rank + further, statistic, span) for rank, statistic, span in plan)
            return [
                (r, self.time_scales.build_named_feature(label, s, w, field=field, **rest))
                for r, s, w in each
            ]

        shares: PrioritisedStatistics = [
            (_MID_PRIORITY, "mean", 0),
            *((_LOW_PRIORITY, "faded mean", h) for h in half_lives[-1:]),
        ]
        if not (is_key or _is_categorical(holder, field.column)):
            plan: PrioritisedStatistics = [
                (_HIGH_PRIORITY, "mean", 0),
                *[(_HIGH_PRIORITY, "last", 0)] * timed,
            ]
            if is_direct:
                plan += [
                    (_HIGH_PRIORITY, "sum", 0),
                    (_MID_PRIORITY, "max", 0),
                    (_MID_PRIORITY, "min", 0),
                ]
                plan += [(_MID_PRIORITY, "faded mean", half_life) for half_life in half_lives]
                plan += [(_LOW_PRIORITY - k % 2, "sum", span) for k, span in enumerate(windows)]
                plan += [
                    (_LOW_PRIORITY, "spread", 0),
                    *((_LOW_PRIORITY, "faded sum", h) for h in half_lives[-1:]),
                ]
            proposed = build(plan, subject)
            if (
                is_direct
                and _MIN_LEVEL_SHARE
                < np.isnan(to_float_array(column)).mean()
                < 1 - _MIN_LEVEL_SHARE
            ):
                proposed += build(shares, f"{name} with no {field}", measure="missing")
            return proposed
        cells = holder.keys_in_column(field.column, rows).drop_nulls()
        count = cells.n_unique()
        if count >= _IDENTIFIER_DISTINCT_SHARE * max(len(cells), _MIN_ROWS_TO_JUDGE_LEVELS) or (
            not is_direct and count > _MAX_CATEGORY_LEVELS
        ):
            return []
        plan = [(_MID_PRIORITY, "distinct", 0)] * (count > 2)
        if is_key or len(field.joins) > 1:
            return build(plan, subject, measure="code")
        plan += [(_MID_PRIORITY, "last code", 0)] * (timed and count <= _MAX_CATEGORY_LEVELS)
        proposed = build(plan, subject, measure="code")
        shares += [
            (_LOW_PRIORITY, "faded sum", half_life) for half_life in half_lives[-1:] if is_direct
        ]
        for level in _common_levels(field.column, cells):
            proposed += build(
                shares, f"{name} with {field} = {level}", measure="level", level=level
            )
        return proposed


def _is_categorical(table: LoadedTable, name: str) -> bool:
    """Whether a column's values are category levels: text, or numeric codes such as `status_id`."""
    column = table.frame[name].alias("")[:_MAX_SAMPLE_EVENTS]
    if (kind := table.parsed_table.layout.kinds.get(name)) is not None:
        return kind != "number"
    whole = column.dtype.is_numeric() and bool((column.drop_nans() % 1 == 0).all())
    named = is_named_like_id(name) or is_named_like_code(name)
    return column.dtype == pl.String or (whole and named)


def _common_levels(name: str, cells: pl.Series) -> list[str]:
    """Returns the commonest levels of a category. A level becomes part of a feature's name, so
    levels that may name a person are left out."""
    spellings = cells.cast(pl.String).unique().sort()
    hidden = pl.Series(private_level_mask(name, spellings.to_list(), ()))
    counts = lowercase_levels(cells).alias("level").value_counts()
    counts = counts.filter(
        ~pl.col("level").is_in(lowercase_levels(spellings.filter(hidden)).implode())
    )
    ranked = counts.sort("count", "level", descending=[True, False]).rows()
    least = max(_MIN_LEVEL_SHARE * len(cells), _MIN_ROWS_TO_JUDGE_LEVELS)
    common = [
        level
        for level, count in ranked
        if count >= least and len(level) <= _MAX_NAME_LIKE_TEXT_CHARS
    ]
    return common[: _MAX_LEVELS_WITH_FEATURES if len(spellings) > 2 else 1]


def propose_look_up_features(
    table: LoadedTable, name: str, scales: TimeScales, timed: bool, prefix: str = ""
) -> Iterator[Feature]:
    """Yields the feature, if any, for one column of a look-up. If rows have times, a date column
    gives the time since the date."""
    column, field, kinds = table.frame[name], Field(name), table.parsed_table.layout.kinds
    if timed and column.dtype.is_temporal():
        if scales.times_are_dates:
            yield scales.build_named_feature(
                prefix + name, "since", field=field, level=TimeColumn.from_column(column).period
            )
    elif name in kinds or not is_identifier_like(table, name):
        coded = column.dtype.is_numeric() and _is_categorical(table, name)
        yield scales.build_named_feature(
            prefix + name, "cell", field=field, measure="code" if coded else "number"
        )


def is_identifier_like(table: LoadedTable, name: str) -> bool:
    """Whether a column is like a name or an identifier: mostly distinct levels that are not long
    text. Once its rows are repeated, such a column would be mistaken for a category."""
    column = table.frame[name].alias("")
    if not _is_categorical(table, name) or 2 * column.n_unique() <= max(
        column.count(), _MIN_ROWS_TO_JUDGE_LEVELS
    ):
        return False
    if column.dtype != pl.String or not is_text(column):
        return True
    return bool(
        to_float_array(column.str.len_chars().drop_nulls()).mean() < _MAX_NAME_LIKE_TEXT_CHARS
    )
