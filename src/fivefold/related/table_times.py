"""Decides when each related table's rows become known: at the time in their own time column, at
their parent row's time, or from the start."""

from collections.abc import Collection, Mapping

import numpy as np

from fivefold.checks.time_column_guesses import ENTITY_DATE_NAME
from fivefold.errors import InputError, Notice, unknown_name_error
from fivefold.options import Options
from fivefold.related.histories import SortedEvents
from fivefold.related.link_graph import LinkGraph
from fivefold.related.links import TableColumn, matched_key_share, split_target_name
from fivefold.related.loaded_table import MAIN_TABLE_NAME, prefix_errors_with_table_name
from fivefold.related.paths import Join
from fivefold.related.time_columns import TimeColumn
from fivefold.related.time_guessing import (
    check_no_unparsed_time,
    checked_time_column,
    guess_time_column,
)
from fivefold.related.time_zones import has_time_zone
from fivefold.tables.column_names import column_notice, find_column, match_columns, name_as_words

# The share of referring rows that must find a match, for a table with dates to count as a look-up.
_MIN_LOOK_UP_MATCH_SHARE = 0.8
_MIN_MATCH_SHARE_IF_ENTITY_DATE = 0.5  # if the date describes the subject, as a sign-up date does
_NO_TIME_COLUMN_SPELLINGS = "", "false", "none", "no"
_NO_ZONE_WARNING = (
    "The times in {} have no time zone, so the other tables' zone was assumed. If that is wrong, "
    "features may use events from after a row's time: write the times with their UTC offsets."
)


