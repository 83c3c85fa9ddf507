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
from fivefold.checks.time_column_guesses import guess_time_columns
from fivefold.errors import InputError, Notice
from fivefold.folds import SplitColumns
from fivefold.options import Options, RelatedOptions, option_defaults_and_help
from fivefold.problem.cut_offs import RowsAtCutOffs
from fivefold.problem.embargo import embargo_length
from fivefold.problem.sampling import sample_limits
from fivefold.related.derivation import Derivation, DerivationAndLeakyColumns
from fivefold.related.feature_groups import RowsAsOf
from fivefold.related.histories import compile_kernels
from fivefold.related.links import split_table_and_column, split_target_name
from fivefold.related.loaded_table import MAIN_TABLE_NAME, LoadedTable
from fivefold.related.log_coverage import coverage_notices, undated_and_stray_event_notices
from fivefold.related.planning import CUT_OFF_COLUMN, FeaturePlanner
from fivefold.related.pruning import (
    with_only_needed_tables,
    without_audited_columns,
    without_redundant_features,
)
from fivefold.related.stores import find_table_stores
from fivefold.related.survey import MainTimeSettings, TableSurvey
from fivefold.related.time_columns import TimeColumn
from fivefold.related.time_guessing import checked_time_column
from fivefold.summary import CutOffSummary, RelatedTableSummary
from fivefold.tables import ReadSettings, non_data_rows
from fivefold.tables.column_names import column_notice, match_columns
from fivefold.tables.frames import is_pandas
from fivefold.tables.raw import RawTable
from fivefold.tables.reservoir import BYTES_PER_CELL, Sample, SampleLimits, read_or_sample
from fivefold.tables.sources import Source

_CELLS_PER_BUDGET_SECOND = 700_000  # of the flat table
_ROW_OVERHEAD_CELLS = 50  # each row costs as much as this many more cells
_ASSUMED_BUDGET_SECONDS = 30  # sizes the flat table when there is no time budget
_MIN_SAMPLED_ROWS = 2000
_NO_FEATURES_MESSAGE = (
    "No feature of {} differs between the training rows. That happens when none of that table's "
    "rows is earlier than the training rows. Check its time column, or name another in times."
)
_MAX_ROWS_FOR_FEATURE_PRUNING = 5000  # training rows on which features are compared


@dataclass(frozen=True, eq=False)
class Flattening:
    """A record of how the flat table was built from the related tables."""

    derivation: Derivation
    table_summaries: dict[str, RelatedTableSummary]
    unpruned_plan_and_leaky_columns: DerivationAndLeakyColumns
    cut_off_summary: CutOffSummary | None = None
    main_table_positions: Array | None = None  # under `within`, each flat row's main-table row


@dataclass(frozen=True, eq=False)
class FlatTable:
    """The flat table that was built from related tables, ready to be sealed."""

    raw_table: RawTable
    sample: Sample | None
    options: Options  # the user's options, rewritten to apply to the flat table
    flattening: Flattening
    guessed_split: SplitColumns | None = None


def flatten_related_tables(
    cells: RawTable,
    sample: Sample | None,
    options: Options,
    budget: Budget,
    recorded: DerivationAndLeakyColumns | None = None,
) -> FlatTable:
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
    return (
        flattener.flatten_with_given_target()
        if options.within is None
        else flattener.flatten_at_cut_offs()
    )


