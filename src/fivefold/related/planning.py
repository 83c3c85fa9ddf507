"""Chooses the paths, the fields and the features of a fit on related tables."""

from collections.abc import Iterator
from dataclasses import replace

from fivefold.checks.entities import is_named_as_subject
from fivefold.errors import Notice
from fivefold.options import Options
from fivefold.related.candidate_features import MAX_FEATURES, FeatureProposer
from fivefold.related.database import Database
from fivefold.related.derivation import Derivation, DerivationAndLeakyColumns
from fivefold.related.feature_groups import FeatureGroup, RowsAsOf
from fivefold.related.features import Feature
from fivefold.related.leaky_columns import columns_updated_later
from fivefold.related.links import TableColumn
from fivefold.related.loaded_table import MAIN_TABLE_NAME
from fivefold.related.main_table import MainTableColumns
from fivefold.related.paths import Field, Join, TablePath
from fivefold.related.survey import TableSurvey
from fivefold.related.target_options import build_event_target
from fivefold.related.time_columns import TimeColumn
from fivefold.related.time_guessing import OVERWRITTEN_DATE_NAME_PATTERN, is_named_as_overwritten
from fivefold.tables.column_names import column_notice, match_columns, name_as_words
from fivefold.tables.units import SECONDS_PER_DAY, SECONDS_PER_YEAR

CUT_OFF_COLUMN = "cut-off"
_MIN_ROWS_PER_SHARED_KEY = 3  # a key with fewer rows identifies the row's own subject
_CALENDAR_CYCLE_SECONDS = {
    "month": SECONDS_PER_YEAR,
    "weekday": 7 * SECONDS_PER_DAY,
    "hour": SECONDS_PER_DAY,
}
_MIN_CYCLES_IN_HISTORY = 2.5
_UPDATED_LATER_WARNING = (
    "These columns were left out, as they seem to have been filled in after the time of "
    "prediction, and so give the future away: {}. To keep one that was known all along, name it "
    "in kinds."
)
_UNDATED_TABLE_WARNING = (
    "This table was left out, as its rows have no time and may have come after the outcome: {}. "
    "Name its time column in times; or, if all its rows were known from the start, give False "
    "there."
)
_REPEATED_KEYS_WARNING = (
    "Some keys of {} have several rows, and only the first is used. Keep one row for each key."
)


