"""Turns the links between tables into the paths along which features are derived."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from fivefold.related.links import Link, TableColumn, table_depths
from fivefold.related.loaded_table import MAIN_TABLE_NAME, LoadedTable
from fivefold.related.paths import Field, Join, TablePath
from fivefold.tables.column_names import make_names_unique

_MAX_EVENT_TABLE_DEPTH = 2  # links from the main table; a look-up may be one link further


class LinkGraph:
    """The graph of links between tables. Links are followed only away from the main table."""

    def __init__(self, links: Sequence[Link], tables: Mapping[str, LoadedTable]) -> None:
        self.links, self.tables, self.depth_by_table = links, tables, table_depths(links)

    def links_to_deeper_tables(self, table: str) -> Iterator[tuple[Link, TableColumn, TableColumn]]:
        """Yields each link from this table to a table one link further from the main table, as
        (link, this table's column, the other table's column)."""
        for link in self.links:
            near, far = link.near_and_far_columns(table)
            if (
                table in link.table_names
                and self.depth_by_table[far.table] == self.depth_by_table[table] + 1
            ):
                yield link, near, far

    def links_from_shallower_tables(
        self, table: str
    ) -> list[tuple[Link, TableColumn, TableColumn]]:
        every = (step for name in self.depth_by_table for step in self.links_to_deeper_tables(name))
        return [step for step in every if step[2].table == table]

    def has_unique_keys(self, side: TableColumn) -> bool:
        return self.tables[side.table].has_unique_keys(side.column)

    def key_columns(self, table: str) -> list[str]:
        sides = (
            link.near_and_far_columns(table)[0] for link in self.links if table in link.table_names
        )
        return list(dict.fromkeys(side.column for side in sides))

    def parent_joins(self, table: str) -> list[Join]:
        """Returns the table's many-to-one joins to other related tables, at any depth."""
        pairs = (
            link.near_and_far_columns(table) for link in self.links if table in link.table_names
        )
        return [
            Join(near.column, *far)
            for near, far in pairs
            if far.table and self.has_unique_keys(far)
        ]

    def paths_from_main_table(self) -> list[TablePath]:
        """Returns every path from the main table. A path is named after the table that it leads to,
        and also after its key if several paths lead there."""
        by_key: dict[tuple[str, Field, str], TablePath] = {}
        for path in self._paths_from(None):
            by_key.setdefault((path.table, path.key, path.main_column), path)
        paths = list(by_key.values())
        names = make_names_unique(
            [_path_name(path, [p for p in paths if p.table == path.table]) for path in paths]
        )
        return [replace(path, name=name) for path, name in zip(paths, names, strict=True)]

    def join_chains_to_look_ups(
        self, table: str, joins: tuple[Join, ...] = ()
    ) -> Iterator[tuple[Join, ...]]:
        """Yields each chain of joins from a log to a look-up that describes the log's events."""
        for _, near, far in self.links_to_deeper_tables(table):
            if self.has_unique_keys(far) and not self.has_unique_keys(near):
                yield (further := (*joins, Join(near.column, *far)))
                if self.depth_by_table[far.table] <= _MAX_EVENT_TABLE_DEPTH:
                    yield from self.join_chains_to_look_ups(far.table, further)

    def _paths_from(self, source: TablePath | None) -> Iterator[TablePath]:
        for _, near, far in self.links_to_deeper_tables(
            source.table if source else MAIN_TABLE_NAME
        ):
            single = self.has_unique_keys(far)
            if self.depth_by_table[far.table] > _MAX_EVENT_TABLE_DEPTH + bool(
                single and source and source.single
            ):
                continue
            if source is None or source.single:
                path = TablePath("", near.column, far.table, Field(far.column), source, single)
            elif self.has_unique_keys(near):  # a child table of the source, as lines are of orders
                key = Field(source.key.column, (Join(far.column, *near), *source.key.joins))
                path = TablePath("", source.column, far.table, key, source.through)
            elif single:
                continue  # a look-up for events, which `join_chains_to_look_ups` covers
            else:  # a many-to-many join would multiply rows, so follow only the last event's key
                path = TablePath("", near.column, far.table, Field(far.column), source)
            yield path
            yield from self._paths_from(path)


def _path_name(path: TablePath, to_its_table: list[TablePath]) -> str:
    if path.follows_last_event:
        return f"{path.table}[last {path.column}]"
    if len(to_its_table) == 1:
        return path.table
    one_column = all(other.column == path.column for other in to_its_table)
    return f"{path.table}[{path.key.column if one_column else path.column}]"
