"""A model's recipe for deriving features from related tables. The recipe holds no events."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.related.database import Database
from fivefold.related.event_target import EventTarget
from fivefold.related.feature_groups import FeatureGroup, RowsAsOf, look_up_feature_column
from fivefold.related.features import Feature
from fivefold.related.keys import keys_are_in
from fivefold.related.loaded_table import MAIN_TABLE_NAME, LoadedTable
from fivefold.related.log_coverage import coverage_notices
from fivefold.related.paths import Field, TablePath, TableSpec
from fivefold.related.prediction_times import parse_at_option
from fivefold.related.stores import find_table_stores
from fivefold.related.time_columns import TimeColumn, format_time
from fivefold.related.time_zones import with_local_times
from fivefold.tables import Layout
from fivefold.tables.column_names import affected_cells_notice, match_columns, quoted_list
from fivefold.tables.dates import from_epoch_seconds
from fivefold.tables.raw import RawTable
from fivefold.tables.units import SECONDS_PER_DAY

_STRFTIME_BY_CALENDAR_PART = {"month": "%m", "weekday": "%u", "hour": "%H"}
_MIN_KEYS_TO_REPORT_NO_MATCH = 20  # if this many keys are all unknown, that is a mistake


class DerivedRows(NamedTuple):
    cells: RawTable  # the rows as they were given, with the notices about all the tables
    # The time of prediction, if the rows had no time column.
    prediction_time_column: pl.Series | None
    features: pl.DataFrame
    # A mask of the rows that a fit would use; all True unless asked for.
    mask_of_rows_a_fit_would_use: Array
    target: pl.Series | None

    def to_raw_table_with_features(self) -> RawTable:
        added = (
            one
            for one in (self.prediction_time_column, self.target, *self.features)
            if one is not None
        )
        return replace(self.cells, frame=self.cells.frame.with_columns(added))


@dataclass(frozen=True)
class Derivation:
    layout: Layout  # of the main table
    clock: TimeColumn | None  # the main table's time column or the cut-off; None for only look-ups
    tables: dict[str, TableSpec]
    groups: tuple[FeatureGroup, ...]
    own: tuple[Feature, ...]  # features made from the main table's dates and from the cut-off
    target: EventTarget | None = None
    starts: tuple[TablePath, ...] = ()  # a row is used only after its first event on these paths

    @property
    def time_zone(self) -> str | float | None:
        return next((spec.zone for spec in self.tables.values()), None)

    @property
    def features(self) -> list[Feature]:
        return [*self.own, *(one for group in self.groups for one in group.features)]

    @property
    def time_drifting_feature_names(self) -> set[str]:
        """The names of the features that drift merely as time passes. Drift checks skip them."""
        return {one.name for one in self.features if one.drifts_with_time or one in self.own}

    @property
    def paths(self) -> list[TablePath]:
        return [*(group.path for group in self.groups), *self.starts]

    @property
    def key_columns(self) -> list[str]:
        return list(dict.fromkeys(path.main_column for path in self.paths))

    @property
    def main_table_date_columns(self) -> list[str]:
        return [one.field.column for one in self.own if one.field]

    @property
    def required_path_and_fields_pairs(self) -> list[tuple[TablePath, list[Field]]]:
        """Each path that the derivation follows, with the fields that it reads along that path."""
        paths = [*([self.target.path] if self.target else []), *self.starts]
        return [*((path, []) for path in paths), *((g.path, g.fields) for g in self.groups)]

    def open_database(self, related: Any) -> Database:
        """Reads the related tables that the features need, with the same parsing as at the fit."""
        if isinstance(related, Database):
            return related
        stores = {} if related is None else find_table_stores(related)
        found = match_columns(self.tables, stores)
        if absent := [name for name in self.tables if name not in found]:
            given = f"related has only {quoted_list(stores)}" if stores else "none was given"
            raise InputError(
                f"The model needs the related table{'s' * (len(absent) > 1)} "
                f"{quoted_list(absent)}, but {given}. Give the same tables as when fitting, in "
                "related (--related)."
            )
        return Database.read(
            {name: stores[given_name] for name, given_name in found.items()}, self.tables
        )

    def compute_features(self, moments: RowsAsOf, database: Database) -> pl.DataFrame:
        """Computes the derived features for these rows. `database` must hold all that the rows
        need."""
        by_name = {
            c.name: c for group in self.groups for c in group.compute_columns(moments, database)
        }
        for one in self.own:
            if one.field:
                by_name[one.name] = look_up_feature_column(
                    one,
                    moments.main_table,
                    moments.row_positions,
                    moments.as_of_times,
                    SECONDS_PER_DAY,
                )
            else:
                cut_offs = from_epoch_seconds(moments.as_of_times)
                by_name[one.name] = cut_offs.dt.to_string(
                    _STRFTIME_BY_CALENDAR_PART[str(one.level)]
                ).cast(pl.Int8)
        return pl.DataFrame({one.name: by_name[one.name] for one in self.features})

    def mask_of_rows_a_fit_would_use(self, moments: RowsAsOf, database: Database) -> Array:
        """Returns a mask of the rows that a fit would use. If the target is made from events, those
        are the rows that have an earlier event."""
        if not self.starts:
            return np.ones(len(moments), bool)
        counts = [
            moments.compute_event_statistics(p, database, lambda one: [one.window_count()], 1)
            for p in self.starts
        ]
        return np.concatenate(counts).sum(axis=0) > 0

    def add_features_to_rows(
        self, rows: Any, related: Any, at: Any, counted: bool = False
    ) -> RawTable:
        """Returns new rows with their derived features added. If `related` is None, the rows must
        already have those features."""
        if related is None and at is None:
            rows = self.layout.load_raw(rows, self.key_columns)
            if all(one.name in rows.frame for one in self.features):
                return rows
        derived = self.derive(rows, related, at, counting=counted)
        cells = derived.to_raw_table_with_features()
        return (
            replace(cells, frame=cells.frame.filter(derived.mask_of_rows_a_fit_would_use))
            if counted
            else cells
        )

    def add_features_and_target_to_rows(self, rows: Any, related: Any, at: Any) -> RawTable:
        """Returns new rows with their derived features and their target. The target is missing in
        the rows that a fit would have left out."""
        derived = self.derive(rows, related, at, labelled=True, counting=True)
        if not (self.target and self.clock) or derived.target is None:
            return derived.to_raw_table_with_features()
        unlabelled = np.flatnonzero(
            ~derived.mask_of_rows_a_fit_would_use | derived.target.is_null().to_numpy()
        )
        if len(unlabelled) == len(derived.mask_of_rows_a_fit_would_use):
            raise InputError(
                "No row has both an earlier event and a target at that time. Give another time "
                "in at."
            )
        cells = derived._replace(
            target=derived.target.scatter(unlabelled, None)
        ).to_raw_table_with_features()
        return replace(cells, non_data_row_positions=tuple(unlabelled.tolist()))

    def window_overlap_mask_and_notices(
        self, cut_offs: Any, last: float
    ) -> tuple[Array, list[Notice]]:
        """Returns a mask of the rows whose target window was mostly seen in training, and a warning
        if any other row's window was partly seen. `last` is the model's last training cut-off."""
        assert self.target and self.clock
        learned, dated = self.target.window_ends(np.array([last]))[0], self.clock.is_date
        mostly = (cut_offs + self.target.window_ends(cut_offs)) / 2 < learned
        if (first := cut_offs[~mostly].min(initial=np.inf)) >= learned:
            return mostly, []
        message = (
            f"The model has learned from the outcomes up to {format_time(learned, dated)}, and "
            f"the outcomes being scored start at {format_time(first, dated)}. Because these "
            "overlap, the scores are a little too good."
        )
        return mostly, [Notice("test_overlap", message)]

    def derive(
        self, rows: Any, related: Any, at: Any, labelled: bool = False, counting: bool = False
    ) -> DerivedRows:
        """Derives the features of new rows. If `labelled`, the rows are to be scored, so a target
        that is made from events is computed too."""
        database, cells = self.open_database(related), self.layout.load_raw(rows, self.key_columns)
        time_columns = [self.clock.column] if self.clock and not self.target else []
        needed = [
            *self.key_columns,
            *self.main_table_date_columns,
            *time_columns * (labelled and at is None),
        ]
        table = self.layout.parse(cells, self.main_table_date_columns, time_columns)
        main = LoadedTable(
            MAIN_TABLE_NAME,
            pl.DataFrame(self.layout.raw_series_by_fitted_name(cells, needed, time_columns)),
            table,
        )
        main = with_local_times(main, self.time_zone, events=False)
        times = self._prediction_times(main, cells, database, at, labelled)
        moments = RowsAsOf(main, np.arange(len(cells.frame)), times)
        target = self.target if labelled else None
        places, features, counted, values, notices = [], [], [], [], [*table.notices]
        for part, held in database.row_batches_with_databases(
            main, self.required_path_and_fields_pairs
        ):
            places.append(part)
            features.append(self.compute_features(moments[part], held))
            counted.append(
                self.mask_of_rows_a_fit_would_use(moments[part], held)
                if counting
                else np.ones(len(part), bool)
            )
            values.append(target.compute_values(moments[part], held) if target else np.empty(0))
            if len(places) == 1:
                notices += [one for loaded in held.tables.values() for one in loaded.notices]
                notices += self._unmatched_key_notices(moments[part], held)
        if self.clock:
            notices += coverage_notices(self.groups, database, times, self.clock.is_date)
        order = np.argsort(np.concatenate(places))
        return DerivedRows(
            replace(cells, notices=notices),
            self.clock.times_to_column(times)
            if self.clock and self.clock.column not in table.frame
            else None,
            features[0] if len(places) == 1 else pl.concat(features)[order],
            np.concatenate(counted)[order],
            target.to_column(np.concatenate(values)[order]) if target else None,
        )

    def _prediction_times(
        self, main: LoadedTable, cells: RawTable, database: Database, at: Any, labelled: bool
    ) -> Array:
        clock, count = self.clock, len(cells.frame)
        if clock is None:
            if at is not None:
                raise InputError(
                    "at is only for a model that uses timed events, and this model uses only "
                    "look-up tables."
                )
            return np.full(count, np.inf)
        if clock.column in main.frame.columns:
            if at is not None:
                raise InputError(
                    f"Each row is predicted as of its own {clock.column}, so leave out the option "
                    "at."
                )
            return clock.period_start_times(main.frame[clock.column])
        if at is None:
            times = np.full(count, self._default_prediction_time(database, labelled))
        else:
            form = self.layout.reading.date_format
            times = parse_at_option(at, cells.frame, clock.is_date, form, self.time_zone)
        if labelled and self.target:
            self.target.check_window_has_ended(
                np.nanmax(times, initial=-np.inf), database, clock.is_date
            )
        return times

    def _default_prediction_time(self, database: Database, labelled: bool) -> float:
        """Returns the time to use if `at` is not given: just after the last event or, for scoring,
        the latest cut-off whose target window has ended."""
        assert self.clock is not None
        scored = labelled and self.target
        logs = [scored.path] if scored else [path for path in self.paths if not path.single]
        ends = [
            time_range
            for path in logs or self.paths
            if (time_range := database.time_range(path.table))
        ]
        if not ends:
            names = quoted_list(dict.fromkeys(path.table for path in logs or self.paths))
            reasons = "".join(f" {n.message}" for t in database.tables.values() for n in t.notices)
            raise InputError(
                f"No row of {names} has a time, so give the time of prediction in at.{reasons}"
            )
        if scored:
            return scored.latest_usable_cut_off(ends[0], self.clock.is_date)
        return max(extent.just_after_end for extent in ends)

    def _unmatched_key_notices(self, moments: RowsAsOf, database: Database) -> list[Notice]:
        """Returns warnings about keys that match no related row. Raises an error if no row has any
        event, because a model of events was trained only on rows that had one."""
        unmatched = {}
        for path in (p for p in self.paths if not p.through):
            keys = moments.row_keys_for_path(path, database).unique(maintain_order=True)
            known = database.sorted_events(path).distinct_keys
            if (
                len(keys) >= _MIN_KEYS_TO_REPORT_NO_MATCH
                and len(known)
                and not keys_are_in(keys, known).any()
            ):
                unmatched[path] = (
                    f"No {path.column} of these rows, such as {quoted_list(keys[:2])}, is among "
                    f"the keys of {path.table}, such as {quoted_list(known[:2])}. Check that they "
                    "are written the same way, and that this is the right table."
                )
        if self.starts and all(path in unmatched for path in self.starts):
            raise InputError(unmatched[self.starts[0]])
        notices = [
            Notice("few_matched", message, (path.table,)) for path, message in unmatched.items()
        ]
        if self.target:
            key, main = self.target.path.main_column, moments.main_table
            missing = main.keys_in_column(key, moments.row_positions).null_count() - len(
                main.parsed_table.non_data_row_positions
            )
            if missing > 0:
                message = "held no key, so no event was found."
                notices += affected_cells_notice("few_matched", {key: missing}, message)
        return notices


# A derivation before its features are pruned, and the main table's columns that were updated later.
DerivationAndLeakyColumns: TypeAlias = tuple[Derivation, list[str]]
