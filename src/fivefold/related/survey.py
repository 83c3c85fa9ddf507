"""The first reading of the related tables, which finds their links and their time columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

from fivefold import tables
from fivefold.errors import InputError, Notice
from fivefold.options import Options
from fivefold.related.database import Database
from fivefold.related.derivation import Derivation
from fivefold.related.link_graph import LinkGraph
from fivefold.related.links import (
    Link,
    LinkFinder,
    TableColumn,
    matched_key_share,
    split_table_and_column,
    split_target_name,
    table_depths,
)
from fivefold.related.loaded_table import (
    MAIN_TABLE_NAME,
    LoadedTable,
    prefix_errors_with_table_name,
)
from fivefold.related.paths import TableSpec
from fivefold.related.stores import (
    TableStore,
    TableTooLarge,
    declared_foreign_keys,
    find_table_stores,
)
from fivefold.related.table_times import TableTimes
from fivefold.related.time_columns import TimeColumn
from fivefold.related.time_zones import guess_time_zone, with_local_times
from fivefold.summary import RelatedTableSummary
from fivefold.tables import ReadSettings
from fivefold.tables.column_names import column_notice, match_columns, normalise_name
from fivefold.tables.workbooks import EmptySheetError


@dataclass(frozen=True)
class MainTimeSettings:
    """The main table's time settings, which are known before the related tables are read."""

    time_column_spec: TimeColumn | None
    label_delay: float | None  # how long after a row's time its label becomes known


