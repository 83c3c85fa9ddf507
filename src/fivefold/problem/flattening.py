"""A fit on related tables begins here: with one flat table, and the options that seal it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fivefold import tables
from fivefold.arrays import Array
from fivefold.budget import Budget
from fivefold.checks.event_times import event_times
from fivefold.errors import InputError
from fivefold.folds import Split
from fivefold.options import Options
from fivefold.problem.embargo import embargo_in
from fivefold.problem.sampling import sample_limits
from fivefold.related.clocks import Clock, written
from fivefold.related.coverage import coverage_notices, log_notices
from fivefold.related.database import Database
from fivefold.related.derivation import Derivation
from fivefold.related.deriving import Moments
from fivefold.related.histories import load_kernels
from fivefold.related.labels import EventTarget
from fivefold.related.links import split_name
from fivefold.related.loaded import MAIN, Loaded
from fivefold.related.planning import CUT_OFF, Planner, pruned, with_needed_tables
from fivefold.related.stores import stores_of
from fivefold.related.survey import RowTimes, Survey
from fivefold.related.timing import given_clock
from fivefold.summary import CutOffs, RelatedTable
from fivefold.tables import Reading, nondata
from fivefold.tables.names import match
from fivefold.tables.raw import RawTable
from fivefold.tables.reservoir import A_CELL, Sample, SampleLimits, drawn
from fivefold.tables.sources import Source
from fivefold.tables.spans import in_words
from fivefold.urls import is_url

# For each second of the budget: cells of the flat table; and events × features, to make them from.
_CELLS_A_SECOND, _EVENT_FEATURES_A_SECOND = 500_000, 2.5e7
_UNTIMED_SECONDS, _FEWEST_ROWS = 30, 2000
_LABELS_A_ROW = 20  # that are made for each row that is kept, since a rare class is then found
_MOST_LABELS_A_SECOND = 60_000
_GLANCE = 20_000  # training rows, in which features are compared
_BEFORE = 1 - 1e-9  # of a window, as the embargo: one that ends at a cut-off does not reach it


@dataclass(frozen=True, eq=False)
class Flattening:
    """How the flat table was made."""

    derivation: Derivation
    tables: dict[str, RelatedTable]
    cut_offs: CutOffs | None
    origins: Array | None  # under `within`: the main table's row, for each row that was made


@dataclass(frozen=True, eq=False)
class Flat:
    cells: RawTable
    sample: Sample | None
    options: Options  # for sealing it
    guessed: Split | None
    flattening: Flattening


def flattened(
    cells: RawTable,
    sample: Sample | None,
    options: Options,
    budget: Budget,
) -> Flat:
    """`cells` are the main table's, or a `sample` of them."""
    with budget.watch.paused():
        cells, main = _main(cells, options)
        clock = _own_clock(main, options)
        gap = None
        if clock and options.gap is not None:
            gap = embargo_in(main.table, clock.column, options.gap) * clock.step
        survey = Survey(main, options, RowTimes(clock, gap))
        load_kernels()
    planner = Planner(survey, options, clock)
    outline = planner.outline()
    held = {n: t for n, t in survey.tables.items() if n != MAIN and not t.partial}
    whole = Database(survey.stores, survey.specs, held)
    with budget.watch.paused():
        rows, database = next(whole.parts(main, outline.needs))
    seconds = budget.sizing if math.isfinite(budget.sizing) else _UNTIMED_SECONDS
    notices = [*survey.notices, *planner.notices, *log_notices(database, outline.clock)]

    if target := outline.target:
        moments, y, times = _at_cut_offs(outline, target, main, rows, database, options, seconds)
        tested = _tested(times, target.within, options.test_size)
        until = times[-tested] if tested else times[-1]
        middle = np.quantile(
            moments.at[moments.at <= until - target.within * bool(tested)], 0.5, method="lower"
        )
        training = moments[np.flatnonzero(moments.at == middle)]
    else:
        at = clock.starts(main.frame[clock.column])[rows] if clock else np.full(len(rows), np.inf)
        moments, share = Moments(main, rows, at), options.test_size * (options.test is None)
        until = (
            np.nanquantile(at, 1 - share, method="higher") if np.isfinite(at).any() else math.inf
        )
        y, training = None, moments[np.flatnonzero(at <= until)]
    derivation = planner.derivation(training, until, database)

    width = len(derivation.features) + main.frame.width
    room = sample_limits(options, budget).sample / A_CELL
    most = options.max_rows or max(_FEWEST_ROWS, int(min(_CELLS_A_SECOND * seconds, room) / width))
    labels = (
        pl.DataFrame({n: cells.frame[n].gather(rows) for n in main.table.layout.targets})
        if y is None
        else y.to_frame()
    )
    kept, thinned = _thinned(labels, most, options.seed)
    moments, every = moments[kept], moments
    features = derivation.columns(moments, database)
    early = np.flatnonzero(moments.at <= until)
    derivation = pruned(derivation, features[early[:: len(early) // _GLANCE + 1]])
    derivation = with_needed_tables(derivation, database)
    features = pl.DataFrame([features[one.name] for one in derivation.features])
    if derivation.clock and np.isfinite(moments.at).any():
        fitted = Database(database.stores, derivation.tables, database.tables)
        notices += coverage_notices(
            derivation.groups, fitted, np.nanmax(moments.at), derivation.clock.dated
        )

    added = (
        []
        if y is None or not derivation.clock
        else [derivation.clock.cells(moments.at), y.gather(kept)]
    )
    frame = cells.frame[moments.rows].with_columns(*added, *features)
    totals = () if target else tuple(np.flatnonzero(np.isin(moments.rows, cells.nondata)).tolist())
    cells = replace(
        cells, frame=frame, numbered=False, notices=[*cells.notices, *notices], nondata=totals
    )
    sealing = _for_sealing(options, derivation, main, features, survey)
    origins = cut_offs = guessed = None
    if target and derivation.clock:
        origins = every.rows if sample is None else sample.positions[every.rows]
        gap = max(
            target.within * _BEFORE, embargo_in(_one_time(derivation.clock), CUT_OFF, options.gap)
        )
        sealing = replace(
            sealing,
            time=CUT_OFF,
            gap=f"{gap:.9f}s" if derivation.clock.dated else gap,
            test_size=float(np.mean(moments.at >= until)) * bool(tested),
        )
        cut_offs = _described(target, every, tested, derivation.clock.dated)
        sample = thinned
    else:
        sample = _within_sample(sample, thinned, rows[kept], len(main.cells))
        guessed = Split(clock.column, None, True) if clock and options.time is None else None
        if options.test is not None:
            test = tables.queried(options.test, options.query if is_url(options.test) else None)
            opened = (
                options.related
                if whole.large
                else Database(database.stores, derivation.tables, database.tables)
            )
            sealing = replace(sealing, test=derivation.derived(test, opened, None, True).flat())
    described = survey.described()
    for group in derivation.groups:
        for one in group.features:
            holder = (
                one.field.joins[-1].table if one.field and one.field.joins else group.path.table
            )
            described[holder]["features"].append(one.name)
    return Flat(
        cells, sample, sealing, guessed, Flattening(derivation, described, cut_offs, origins)
    )


def _main(cells: RawTable, options: Options) -> tuple[RawTable, Loaded]:
    """Read by itself. `kinds` and `drop` may also name columns that it does not yet have."""
    reading, names = Reading.of(options), cells.frame.columns
    kinds = {n: kind for n, kind in (reading.kinds or {}).items() if match([str(n)], names)}
    own = replace(reading, kinds=kinds, drop=[n for n in reading.drop if match([str(n)], names)])
    target = None if options.within is not None else options.target
    for name in [] if isinstance(target, list | None) or match([str(target)], names) else [target]:
        if split_name(f"{name}.", stores_of(options.related))[0]:
            raise InputError(
                f"{name!r} is of a related table. To predict it, say how far ahead, such as "
                'within="30d" (--within).'
            )
    table = tables.read(options.table, own, target, loaded=cells)
    if not len(table.frame):
        raise InputError(f"{table.name or 'The table'} has no rows.")
    frame = pl.DataFrame(
        [
            nondata.empty(cells.frame[n], table.nondata) if table.nondata else cells.frame[n]
            for n in table.frame.columns
        ]
    )
    said = [one for one in table.notices if one in cells.notices or one.code in nondata.CODES]
    return replace(cells, frame=frame, nondata=table.nondata, notices=said), Loaded(
        MAIN, frame, table
    )


def _own_clock(main: Loaded, options: Options) -> Clock | None:
    if options.within is not None or options.time is False:
        return None
    if options.time is not None:
        return given_clock(main, main.table.column(options.time))
    layout = main.table.layout
    names = [
        n for n in layout.readers if n not in layout.targets and layout.kinds.get(n) != "ignored"
    ]
    found = [one.name for one in event_times(main.table.data().frame, names) if one.plain]
    return Clock.of(main.frame[found[0]]) if found else None


def _at_cut_offs(
    outline: Derivation,
    target: EventTarget,
    main: Loaded,
    rows: Array,
    database: Database,
    options: Options,
    seconds: float,
) -> tuple[Moments, pl.Series, Array]:
    """Rows of the main table at each cut-off after their first event; their targets; the cut-offs.

    Where the events are too many for the budget, the rows are a random share of the table's.
    """
    assert outline.clock is not None
    table, dated = target.path.table, outline.clock.dated
    if (extent := database.extent(table)) is None:
        raise InputError(f"{table} has no row with a time, so no target can be made from it.")
    if not len(database.events(target.path).order):
        which = f" where {target.path.where}" if target.path.where else " with a key and a time"
        raise InputError(f"{table} has no row{which}, so there is nothing to predict.")
    work = sum(len(database.events(path).order) * (15 + 12 * len(f)) for path, f in outline.needs)
    labels = _MOST_LABELS_A_SECOND * seconds
    count = int(min(len(rows) * _EVENT_FEATURES_A_SECOND * seconds / work, labels / 12))
    if max(count, _FEWEST_ROWS) < len(rows):
        rng = np.random.default_rng([options.seed, 6])
        rows = np.sort(rng.choice(rows, max(count, _FEWEST_ROWS), replace=False))
    times = target.cut_offs(extent, dated, bool(options.test_size), int(labels / len(rows)))
    moments = Moments(main, np.tile(rows, len(times)), np.repeat(times, len(rows)))
    moments = moments[np.flatnonzero(outline.counted(moments, database))]
    values = target.values(moments, database)
    moments, values = moments[known := np.flatnonzero(~np.isnan(values))], values[known]
    times = np.unique(moments.at)
    if not len(times) or times[-1] - times[0] < target.within * (1 + bool(options.test_size)):
        raise InputError(
            f"Too few cut-offs have rows to learn {target.in_words(dated)} from. Give a shorter "
            "within, or a longer history."
        )
    return moments, target.cells(values), times


def _tested(times: Array, within: float, share: float) -> int:
    """How many of the last cut-offs: those whose windows take up that share of the history."""
    if not share:
        return 0
    start = times[-1] + within - share * (times[-1] - times[0] + within)
    return max(1, np.count_nonzero(times >= max(start, times[0] + 2 * within)))


def _thinned(labels: pl.DataFrame, most: int, seed: int) -> tuple[Array, Sample | None]:
    """The positions of about so many rows. A rare class keeps more than its share."""
    if len(labels) <= most:
        return np.arange(len(labels)), None
    source, limits = Source(labels, Reading()), SampleLimits(0, 0, most)
    if (sample := drawn(source, labels.columns, limits, seed)[1]) is None:
        return np.arange(len(labels)), None
    return sample.positions, replace(sample, source=None)


def _within_sample(
    outer: Sample | None, inner: Sample | None, rows: Array, count: int
) -> Sample | None:
    """The `rows`, of so many that were held, as a sample of the whole main table."""
    if outer is None and len(rows) == count:
        return None
    outer = outer or Sample(np.arange(count), np.ones(count), count, None, 0)
    chances = outer.chances[rows] * (inner.chances if inner else 1)
    return replace(outer, positions=outer.positions[rows], chances=chances, source=None)


def _for_sealing(
    options: Options, derivation: Derivation, main: Loaded, features: pl.DataFrame, survey: Survey
) -> Options:
    """As for a flat table. A derived column is what it was made as, whatever it looks like."""
    reading, present = Reading.of(options), {*main.frame.columns, *features.columns}
    kinds: dict[Any, Any] = {c.name: "number" for c in features if c.dtype.is_float()}
    coded = {one.name for one in derivation.features if one.measure == "code"}
    kinds |= {c.name: "category" for c in features if c.name in coded and c.dtype == pl.String}
    kinds |= derivation.kinds

    def is_ours(name: Any) -> bool:
        return name in present or split_name(name, survey.stores)[0] == MAIN

    if target := derivation.target:
        kinds |= {CUT_OFF: "ignored"} | (
            {} if target.aggregate == "any" else {target.name: "number"}
        )
    kinds |= {name: kind for name, kind in (reading.kinds or {}).items() if is_ours(name)}
    plain = dict.fromkeys(["related", "links", "times", "within", "aggregate", "where"])
    return replace(
        options,
        **plain,
        kinds=kinds,
        drop=list(filter(is_ours, reading.drop)),
        gap=options.gap if not target else None,
    )


def _one_time(clock: Clock) -> tables.Table:
    return tables.read(clock.cells(np.zeros(1)).to_frame(), Reading())


def _described(target: EventTarget, moments: Moments, tested: int, dated: bool) -> CutOffs:
    times, counts = np.unique(moments.at, return_counts=True)
    return {
        "target": target.in_words(dated),
        "within": in_words(target.within, dated),
        "times": [written(time, dated) for time in times],
        "ends": [written(time + target.within, dated) for time in times],
        "rows": counts.tolist(),
        "tested": int(tested),
    }
