"""Turns related tables into one flat table of features, with the options for sealing its test."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fivefold import tables
from fivefold.arrays import Array
from fivefold.budget import Budget
from fivefold.checks.event_times import event_times
from fivefold.errors import InputError, Notice
from fivefold.folds import Split
from fivefold.options import Options, RelatedOptions, declared
from fivefold.problem.cut_offs import AtCutOffs
from fivefold.problem.embargo import embargo_in
from fivefold.problem.sampling import sample_limits
from fivefold.related.clocks import Clock
from fivefold.related.coverage import coverage_notices, log_notices
from fivefold.related.derivation import Derivation, Planned
from fivefold.related.deriving import Moments
from fivefold.related.histories import load_kernels
from fivefold.related.links import split_name, split_target
from fivefold.related.loaded import MAIN, Loaded
from fivefold.related.planning import CUT_OFF, Planner
from fivefold.related.stores import stores_of
from fivefold.related.survey import RowTimes, Survey
from fivefold.related.timing import given_clock
from fivefold.related.trimming import pruned, with_needed_tables, without_audited
from fivefold.summary import CutOffs, RelatedTable
from fivefold.tables import Reading, nondata
from fivefold.tables.frames import is_pandas
from fivefold.tables.names import about, match
from fivefold.tables.raw import RawTable
from fivefold.tables.reservoir import A_CELL, Sample, SampleLimits, drawn
from fivefold.tables.sources import Source
from fivefold.urls import is_url

_CELLS_A_SECOND = 700_000  # of the flat table
_CELLS_A_ROW = 50  # each row costs as much as this many more cells
_UNTIMED_SECONDS = 30  # sizes the flat table when there is no time budget
_FEWEST_ROWS = 2000
_IDLE = (
    "No feature of {} differs between the training rows. That happens when none of that table's "
    "rows is earlier than the training rows. Check its time column, or name another in times."
)
_GLANCE = 5000  # training rows on which features are compared


@dataclass(frozen=True, eq=False)
class Flattening:
    """A record of how the flat table was built from the related tables."""

    derivation: Derivation
    tables: dict[str, RelatedTable]
    planned: Planned
    cut_offs: CutOffs | None = None
    origins: Array | None = None  # under `within`, each flat row's main-table row


@dataclass(frozen=True, eq=False)
class Flat:
    """The flat table that was built from related tables, ready to be sealed."""

    cells: RawTable
    sample: Sample | None
    options: Options  # the user's options, rewritten to apply to the flat table
    flattening: Flattening
    guessed: Split | None = None


def flattened(
    cells: RawTable,
    sample: Sample | None,
    options: Options,
    budget: Budget,
    recorded: Planned | None = None,
) -> Flat:
    """Builds the flat table: the main table's columns, plus features from the related tables.

    `cells` holds the main table, or the `sample` of it. `recorded` holds the features that a
    journal planned, which are used in place of newly planned ones.
    """
    try:
        flattener = _Flattener(cells, sample, options, budget, recorded)
    except InputError as error:
        related = options.related.values() if isinstance(options.related, Mapping) else ()
        if any(is_pandas(one) and any(one.index.names) for one in (options.table, *related)):
            error.args = (f"{error} A pandas index is not a column: call reset_index().",)
        raise
    return flattener.as_given() if options.within is None else flattener.at_cut_offs()


class _Flattener:
    def __init__(
        self,
        cells: RawTable,
        sample: Sample | None,
        options: Options,
        budget: Budget,
        recorded: Planned | None,
    ) -> None:
        self.sample, self.options, self.recorded = sample, options, recorded
        self.seconds = budget.sizing if math.isfinite(budget.sizing) else _UNTIMED_SECONDS
        self.room = min(
            _CELLS_A_SECOND * self.seconds, sample_limits(options, budget).whole / A_CELL
        )
        with budget.watch.paused():
            self.cells, main = _main(cells, options)
            # An audited column of a related table can be read only as a derived feature.
            own = [name for name in options.audit if match([str(name)], main.frame.columns)]
            self.survey = Survey(main, replace(options, audit=own), _row_times(main, options))
            self.main = self.survey.main
            self.planner = Planner(self.survey, options)
            self.outline, self.whole = self.planner.outline(), self.survey.database()
            # If a table is too large for memory, these rows are a sample whose events do fit.
            self.rows, self.database = next(self.whole.parts(self.main, self.outline.needs))
            load_kernels()

    def as_given(self) -> Flat:
        """Builds the flat table when the target is a column of the main table."""
        main, options, clock = self.main, self.options, self.outline.clock
        at = clock.starts(main.frame[clock.column]) if clock else np.full(len(main.cells), np.inf)
        moments, until = Moments(main, self.rows, at[self.rows]), math.inf
        if np.isfinite(moments.at).any():
            level = 1 - options.test_size * (options.test is None)
            until = float(np.nanquantile(moments.at, level, method="higher"))
        training = moments[np.flatnonzero(moments.at <= until)]
        labels = pl.DataFrame([main.cells[name] for name in main.table.layout.targets])[self.rows]
        flat, kept = self._flat(moments, labels, training, until)
        if options.test is not None:
            derivation = flat.flattening.derivation
            test = tables.queried(options.test, options.query if is_url(options.test) else None)
            test = derivation.derived(test, self.whole.read_as(derivation.tables), None, True)
            flat = replace(flat, options=replace(flat.options, test=test.flat()))
        totals = np.flatnonzero(np.isin(self.rows[kept], self.cells.nondata))
        return replace(
            flat,
            cells=replace(flat.cells, nondata=tuple(totals.tolist())),
            sample=_within(self.sample, flat.sample, self.rows[kept], len(main.cells)),
            guessed=Split(clock.column, None, True) if clock and options.time is None else None,
        )

    def at_cut_offs(self) -> Flat:
        """Builds the flat table when the target is computed from events, under `within`."""
        parts = self.outline, self.main, self.rows, self.database, self.options, self.seconds
        made = AtCutOffs.of(*parts)
        flat, kept = self._flat(made.moments, made.y.to_frame(), made.training(), made.until)
        assert self.outline.clock is not None
        at, rows = made.moments.at[kept], made.moments.rows
        frame = flat.cells.frame.with_columns(self.outline.clock.cells(at), made.y.gather(kept))
        amount = {} if made.target.aggregate == "any" else {made.target.name: "number"}
        options = replace(
            flat.options,
            kinds={CUT_OFF: "ignored", **amount, **(flat.options.kinds or {})},
            table=None,  # the main table's columns are not those of the flat table
            time=CUT_OFF,
            gap=made.embargo(self.options.gap),
            test_size=float(np.mean(at >= made.until)) * bool(made.tested),
        )
        origins = self.sample.positions[rows] if self.sample else rows
        flattening = replace(flat.flattening, cut_offs=made.described(), origins=origins)
        return Flat(replace(flat.cells, frame=frame, nondata=()), flat.sample, options, flattening)

    def _flat(
        self, moments: Moments, labels: pl.DataFrame, training: Moments, until: float
    ) -> tuple[Flat, Array]:
        """Derives the features for as many rows as fit; returns the table and those rows'
        positions."""
        survey, database, options = self.survey, self.database, self.options
        # Plan even if a journal recorded the features, because planning also gives the warnings.
        planned = self.planner.derivation(training, until, database)
        derivation, updated = planned = self.recorded or planned
        derivation = without_audited(derivation, options.audit)
        width = len(derivation.features) + self.main.frame.width + _CELLS_A_ROW
        most = options.max_rows or max(_FEWEST_ROWS, int(self.room / width))
        kept, sample = _thinned(labels, most, options.seed)
        moments = moments[kept]
        features = derivation.columns(moments, database)
        early = np.flatnonzero(moments.at <= until)
        tried = dict.fromkeys(group.path.table for group in derivation.groups if group.features)
        derivation = pruned(derivation, features, early[:: len(early) // _GLANCE + 1])
        derivation = with_needed_tables(derivation, database)
        used = {group.path.table for group in derivation.groups}
        idle = [name for name in tried if name not in used and survey.specs[name].timed]
        features = pl.DataFrame([features[one.name] for one in derivation.features])

        notices: list[Notice] = [*self.cells.notices, *survey.notices, *self.planner.notices]
        notices += about("no_features", idle, _IDLE)
        if clock := derivation.clock:
            notices += log_notices(database, clock.dated)
            fitted = database.read_as(derivation.tables)
            notices += coverage_notices(derivation.groups, fitted, moments.at, clock.dated)
        frame = self.cells.frame[moments.rows].with_columns(features)
        cells = replace(self.cells, frame=frame, numbered=False, notices=notices)
        sealing = self._for_sealing(derivation, features, self.planner.own.kinds(updated))
        flattening = Flattening(derivation, survey.described(derivation), planned)
        return Flat(cells, sample, sealing, flattening), kept

    def _for_sealing(
        self, derivation: Derivation, features: pl.DataFrame, of_main: dict[str, Any]
    ) -> Options:
        """Rewrites the options to apply to the flat table.

        Each derived column is given the kind that it was built as, whatever its values look like.
        """
        reading, present = Reading.of(self.options), {*self.main.frame.columns, *features.columns}

        def is_flat(name: Any) -> bool:
            return name in present or split_name(name, self.survey.stores)[0] == MAIN

        coded = {one.name for one in derivation.features if one.measure == "code"}
        kinds = {c.name: "number" for c in features if c.dtype.is_float()}
        kinds |= {c.name: "category" for c in features if c.name in coded and c.dtype == pl.String}
        kinds |= {name: kind for name, kind in (reading.kinds or {}).items() if is_flat(name)}
        kinds = {n: kind for n, kind in kinds.items() if not match([str(n)], of_main)} | of_main
        done: dict[str, Any] = dict.fromkeys(declared(RelatedOptions))
        gap = self.options.gap if self.options.column("time") else None
        drop = list(filter(is_flat, reading.drop))
        return replace(self.options, **done, kinds=kinds, drop=drop, gap=gap)


def _main(cells: RawTable, options: Options) -> tuple[RawTable, Loaded]:
    """Parses the main table alone, ignoring names in `kinds` and `drop` that it does not have."""
    reading, names = Reading.of(options), cells.frame.columns
    kinds = {n: kind for n, kind in (reading.kinds or {}).items() if match([str(n)], names)}
    own = replace(reading, kinds=kinds, drop=[n for n in reading.drop if match([str(n)], names)])
    target = None if options.within is not None else options.answers
    absent = isinstance(target, str) and not match([target], names)
    if absent and split_target(target, stores_of(options.related))[0]:
        raise InputError(
            f"{target!r} belongs to a related table. To predict it, say how far ahead, such as "
            'within="30d" (--within).'
        )
    table = tables.read(options.table, own, target, loaded=cells)
    if not len(table.frame):
        raise InputError(f"{table.name or 'The table'} has no rows.")
    columns = [cells.frame[name] for name in table.frame.columns]
    frame = pl.DataFrame([nondata.empty(c, table.nondata) if table.nondata else c for c in columns])
    said = [one for one in table.notices if one in cells.notices or one.code in nondata.CODES]
    cells = replace(cells, frame=frame, nondata=table.nondata, notices=said)
    return cells, Loaded(MAIN, frame, table)


def _row_times(main: Loaded, options: Options) -> RowTimes:
    if options.within is not None or options.time is False:
        return RowTimes(None, None)
    if options.time is None:
        layout = main.table.layout
        names = [n for n in layout.readers if n not in layout.targets]
        names = [name for name in names if layout.kinds.get(name) != "ignored"]
        plain = [one.name for one in event_times(main.table.data().frame, names) if one.plain]
        return RowTimes(Clock.of(main.frame[plain[0]]) if plain else None, None)
    clock = given_clock(main, main.table.column(options.time))
    gap = embargo_in(main.table, clock.column, options.gap) * clock.step
    return RowTimes(clock, None if options.gap is None else gap)


def _thinned(labels: pl.DataFrame, most: int, seed: int) -> tuple[Array, Sample | None]:
    """Samples about `max_rows` positions. A rare class keeps more than its share."""
    source, limits = Source(labels, Reading()), SampleLimits(0, 0, most)
    if (sample := drawn(source, labels.columns, limits, seed)[1]) is None:
        return np.arange(len(labels)), None
    return sample.positions, replace(sample, source=None)


def _within(outer: Sample | None, inner: Sample | None, rows: Array, count: int) -> Sample | None:
    """Describes `rows`, picked from the `count` rows in memory, as a sample of the main table.

    `outer` is the sample that was read into memory, and `inner` is the later subsample of that.
    """
    if outer is None and len(rows) == count:
        return None
    outer = outer or Sample(np.arange(count), np.ones(count), count, None, 0)
    chances = outer.chances[rows] * (inner.chances if inner else 1)
    return replace(outer, positions=outer.positions[rows], chances=chances, source=None)
