"""Turns the links between tables into the paths along which features are derived."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from fivefold.related.links import Link, Side, depths
from fivefold.related.loaded import MAIN, Loaded
from fivefold.related.paths import Field, Join, Path
from fivefold.tables.names import distinct

_DEEPEST = 2  # links from the main table; a look-up may be one link further


class Routes:
    """The graph of links between tables. Links are followed only away from the main table."""

    def __init__(self, links: Sequence[Link], tables: Mapping[str, Loaded]) -> None:
        self.links, self.tables, self.depths = links, tables, depths(links)

    def onward(self, table: str) -> Iterator[tuple[Link, Side, Side]]:
        """Yields each link from this table to a table one link further from the main table, as
        (link, this table's column, the other table's column)."""
        for link in self.links:
            near, far = link.sides(table)
            if table in link.tables and self.depths[far.table] == self.depths[table] + 1:
                yield link, near, far

    def entering(self, table: str) -> list[tuple[Link, Side, Side]]:
        every = (step for name in self.depths for step in self.onward(name))
        return [step for step in every if step[2].table == table]

    def is_unique(self, side: Side) -> bool:
        return self.tables[side.table].is_unique(side.column)

    def matched(self, side: Side, other: Side) -> float:
        """Returns the share of the rows of `side` whose key also occurs in `other`."""
        keys = self.tables[other.table].distinct(other.column)
        return self.tables[side.table].share_in(side.column, keys)

    def keys(self, table: str) -> list[str]:
        sides = (link.sides(table)[0] for link in self.links if table in link.tables)
        return list(dict.fromkeys(side.column for side in sides))

    def parents(self, table: str) -> list[Join]:
        """Returns the table's many-to-one joins to other related tables, at any depth."""
        pairs = (link.sides(table) for link in self.links if table in link.tables)
        return [Join(own.column, *far) for own, far in pairs if far.table and self.is_unique(far)]

    def paths(self) -> list[Path]:
        """Returns every path from the main table. A path is named after the table that it leads to,
        and also after its key if several paths lead there."""
        found: dict[tuple[str, Field, str], Path] = {}
        for path in self._from(None):
            found.setdefault((path.table, path.key, path.root), path)
        paths = list(found.values())
        names = distinct(
            [_name(path, [p for p in paths if p.table == path.table]) for path in paths]
        )
        return [replace(path, name=name) for path, name in zip(paths, names, strict=True)]

    def looked_up(self, table: str, joins: tuple[Join, ...] = ()) -> Iterator[tuple[Join, ...]]:
        """Yields each chain of joins from a log to a look-up that describes the log's events."""
        for _, near, far in self.onward(table):
            if self.is_unique(far) and not self.is_unique(near):
                yield (further := (*joins, Join(near.column, *far)))
                if self.depths[far.table] <= _DEEPEST:
                    yield from self.looked_up(far.table, further)

    def _from(self, source: Path | None) -> Iterator[Path]:
        for _, near, far in self.onward(source.table if source else MAIN):
            single = self.is_unique(far)
            if self.depths[far.table] > _DEEPEST + bool(single and source and source.single):
                continue
            if source is None or source.single:
                path = Path("", near.column, far.table, Field(far.column), source, single)
            elif self.is_unique(near):  # a child table of the source, as lines are of orders
                key = Field(source.key.column, (Join(far.column, *near), *source.key.joins))
                path = Path("", source.column, far.table, key, source.through)
            elif single:
                continue  # a look-up for events, which `look_up_joins` covers
            else:  # a many-to-many join would multiply rows, so follow only the last event's key
                path = Path("", near.column, far.table, Field(far.column), source)
            yield path
            yield from self._from(path)


def _name(path: Path, to_its_table: list[Path]) -> str:
    if path.by_last_row:
        return f"{path.table}[last {path.column}]"
    if len(to_its_table) == 1:
        return path.table
    one_column = all(other.column == path.column for other in to_its_table)
    return f"{path.table}[{path.key.column if one_column else path.column}]"
