"""Proposes the features to derive along a path. Window lengths are chosen from the events before
the test period."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.related.clocks import Clock
from fivefold.related.database import Database
from fivefold.related.deriving import FeatureGroup, level_names
from fivefold.related.features import A_YEAR_AGO, STATISTICS, Feature
from fivefold.related.keys import taken
from fivefold.related.loaded import Loaded
from fivefold.related.paths import Field, Path
from fivefold.tables.kinds import is_text
from fivefold.tables.names import named_as_code, named_as_identifier
from fivefold.tables.private import private_levels
from fivefold.tables.spans import UNITS, in_words
from fivefold.tables.table import floats
from fivefold.tables.units import DAY

_ROUND_SPANS = np.array(
    [1, 5, 15, *(60 * n for n in (1, 5, 15, 30)), *(3600 * n for n in (1, 3, 6, 12))]
    + [DAY * n for n in (1, 3, 7, 14, 30, 60, 90, 180, 365, 730, 1825, 3650)]
)
_ROUND_NUMBERS = np.outer(10.0 ** np.arange(-6, 12), [1, 2, 5]).ravel()
_SAMPLE = 50_000
# If a key has more events than this, as a weather station does, all-time totals only tell the time.
_DENSE = 500
_LEVELS = 4  # how many levels of one category get features of their own
_COMMON = 0.02  # of the events, for a level or a missing value to get a feature
_FEW_LEVELS = 50
_FEWEST_ROWS = 20
_NEARLY_ALL = 0.95  # a column with this share of distinct values is an identifier
_LONG_TEXT = 40  # shorter text that few rows share is a name
MOST_FEATURES = 400
# If there are too many features, they are kept in this order.
_CORE, _USUAL, _FURTHER = range(3)
Plan: TypeAlias = list[tuple[int, str, float]]  # (priority, statistic, span)


@dataclass(frozen=True)
class Scales:
    """The time unit and the window lengths of one path's features."""

    unit: float
    windows: tuple[float, ...]
    dated: bool
    seasonal: float = 0  # length of the window a year ago; 0 if that is not used

    @classmethod
    def of(cls, times: Array, first: Array, dated: bool, within: float | None) -> "Scales":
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
        rounded = sorted({span if span == within else _round(span, dated) for span in spans})
        windows = [span for span in rounded if span < history / 1.5] or rounded[:1]
        sizes = UNITS.values() if dated else [min(1, _round(pause, False))]
        unit = next((size for size in sizes if 3 * size <= windows[0]), min(sizes))
        unit = max(unit, DAY * (dated and pause >= DAY))
        seasonal = within if dated and within and 2 * within <= A_YEAR_AGO < history / 1.5 else 0
        return cls(unit, tuple(map(float, windows)), dated, seasonal)

    @property
    def half_lives(self) -> list[float]:
        return sorted({*self.windows[:1], *self.windows[len(self.windows) // 2 :][:1]})

    def feature(self, subject: str, statistic: str, span: float = 0, **rest: Any) -> Feature:
        length, indicator = in_words(span, self.dated), rest.get("measure") in ("level", "missing")
        units = next((f"{n}s" for n, size in UNITS.items() if size == self.unit), "seconds")
        name = STATISTICS[statistic].words.format(
            subject,
            span=length,
            window=f", last {length.removeprefix('1 ')}" * bool(span),
            units=units if self.dated else "steps",
            mean="share" if indicator else "mean",
            sum="number" if indicator else "sum",
        )
        return Feature(name, statistic, span=span, **rest)


def _round(span: float, dated: bool) -> float:
    choices = _ROUND_SPANS if dated else _ROUND_NUMBERS
    return float(choices[np.abs(np.log(choices / span)).argmin()])


class Candidates:
    """Proposes features for one path, looking only at its events before the time `until`."""

    def __init__(
        self, path: Path, database: Database, until: float, dated: bool, within: float | None
    ) -> None:
        self.path, self.database, self.timed = path, database, until < math.inf
        events = database.events(path)
        self.dated_events = self.timed and database.specs[path.table].timed
        # Sample whole keys, so that the intervals between their events are the true ones.
        step = len(events.times) // _SAMPLE + 1
        starts, stops = events.starts[:-1][::step], events.starts[1:][::step]
        sizes = np.minimum(stops - starts, _SAMPLE)
        some = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        first = np.isin(some, starts)
        early = events.times[some] < until
        self.sample = events.order[some[early]].astype(np.int64)
        times, first = events.times[some[early]], first[early]
        self.scales = Scales(DAY if dated else 1, (), dated)
        self.dense = self.lasting = False
        if self.dated_events:
            self.scales = Scales.of(times, first, dated, within)
            so_far = np.arange(len(times)) - np.flatnonzero(first)[np.cumsum(first) - 1]
            self.dense = bool(len(times) and np.median(so_far) > _DENSE)
            self.lasting = bool(np.diff(times)[~first[1:]].any())

    def ranked(self, fields: Sequence[Field], keys: Sequence[str]) -> list[tuple[int, Feature]]:
        """Returns (priority, feature) pairs for the path's event times and for these fields. `keys`
        are the columns that link the path's table to other tables."""
        path, table = self.path, self.database.tables[self.path.table]
        if path.by_last_row and not (self.dated_events and self.lasting):
            return []  # the key names one occasion, such as a race, so it has no history
        found = list(self._of_times())
        if path.later:
            own = Field(path.later.column)
            delay = f"delay to {path.name}"
            found += [
                (_USUAL, self.scales.feature(delay, statistic, field=own, measure="delay"))
                for statistic in ("mean", "last")
            ]
        for field in fields:
            if path.single:
                cells = of_a_row(table, field.column, self.scales, self.timed, f"{path.name}.")
                found += [(_CORE, one) for one in cells if field.column not in keys]
            else:
                found += self._of_field(field, field.column in keys and not field.joins)
        if self.dense:
            return [(rank, f) for rank, f in found if not f.grows or f.statistic == "recency"]
        return found

    def group(self, features: Sequence[Feature]) -> FeatureGroup:
        return FeatureGroup(self.path, tuple(features), self.scales.unit)

    def _of_times(self) -> Iterator[tuple[int, Feature]]:
        scales, single = self.scales, self.path.single
        plan: Plan = [(_CORE, "count", 0)] * (self.dated_events or not single)
        plan += [(_CORE, "recency", 0)] * self.dated_events
        if self.dated_events and not single:
            plan += [(_CORE, "count", span) for span in scales.windows]
            plan += [(_USUAL, "faded count", span) for span in scales.half_lives]
        # A child table's events have their parents' timing, so these features would be copies.
        if self.dated_events and not (single or self.path.key.joins or self.path.later):
            plan += [(_CORE, "age", 0), (_USUAL, "occasions", 0), (_USUAL, "mean pause", 0)]
            plan += [(_USUAL, "rate", scales.half_lives[-1]), (_USUAL, "overdue", 0)]
            plan += [(_FURTHER, "last pause", 0), (_FURTHER, "pause spread", 0)]
            plan += [(_USUAL, "count a year ago", scales.seasonal)] * bool(scales.seasonal)
        return ((rank, scales.feature(self.path.name, one, span)) for rank, one, span in plan)

    def _of_field(self, field: Field, is_key: bool) -> list[tuple[int, Feature]]:
        """Returns (priority, feature) pairs for one field. A field of a joined look-up describes
        the type of each event, so its totals mean little and are not proposed."""
        table, name = self.path.table, self.path.name
        holder, rows = self.database.holder(table, field), self.database.rows_holding(table, field)
        rows = self.sample if rows is None else rows[self.sample]
        column = taken(holder.frame[field.column], rows := rows[rows >= 0])
        if column.dtype.is_temporal() or column.n_unique() < 2:
            return []
        windows, half_lives, subject = (
            self.scales.windows,
            self.scales.half_lives,
            f"{name}.{field}",
        )
        if self.dense:  # means are then stable, and sums add little to them
            windows, half_lives = windows[:1], list(windows)
        timed, own = self.dated_events, not field.joins

        def made(plan: Plan, said: str, **rest: Any) -> list[tuple[int, Feature]]:
            further = len(field.joins)
            each = ((rank + further, statistic, span) for rank, statistic, span in plan)
            return [(r, self.scales.feature(said, s, w, field=field, **rest)) for r, s, w in each]

        shares: Plan = [
            (_USUAL, "mean", 0),
            *((_FURTHER, "faded mean", h) for h in half_lives[-1:]),
        ]
        if not (is_key or _is_coded(holder, field.column)):
            plan: Plan = [(_CORE, "mean", 0), *[(_CORE, "last", 0)] * timed]
            if own:
                plan += [(_CORE, "sum", 0), (_USUAL, "max", 0), (_USUAL, "min", 0)]
                plan += [(_USUAL, "faded mean", half_life) for half_life in half_lives]
                plan += [(_FURTHER - k % 2, "sum", span) for k, span in enumerate(windows)]
                plan += [
                    (_FURTHER, "spread", 0),
                    *((_FURTHER, "faded sum", h) for h in half_lives[-1:]),
                ]
            found = made(plan, subject)
            if own and _COMMON < np.isnan(floats(column)).mean() < 1 - _COMMON:
                found += made(shares, f"{name} with no {field}", measure="missing")
            return found
        cells = holder.keys(field.column, rows).drop_nulls()
        count = cells.n_unique()
        if count >= _NEARLY_ALL * max(len(cells), _FEWEST_ROWS) or (
            not own and count > _FEW_LEVELS
        ):
            return []
        plan = [(_USUAL, "distinct", 0)] * (count > 2)
        if is_key or len(field.joins) > 1:
            return made(plan, subject, measure="code")
        plan += [(_USUAL, "last code", 0)] * (timed and count <= _FEW_LEVELS)
        found = made(plan, subject, measure="code")
        shares += [(_FURTHER, "faded sum", half_life) for half_life in half_lives[-1:] if own]
        for level in _common_levels(field.column, cells):
            found += made(shares, f"{name} with {field} = {level}", measure="level", level=level)
        return found


def _is_coded(table: Loaded, name: str) -> bool:
    """Whether a column's values are category levels: text, or numeric codes such as `status_id`."""
    column = table.frame[name].alias("")[:_SAMPLE]
    if (kind := table.table.layout.kinds.get(name)) is not None:
        return kind != "number"
    whole = column.dtype.is_numeric() and bool((column.drop_nans() % 1 == 0).all())
    named = named_as_identifier(name) or named_as_code(name)
    return column.dtype == pl.String or (whole and named)


def _common_levels(name: str, cells: pl.Series) -> list[str]:
    """Returns the commonest levels of a category. A level becomes part of a feature's name, so
    levels that may name a person are left out."""
    spellings = cells.cast(pl.String).unique().sort()
    hidden = pl.Series(private_levels(name, spellings.to_list(), ()))
    counts = level_names(cells).alias("level").value_counts()
    counts = counts.filter(~pl.col("level").is_in(level_names(spellings.filter(hidden)).implode()))
    ranked = counts.sort("count", "level", descending=[True, False]).rows()
    least = max(_COMMON * len(cells), _FEWEST_ROWS)
    common = [level for level, count in ranked if count >= least and len(level) <= _LONG_TEXT]
    return common[: _LEVELS if len(spellings) > 2 else 1]


def of_a_row(
    table: Loaded, name: str, scales: Scales, timed: bool, prefix: str = ""
) -> Iterator[Feature]:
    """Yields the feature, if any, for one column of a look-up. If rows have times, a date column
    gives the time since the date."""
    column, field, kinds = table.frame[name], Field(name), table.table.layout.kinds
    if timed and column.dtype.is_temporal():
        if scales.dated:
            yield scales.feature(prefix + name, "since", field=field, level=Clock.of(column).period)
    elif name in kinds or not names_rows(table, name):
        coded = column.dtype.is_numeric() and _is_coded(table, name)
        yield scales.feature(
            prefix + name, "cell", field=field, measure="code" if coded else "number"
        )


def names_rows(table: Loaded, name: str) -> bool:
    """Whether a column is like a name or an identifier: mostly distinct levels that are not long
    text. Once its rows are repeated, such a column would be mistaken for a category."""
    column = table.frame[name].alias("")
    if not _is_coded(table, name) or 2 * column.n_unique() <= max(column.count(), _FEWEST_ROWS):
        return False
    if column.dtype != pl.String or not is_text(column):
        return True
    return bool(floats(column.str.len_chars().drop_nulls()).mean() < _LONG_TEXT)