class _Flattener:
    def __init__(
        self,
        cells: RawTable,
        sample: Sample | None,
        options: Options,
        budget: Budget,
        recorded: DerivationAndLeakyColumns | None,
    ) -> None:
        self.sample, self.options, self.journal_derivation = sample, options, recorded
        self.data_sizing_seconds = (
            budget.data_sizing_seconds
            if math.isfinite(budget.data_sizing_seconds)
            else _ASSUMED_BUDGET_SECONDS
        )
        self.max_cells = min(
            _CELLS_PER_BUDGET_SECOND * self.data_sizing_seconds,
            sample_limits(options, budget).max_unsampled_bytes / BYTES_PER_CELL,
        )
        with budget.stopwatch.paused():
            self.cells, main = _read_main_table(cells, options)
            # An audited column of a related table can be read only as a derived feature.
            own = [name for name in options.audit if match_columns([str(name)], main.frame.columns)]
            self.survey = TableSurvey(
                main, replace(options, audit=own), _main_time_settings(main, options)
            )
            self.main_table = self.survey.main_table
            self.planner = FeaturePlanner(self.survey, options)
            self.draft_derivation = self.planner.draft_derivation()
            self.full_database = self.survey.build_database()
            # If a table is too large for memory, these rows are a sample whose events do fit.
            self.main_row_positions, self.in_memory_database = next(
                self.full_database.row_batches_with_databases(
                    self.main_table, self.draft_derivation.required_path_and_fields_pairs
                )
            )
            compile_kernels()

    def flatten_with_given_target(self) -> FlatTable:
        """Builds the flat table when the target is a column of the main table."""
        main, options, clock = self.main_table, self.options, self.draft_derivation.clock
        at = (
            clock.period_start_times(main.frame[clock.column])
            if clock
            else np.full(len(main.raw_cells), np.inf)
        )
        moments = RowsAsOf(main, self.main_row_positions, at[self.main_row_positions])
        until = math.inf
        if np.isfinite(moments.as_of_times).any():
            level = 1 - options.test_size * (options.test is None)
            until = float(np.nanquantile(moments.as_of_times, level, method="higher"))
        training = moments[np.flatnonzero(moments.as_of_times <= until)]
        labels = pl.DataFrame([main.raw_cells[name] for name in main.parsed_table.layout.targets])[
            self.main_row_positions
        ]
        flat, kept = self._build_flat_table(moments, labels, training, until)
        if options.test is not None:
            derivation = flat.flattening.derivation
            test = tables.attach_query_if_database(options.test, options.query)
            test = derivation.derive(
                test, self.full_database.with_specs(derivation.tables), None, True
            )
            flat = replace(
                flat, options=replace(flat.options, test=test.to_raw_table_with_features())
            )
        totals = np.flatnonzero(
            np.isin(self.main_row_positions[kept], self.cells.non_data_row_positions)
        )
        return replace(
            flat,
            raw_table=replace(flat.raw_table, non_data_row_positions=tuple(totals.tolist())),
            sample=_compose_samples(
                self.sample, flat.sample, self.main_row_positions[kept], len(main.raw_cells)
            ),
            guessed_split=SplitColumns(clock.column, None, True)
            if clock and options.time is None
            else None,
        )

    def flatten_at_cut_offs(self) -> FlatTable:
        """Builds the flat table when the target is computed from events, under `within`."""
        parts = (
            self.draft_derivation,
            self.main_table,
            self.main_row_positions,
            self.in_memory_database,
            self.options,
            self.data_sizing_seconds,
        )
        made = RowsAtCutOffs.from_draft_derivation(*parts)
        flat, kept = self._build_flat_table(
            made.rows_as_of,
            made.y.to_frame(),
            made.rows_at_median_training_cut_off(),
            made.test_start_time,
        )
        assert self.draft_derivation.clock is not None
        at, rows = made.rows_as_of.as_of_times[kept], made.rows_as_of.row_positions
        frame = flat.raw_table.frame.with_columns(
            self.draft_derivation.clock.times_to_column(at), made.y.gather(kept)
        )
        amount = {} if made.event_target.aggregate == "any" else {made.event_target.name: "number"}
        options = replace(
            flat.options,
            kinds={CUT_OFF_COLUMN: "ignored", **amount, **(flat.options.kinds or {})},
            table=None,  # the main table's columns are not those of the flat table
            time=CUT_OFF_COLUMN,
            gap=made.embargo_as_gap_option(self.options.gap),
            test_size=float(np.mean(at >= made.test_start_time)) * bool(made.test_cut_off_count),
        )
        origins = self.sample.positions[rows] if self.sample else rows
        flattening = replace(
            flat.flattening, cut_off_summary=made.to_summary(), main_table_positions=origins
        )
        return FlatTable(
            replace(flat.raw_table, frame=frame, non_data_row_positions=()),
            flat.sample,
            options,
            flattening,
        )

    def _build_flat_table(
        self, moments: RowsAsOf, labels: pl.DataFrame, training: RowsAsOf, until: float
    ) -> tuple[FlatTable, Array]:
        """Derives the features for as many rows as fit; returns the table and those rows'
        positions."""
        survey, database, options = self.survey, self.in_memory_database, self.options
        # Plan even if a journal recorded the features, because planning also gives the warnings.
        planned = self.planner.plan_derivation_and_find_leaks(training, until, database)
        derivation, updated = planned = self.journal_derivation or planned
        derivation = without_audited_columns(derivation, options.audit)
        width = len(derivation.features) + self.main_table.frame.width + _ROW_OVERHEAD_CELLS
        max_rows = options.max_rows or max(_MIN_SAMPLED_ROWS, int(self.max_cells / width))
        kept, sample = _subsample_positions(labels, max_rows, options.seed)
        moments = moments[kept]
        features = derivation.compute_features(moments, database)
        early = np.flatnonzero(moments.as_of_times <= until)
        tried = dict.fromkeys(group.path.table for group in derivation.groups if group.features)
        derivation = without_redundant_features(
            derivation, features, early[:: len(early) // _MAX_ROWS_FOR_FEATURE_PRUNING + 1]
        )
        derivation = with_only_needed_tables(derivation, database)
        used = {group.path.table for group in derivation.groups}
        featureless = [
            name for name in tried if name not in used and survey.table_specs[name].has_times
        ]
        features = pl.DataFrame([features[one.name] for one in derivation.features])

        notices: list[Notice] = [*self.cells.notices, *survey.notices, *self.planner.notices]
        notices += column_notice("no_features", featureless, _NO_FEATURES_MESSAGE)
        if clock := derivation.clock:
            notices += undated_and_stray_event_notices(database, clock.is_date)
            fitted = database.with_specs(derivation.tables)
            notices += coverage_notices(
                derivation.groups, fitted, moments.as_of_times, clock.is_date
            )
        frame = self.cells.frame[moments.row_positions].with_columns(features)
        cells = replace(self.cells, frame=frame, has_generated_names=False, notices=notices)
        sealing = self._flat_table_options(
            derivation, features, self.planner.main_columns.column_kind_overrides(updated)
        )
        flattening = Flattening(derivation, survey.table_summaries(derivation), planned)
        return FlatTable(cells, sample, sealing, flattening), kept

    def _flat_table_options(
        self, derivation: Derivation, features: pl.DataFrame, of_main: dict[str, Any]
    ) -> Options:
        """Rewrites the options to apply to the flat table.

        Each derived column is given the kind that it was built as, whatever its values look like.
        """
        reading = ReadSettings.from_options(self.options)
        present = {*self.main_table.frame.columns, *features.columns}

        def is_flat(name: Any) -> bool:
            return (
                name in present
                or split_table_and_column(name, self.survey.stores)[0] == MAIN_TABLE_NAME
            )

        coded = {one.name for one in derivation.features if one.measure == "code"}
        kinds = {c.name: "number" for c in features if c.dtype.is_float()}
        kinds |= {c.name: "category" for c in features if c.name in coded and c.dtype == pl.String}
        kinds |= {name: kind for name, kind in (reading.kinds or {}).items() if is_flat(name)}
        kinds = {
            n: kind for n, kind in kinds.items() if not match_columns([str(n)], of_main)
        } | of_main
        done: dict[str, Any] = dict.fromkeys(option_defaults_and_help(RelatedOptions))
        gap = self.options.gap if self.options.column_for_role("time") else None
        drop = list(filter(is_flat, reading.drop))
        return replace(self.options, **done, kinds=kinds, drop=drop, gap=gap)


def _read_main_table(cells: RawTable, options: Options) -> tuple[RawTable, LoadedTable]:
    """Parses the main table alone, ignoring names in `kinds` and `drop` that it does not have."""
    reading, names = ReadSettings.from_options(options), cells.frame.columns
    kinds = {n: kind for n, kind in (reading.kinds or {}).items() if match_columns([str(n)], names)}
    own = replace(
        reading, kinds=kinds, drop=[n for n in reading.drop if match_columns([str(n)], names)]
    )
    target = None if options.within is not None else options.outcome_columns
    absent = isinstance(target, str) and not match_columns([target], names)
    if absent and split_target_name(target, find_table_stores(options.related))[0]:
        raise InputError(
            f"{target!r} belongs to a related table. To predict it, say how far ahead, such as "
            'within="30d" (--within).'
        )
    table = tables.parse_table(options.table, own, target, loaded=cells)
    if not len(table.frame):
        raise InputError(f"{table.name or 'The table'} has no rows.")
    columns = [cells.frame[name] for name in table.frame.columns]
    frame = pl.DataFrame(
        [
            non_data_rows.set_rows_to_null(c, table.non_data_row_positions)
            if table.non_data_row_positions
            else c
            for c in columns
        ]
    )
    notices = [
        one
        for one in table.notices
        if one in cells.notices or one.code in non_data_rows.NOTICE_CODES
    ]
    cells = replace(
        cells, frame=frame, non_data_row_positions=table.non_data_row_positions, notices=notices
    )
    return cells, LoadedTable(MAIN_TABLE_NAME, frame, table)


def _main_time_settings(main: LoadedTable, options: Options) -> MainTimeSettings:
    if options.within is not None or options.time is False:
        return MainTimeSettings(None, None)
    if options.time is None:
        layout = main.parsed_table.layout
        names = [n for n in layout.readers if n not in layout.targets]
        names = [name for name in names if layout.kinds.get(name) != "ignored"]
        plain = [
            one.name
            for one in guess_time_columns(main.parsed_table.without_non_data_rows().frame, names)
            if one.is_confident
        ]
        return MainTimeSettings(
            TimeColumn.from_column(main.frame[plain[0]]) if plain else None, None
        )
    clock = checked_time_column(main, main.parsed_table.find_column_name(options.time))
    gap = embargo_length(main.parsed_table, clock.column, options.gap) * clock.seconds_per_unit
    return MainTimeSettings(clock, None if options.gap is None else gap)


def _subsample_positions(
    labels: pl.DataFrame, max_rows: int, seed: int
) -> tuple[Array, Sample | None]:
    """Samples about `max_rows` positions. A rare class keeps more than its share."""
    source, limits = Source(labels, ReadSettings()), SampleLimits(0, 0, max_rows)
    if (sample := read_or_sample(source, labels.columns, limits, seed)[1]) is None:
        return np.arange(len(labels)), None
    return sample.positions, replace(sample, source=None)


def _compose_samples(
    outer: Sample | None, inner: Sample | None, rows: Array, count: int
) -> Sample | None:
    """Describes `rows`, picked from the `count` rows in memory, as a sample of the main table.

    `outer` is the sample that was read into memory, and `inner` is the later subsample of that.
    """
    if outer is None and len(rows) == count:
        return None
    outer = outer or Sample(np.arange(count), np.ones(count), count, None, 0)
    chances = outer.inclusion_probabilities[rows] * (inner.inclusion_probabilities if inner else 1)
    return replace(
        outer, positions=outer.positions[rows], inclusion_probabilities=chances, source=None
    )