class TableSurvey:
    """Reads the related tables, links them to the main table and finds their time columns."""

    def __init__(self, main: LoadedTable, options: Options, main_times: MainTimeSettings) -> None:
        self.main_table, self.options, self.main_time_settings = main, options, main_times
        self.stores, self.notices = find_table_stores(options.related), list[Notice]()
        self.target_names = () if options.within else main.parsed_table.layout.targets
        self.main_table_aliases = [PurePath(main.parsed_table.name or "").name.partition(".")[0]]
        # Tables that hold the labels of earlier rows.
        self.earlier_label_table_names: list[str] = []
        self.tables = {MAIN_TABLE_NAME: main}
        for name, store in self.stores.items():
            with prefix_errors_with_table_name(name):
                if table := self._load_table(name, store):
                    self.tables[name] = table
        self.time_zone = guess_time_zone(self.tables.values())
        self.tables = {
            n: with_local_times(t, self.time_zone, n != MAIN_TABLE_NAME)
            for n, t in self.tables.items()
        }
        self.main_table = self.tables[MAIN_TABLE_NAME]
        self.main_time_settings = (
            replace(
                main_times, time_column_spec=main_times.time_column_spec.with_zone(self.time_zone)
            )
            if main_times.time_column_spec
            else main_times
        )
        self.link_finder = LinkFinder(
            self.tables, self._columns_barred_as_keys(), self.main_table_aliases
        )
        links = self.link_finder.find_links(options.links or {}, declared_foreign_keys(self.stores))
        self.link_graph = LinkGraph(self._connected_links(links), self.tables)
        self.table_times = TableTimes(
            self.link_graph,
            options,
            self.main_time_settings.time_column_spec,
            self.earlier_label_table_names,
        )
        self.table_specs = {name: self._table_spec(name) for name in self.table_times.time_columns}
        self.notices += [] if self.time_zone is None else self.table_times.missing_zone_notices()
        self.notices += [one for name in self.table_specs for one in self.tables[name].notices]

    @property
    def times_are_dates(self) -> bool:
        """Whether the tables' times are dates rather than plain numbers."""
        clocks = [
            self.main_time_settings.time_column_spec,
            *(spec.clock for spec in self.table_specs.values()),
        ]
        return all(clock.is_date for clock in clocks if clock)

    def build_database(self) -> Database:
        held = {
            name: self.tables[name]
            for name in self.table_specs
            if not self.tables[name].is_truncated
        }
        return Database(self.stores, self.table_specs, held)

    def table_summaries(self, derivation: Derivation) -> dict[str, RelatedTableSummary]:
        """Returns each related table's entry in the model summary. A feature is listed under the
        table whose column it is made from."""
        features: dict[str, list[str]] = {name: [] for name in self.table_specs}
        for group in derivation.groups:
            for one in group.features:
                joins = one.field.joins if one.field else ()
                features[joins[-1].table if joins else group.path.table].append(one.name)

        def summary_of(name: str, spec: TableSpec) -> RelatedTableSummary:
            steps = self.link_graph.links_from_shallower_tables(name)
            used = {g.path.key.column for g in derivation.groups if g.path.table == name}
            steps = [step for step in steps if step[2].column in used] or steps
            _, near, far = steps[0]
            sides = (near, far) if self.link_graph.has_unique_keys(far) else (far, near)
            timed = self.table_specs[spec.parents[0].table] if spec.parents else spec
            owner = f"{spec.parents[0].table}." if spec.parents else ""
            return {
                "link": "; ".join(f"{far} = {near}" for _, near, far in steps),
                "linked_to": sorted({near.table or None for _, near, _ in steps}, key=str),
                "time": owner + timed.clock.column if timed.clock else None,
                "rows": self.stores[name].row_count or len(self.tables[name].raw_cells),
                "matched": matched_key_share(self.tables, *sides),
                "features": features[name],
                "adds": None,
            }

        return {
            name: summary_of(name, self.table_specs[name])
            for name in self.link_graph.depth_by_table
            if name != MAIN_TABLE_NAME
        }

    def _load_table(self, name: str, store: TableStore) -> LoadedTable | None:
        """Loads one related table. Returns None if it is empty, or is a copy of the main table."""
        reading, partial = self._reading_options(name), False
        try:
            cells = store.read_all(reading)
        except TableTooLarge:
            cells, partial = store.read_head(reading), True
        except EmptySheetError:
            return None
        if not len(cells.frame):
            if store.named_by_user:
                raise InputError("It has no rows.")
            self.notices += column_notice(
                "unlinked", [name], "This table was left out, as it is empty: {}."
            )
            return None
        names, clock = cells.frame.columns, self.main_time_settings.time_column_spec
        is_main = set(map(normalise_name, names)) == set(
            map(normalise_name, self.main_table.frame.columns)
        )
        labels = list(match_columns(self.target_names, names).values())
        labels = labels if clock and match_columns([clock.column], names) else []
        if labels and self.main_time_settings.label_delay is not None:
            self.earlier_label_table_names.append(name)
        elif is_main:
            self.main_table_aliases.append(name)
            return None
        elif labels:
            reading = replace(reading, drop=(*reading.drop, *labels))
            message = (
                "These columns were left out, as nothing says when a row's label becomes known: "
                "{}. To learn from earlier labels, set gap to the time that a label takes."
            )
            self.notices += column_notice(
                "earlier_labels", (f"{name}.{n}" for n in labels), message
            )
        table = tables.parse_table(store.source, reading, loaded=cells)
        return LoadedTable(name, cells.frame, table, partial)

    def _reading_options(self, table: str) -> ReadSettings:
        """Returns the reading options for one related table. In `kinds` and `drop`, its columns are
        named like orders.status."""
        given = ReadSettings.from_options(self.options)

        def columns_of_table(names: Any) -> dict[Any, str]:
            each = {
                n: split_table_and_column(n, self.stores)
                for n in names
                if n not in self.main_table.frame.columns
            }
            return {name: column for name, (owner, column) in each.items() if owner == table}

        kinds: Mapping[Any, Any] = given.kinds or {}
        return ReadSettings(
            encoding=given.encoding,
            missing=given.missing,
            date_format=given.date_format,
            kinds={column: kinds[name] for name, column in columns_of_table(kinds).items()},
            drop=list(columns_of_table(given.drop).values()),
        )

    def _columns_barred_as_keys(self) -> list[TableColumn]:
        """Returns the columns that must not be used as keys: targets, the main table's time, and
        the row identifiers of label tables. Earlier labels must be found by a key that rows share.
        """
        excluded = [
            *self.target_names,
            *(
                [self.main_time_settings.time_column_spec.column]
                if self.main_time_settings.time_column_spec
                else []
            ),
        ]
        sides = [TableColumn(MAIN_TABLE_NAME, name) for name in excluded]
        for name in self.earlier_label_table_names:
            table = self.tables[name]
            sides += [TableColumn(name, n) for n in table.frame.columns if table.has_unique_keys(n)]
        return sides

    def _connected_links(self, links: list[Link]) -> list[Link]:
        """Returns the links that are connected to the main table, and warns of or refuses unlinked
        tables. A table that was only found in a folder or database may be unrelated, so it is left
        out."""
        reached = table_depths(links)
        wanted = split_target_name(self.options.target, self.tables.keys() - {MAIN_TABLE_NAME})[0]
        unlinked = [name for name in self.tables if name not in reached]
        for name in unlinked:
            unmatched = any(name in link.table_names for link in self.link_finder.mismatched_links)
            needed = len(reached) == 1 or (self.options.within and name == wanted)
            if self.stores[name].named_by_user or unmatched or needed:
                raise InputError(self.link_finder.unlinked_message(name))
        if len(reached) == 1:
            raise InputError("related holds only the main table. Give the other tables too.")
        message = "These tables were left out, as no link was found: {}. To use one, give links."
        self.notices += column_notice("unlinked", unlinked, message)
        for link in (k for k in links if k.table_names <= reached.keys()):
            if (share := self.link_finder.best_direction_match_share(link)) < 0.5:
                message = (
                    f"Only {share:.0%} of the keys of {link.child} and {link.parent} match. Check "
                    "that they are written the same way, and that these are the right tables."
                )
                self.notices.append(Notice("few_matched", message, (str(link.child),)))
        return [link for link in links if link.table_names <= reached.keys()]

    def _table_spec(self, name: str) -> TableSpec:
        clock, layout = self.table_times.time_columns[name], self.tables[name].parsed_table.layout
        delay = (self.main_time_settings.label_delay or 0.0) * (
            name in self.earlier_label_table_names
        )
        clock = clock.with_zone(self.time_zone) if clock else None
        return TableSpec(
            layout, clock, self.table_times.joins_to_timed_parents(name), delay, self.time_zone
        )