class TableTimes:
    """Chooses and checks the time column of each related table.

    `main_time_column` is the main table's time column. `label_tables` hold the labels of earlier
    rows, and have a time column of the same name.
    """

    def __init__(
        self,
        link_graph: LinkGraph,
        options: Options,
        main_time_column: TimeColumn | None,
        label_tables: Collection[str],
    ) -> None:
        self.link_graph = link_graph
        self.tables = link_graph.tables
        self.options = options
        self.main_time_column = main_time_column
        names = [name for name in link_graph.depth_by_table if name != MAIN_TABLE_NAME]
        given = {
            name: main_time_column.column for name in label_tables if main_time_column
        } | self._user_time_columns()
        self.tables_declared_timeless = {name for name, column in given.items() if column is None}
        self.time_columns = {name: self._choose_time_column(name, given) for name in names}
        if not (options.within or main_time_column):
            self._check_no_event_logs()
            self.time_columns = dict.fromkeys(names)
            return
        self._check_same_time_type()
        for name in set(names) - self.tables_declared_timeless:
            if not (
                self.time_columns[name]
                or self.joins_to_timed_parents(name)
                or self._is_look_up(name)
            ):
                check_no_unparsed_time(self.tables[name])

    def joins_to_timed_parents(self, table: str) -> tuple[Join, ...]:
        """Returns the joins to the logs from which a table with no time column takes its times."""
        joins = (
            []
            if self.time_columns[table] or table in self.tables_declared_timeless
            else self.link_graph.parent_joins(table)
        )
        return tuple(
            j for j in joins if self.time_columns[j.table] and not self._is_look_up(j.table)
        )

    def missing_zone_notices(self) -> list[Notice]:
        """Returns a warning about time columns with no time zone, for use if others have one."""
        hourly = (
            side
            for side, c in self._all_time_columns().items()
            if c.form == "date" and not c.period
        )
        bare = [
            str(s) for s in hourly if not has_time_zone(self.tables[s.table].raw_cells[s.column])
        ]
        return column_notice("mixed_zones", bare, _NO_ZONE_WARNING)

    def _user_time_columns(self) -> dict[str, str | None]:
        names, given = list(self.tables)[1:], dict[str, str | None]()
        for name, column in (self.options.times or {}).items():
            if not (found := match_columns([str(name)], names)):
                raise unknown_name_error("related table", name, names)
            given[found[str(name)]] = (
                None if str(column).lower() in _NO_TIME_COLUMN_SPELLINGS else str(column)
            )
        return given

    def _choose_time_column(self, name: str, given: Mapping[str, str | None]) -> TimeColumn | None:
        table, main_time, within = self.tables[name], self.main_time_column, self.options.within
        if name in given:
            with prefix_errors_with_table_name(name):
                column = given[name]
                return (
                    checked_time_column(table, find_column(column, table.frame.columns))
                    if column
                    else None
                )
        times_are_numbers = (
            not main_time.is_date if main_time else str(within or 0).replace(".", "").isdigit()
        )
        is_target = within and split_target_name(self.options.target, [name])[0]
        single = self._is_look_up(name, _MIN_LOOK_UP_MATCH_SHARE) and not is_target
        step_column = (main_time.column if main_time else "") if times_are_numbers else None
        clock = guess_time_column(table, self.link_graph.key_columns(name), single, step_column)
        return None if clock and self._extends_main_table(name, clock) else clock

    def _is_look_up(self, table: str, share: float = 0) -> bool:
        """Whether the table has one row for each key, and at least `share` of the rows that refer
        to the table find a match.

        If only some rows find a match, as with cancellations, the match itself may reveal the
        outcome.
        """
        return all(
            self.link_graph.has_unique_keys(far)
            and (not share or matched_key_share(self.link_graph.tables, near, far) >= share)
            for _, near, far in self.link_graph.links_from_shallower_tables(table)
        )

    def _extends_main_table(self, name: str, clock: TimeColumn) -> bool:
        """Whether the table only adds columns to the main table: its rows match the main table's
        one to one, and have the same times."""
        _, near, far = self.link_graph.links_from_shallower_tables(name)[0]
        table = self.tables[name]
        main = self.tables[MAIN_TABLE_NAME]
        main_time = self.main_time_column
        if not (
            main_time
            and near.table == MAIN_TABLE_NAME
            and all(map(self.link_graph.has_unique_keys, (near, far)))
        ):
            return False
        by_key = SortedEvents.from_keys_and_times(
            table.encoded_keys(far.column), np.zeros(len(table.raw_cells))
        )
        rows = by_key.first_event_positions(main.keys_in_column(near.column))
        table_times = clock.period_start_times(table.frame[clock.column])[rows[rows >= 0]]
        return bool(
            np.all(
                table_times == main_time.period_start_times(main.frame[main_time.column])[rows >= 0]
            )
        )

    def _check_no_event_logs(self) -> None:
        """Refuses a log if the main table has no time column, since any of the log's events might
        then have come after the outcome."""
        for name, column in self._all_time_columns() if self.options.time is None else ():
            if not self._is_look_up(
                name,
                _MIN_MATCH_SHARE_IF_ENTITY_DATE
                if ENTITY_DATE_NAME.search(name_as_words(column))
                else _MIN_LOOK_UP_MATCH_SHARE,
            ):
                dated = [
                    c.name for c in self.tables[MAIN_TABLE_NAME].frame if c.dtype.is_temporal()
                ]
                raise InputError(
                    f"{name!r} is a log of events, timed by its column {column}. But no column of "
                    "the main table clearly says when each row is predicted, so events from after "
                    "a row's outcome could give that outcome away. Name that column, as "
                    f"time{''.join(f'={n!r}' for n in dated[:1])}; or make the target from the "
                    "events, with within; or if all the events came before every outcome, give "
                    "time=False (--no-time)."
                )

    def _check_same_time_type(self) -> None:
        if (
            len(sides := {clock.is_date: side for side, clock in self._all_time_columns().items()})
            > 1
        ):
            raise InputError(
                f"{sides[True]} holds dates, but {sides[False]} holds plain numbers, so nothing "
                "says which came first. Write both as dates, or name other columns in times."
            )

    def _all_time_columns(self) -> dict[TableColumn, TimeColumn]:
        every = {MAIN_TABLE_NAME: self.main_time_column, **self.time_columns}
        return {TableColumn(name, clock.column): clock for name, clock in every.items() if clock}