class FeaturePlanner:
    def __init__(self, survey: TableSurvey, options: Options) -> None:
        self.survey, self.link_graph, self.main_table = survey, survey.link_graph, survey.main_table
        self.notices, self.time_column = list[Notice](), survey.main_time_settings.time_column_spec
        paths = [
            self._as_log_path_if_keys_repeat(path)
            for path in self.link_graph.paths_from_main_table()
        ]
        self.event_target = (
            None if options.within is None else build_event_target(survey, paths, options)
        )
        if self.event_target:
            self.time_column = TimeColumn(
                CUT_OFF_COLUMN, "date" if survey.times_are_dates else "number", None
            )
        undated = dict.fromkeys(path.table for path in paths if self._has_undated_events(path))
        paths = [path for path in paths if not undated.keys() & path.table_names]
        looked_up = (TableColumn(p.table, p.key.column) for p in paths if p.single)
        repeated = {
            str(s) for s in looked_up if not survey.tables[s.table].has_unique_keys(s.column, 1)
        }
        self.notices += column_notice("undated_table", undated, _UNDATED_TABLE_WARNING)
        self.notices += column_notice("repeated_rows", sorted(repeated), _REPEATED_KEYS_WARNING)
        self.eligibility_log_paths = self._log_paths_sharing_target_key(paths)
        self.paths = [
            *paths,
            *(later for path in paths for later in self._paths_for_other_date_columns(path)),
        ]
        if self.event_target and self.event_target.path.where is not None:
            # Past target events are features.
            self.paths.append(self.event_target.path)
        self.main_columns = MainTableColumns(
            self.main_table, options, self.link_graph.key_columns(MAIN_TABLE_NAME), self.time_column
        )

    def draft_derivation(self) -> Derivation:
        """Returns a draft derivation: every path and field that may be used, but no statistics."""
        groups = tuple(
            FeatureGroup(
                path, tuple(Feature("", "cell", field) for field in self._usable_fields(path))
            )
            for path in self.paths
        )
        layout, specs = self.main_table.parsed_table.layout, self.survey.table_specs
        return Derivation(
            layout,
            self.time_column,
            specs,
            groups,
            (),
            self.event_target,
            self.eligibility_log_paths,
        )

    def plan_derivation_and_find_leaks(
        self, training: RowsAsOf, until: float, database: Database
    ) -> DerivationAndLeakyColumns:
        """Returns the derivation, and the main table's columns that seem to have been updated
        later.

        No row appears twice in `training`. Events from `until` onwards belong to the test, and do
        not affect the choice of features.
        """
        groups, late = self._feature_groups(until, database), list[TableColumn]()
        if self.time_column:
            guessed = [
                name
                for name in self.main_columns.feature_columns
                if name not in self.main_columns.columns_with_given_kind
            ]
            late = columns_updated_later(
                guessed, self.event_target is not None, groups, training, database
            )
        self.notices += column_notice("updated_later", map(str, late), _UPDATED_LATER_WARNING)
        # If a table's time column was itself updated later, even a row's presence leaks the future.
        timed = ((name, spec.clock) for name, spec in self.survey.table_specs.items() if spec.clock)
        leaky_tables = {name for name, clock in timed if TableColumn(name, clock.column) in late}
        groups = [group for group in groups if not leaky_tables & group.path.table_names]
        groups = [
            g.without_columns({s.column for s in late if s.table == g.path.table}) for g in groups
        ]
        updated = [side.column for side in late if side.table == MAIN_TABLE_NAME]
        main_features = (
            *self.main_columns.time_since_date_features(updated),
            *self._calendar_features(database),
        )
        return replace(self.draft_derivation(), groups=tuple(groups), own=main_features), updated

    def _feature_groups(self, until: float, database: Database) -> list[FeatureGroup]:
        within, ranked = self.event_target.within if self.event_target else None, {}
        for path in self.paths:
            one = FeatureProposer(path, database, until, self.survey.times_are_dates, within)
            ranked[one] = one.prioritised_features(
                self._usable_fields(path), self.link_graph.key_columns(path.table)
            )
        # Among features of equal priority, the paths take turns.
        places = {
            f: (rank, k) for proposed in ranked.values() for k, (rank, f) in enumerate(proposed)
        }
        free = (one for one in places if one.name not in self.main_table.frame)
        kept = set(sorted(free, key=places.__getitem__)[:MAX_FEATURES])
        return [
            one.feature_group([f for _, f in proposed if f in kept])
            for one, proposed in ranked.items()
        ]

    def _as_log_path_if_keys_repeat(self, path: TablePath) -> TablePath:
        """Returns the path, marked as leading to a log if its table has times and any repeated key,
        however few keys repeat."""
        table, timed = self.survey.tables[path.table], self.survey.table_specs[path.table].has_times
        single = path.single and (not timed or table.has_unique_keys(path.key.column, 1))
        through = self._as_log_path_if_keys_repeat(path.through) if path.through else None
        return replace(path, through=through, single=single)

    def _has_undated_events(self, path: TablePath) -> bool:
        """Whether the path leads to a row's own events, and those have no time. Undated rows that
        many main-table rows share are treated as fixed facts instead."""
        settled = (
            path.table in self.survey.table_times.tables_declared_timeless
            or self.survey.table_specs[path.table].has_times
        )
        if not self.time_column or path.single or settled or path.through or path.key.joins:
            return False
        if self.event_target:
            return path.column == self.event_target.path.column
        shared = len(self.main_table.raw_cells) / max(
            len(self.main_table.distinct_keys(path.column)), 1
        )
        return shared < _MIN_ROWS_PER_SHARED_KEY or is_named_as_subject(path.column)

    def _log_paths_sharing_target_key(self, paths: list[TablePath]) -> tuple[TablePath, ...]:
        """Returns the paths to the logs that share the target's key. A row is used only after its
        first event in one of those logs."""
        if not self.event_target:
            return ()
        target_path = self.event_target.path
        same = [
            p for p in paths if (p.column, p.through) == (target_path.column, target_path.through)
        ]
        logs = [p for p in same if self.survey.table_specs[p.table].has_times and not p.key.joins]
        return tuple(p for p in logs if not p.single) or tuple(logs) or (target_path,)

    def _paths_for_other_date_columns(self, path: TablePath) -> Iterator[TablePath]:
        """Yields a path for each further date column of a log. An order being shipped or returned
        is an event of its own, at that date."""
        clock = self.survey.table_specs[path.table].clock
        frame = self.survey.tables[path.table].frame
        if path.single or path.through or not (clock and clock.is_date):
            return
        for name in (field.column for field in self._usable_fields(path) if not field.joins):
            if frame[name].dtype.is_temporal() and not OVERWRITTEN_DATE_NAME_PATTERN.search(
                name_as_words(name)
            ):
                yield replace(
                    path, name=f"{path.name}[{name}]", later=TimeColumn.from_column(frame[name])
                )

    def _usable_fields(self, path: TablePath) -> list[Field]:
        if path.later:
            return []
        if path.where is not None and self.event_target:
            return [Field(name) for name in [self.event_target.column] if name]
        ways = [] if path.single else self.link_graph.join_chains_to_look_ups(path.table)
        return [Field(n, joins) for joins in [(), *ways] for n in self._usable_columns(path, joins)]

    def _usable_columns(self, path: TablePath, joins: tuple[Join, ...]) -> list[str]:
        """Returns the usable columns of the table that the joins lead to: all except its keys, its
        time column and the columns that were dropped."""
        name = joins[-1].table if joins else path.table
        spec, columns = self.survey.table_specs[name], self.survey.tables[name].frame.columns
        excluded = {column for column, kind in spec.layout.kinds.items() if kind == "ignored"}
        excluded |= {far.column for *_, far in self.link_graph.links_from_shallower_tables(name)}
        excluded |= {join.column for join in spec.parents} | {c.column for c in [spec.clock] if c}
        if path.single and not path.through and self.main_table.has_unique_keys(path.column):
            # A one-to-one table may repeat the main table's columns.
            excluded |= set(match_columns(self.main_table.frame.columns, columns).values())
        if joins:
            excluded |= set(self.link_graph.key_columns(name))
            frame = self.survey.tables[name].frame
            excluded |= {
                c.name for c in frame if self.time_column and is_named_as_overwritten(c, c.name)
            }
        return [column for column in columns if column not in excluded]

    def _calendar_features(self, database: Database) -> list[Feature]:
        """Returns the month, weekday and hour of the cut-off as features. Each is used only if its
        cycle is longer than the target's window and repeats within the history."""
        if not (self.event_target and self.survey.times_are_dates):
            return []
        extent = database.time_range(self.event_target.path.table)
        longest = (extent.end - extent.start) / _MIN_CYCLES_IN_HISTORY if extent else 0
        parts = [
            part
            for part, size in _CALENDAR_CYCLE_SECONDS.items()
            if self.event_target.within < size < longest
        ]
        return [Feature(f"{part} of the cut-off", "cell", level=part) for part in parts]
