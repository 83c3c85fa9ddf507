"""The first reading of the related tables, which finds their links and their time columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

from fivefold import tables
from fivefold.errors import InputError, Notice
from fivefold.options import Options
from fivefold.related.clocks import Clock
from fivefold.related.database import Database
from fivefold.related.derivation import Derivation
from fivefold.related.links import Link, Linker, Side, depths, split_name, split_target
from fivefold.related.loaded import MAIN, Loaded, naming
from fivefold.related.local_time import localised, zone_of
from fivefold.related.paths import TableSpec
from fivefold.related.routes import Routes
from fivefold.related.stores import Store, TooLarge, declared_links, stores_of
from fivefold.related.table_times import TableTimes
from fivefold.summary import RelatedTable
from fivefold.tables import Reading
from fivefold.tables.names import about, match, plain
from fivefold.tables.workbooks import EmptySheet


@dataclass(frozen=True)
class RowTimes:
    """The main table's time settings, which are known before the related tables are read."""

    clock: Clock | None
    gap: float | None  # how long after a row's time its label becomes known


class Survey:
    """Reads the related tables, links them to the main table and finds their time columns."""

    def __init__(self, main: Loaded, options: Options, own: RowTimes) -> None:
        self.main, self.options, self.own = main, options, own
        self.stores, self.notices = stores_of(options.related), list[Notice]()
        self.targets = () if options.within else main.table.layout.targets
        self.main_names = [PurePath(main.table.name or "").name.partition(".")[0]]
        self.labelled: list[str] = []  # tables that hold the labels of earlier rows
        self.tables = {MAIN: main}
        for name, store in self.stores.items():
            with naming(name):
                if table := self._read(name, store):
                    self.tables[name] = table
        self.zone = zone_of(self.tables.values())
        self.tables = {n: localised(t, self.zone, n != MAIN) for n, t in self.tables.items()}
        self.main = self.tables[MAIN]
        self.own = replace(own, clock=own.clock.with_zone(self.zone)) if own.clock else own
        self.linker = Linker(self.tables, self._no_keys(), self.main_names)
        links = self.linker.links(options.links or {}, declared_links(self.stores))
        self.routes = Routes(self._connected(links), self.tables)
        self.times = TableTimes(self.routes, options, self.own.clock, self.labelled)
        self.specs = {name: self._spec(name) for name in self.times.clocks}
        self.notices += [] if self.zone is None else self.times.without_zone()
        self.notices += [one for name in self.specs for one in self.tables[name].notices]

    @property
    def dated(self) -> bool:
        """Whether the tables' times are dates rather than plain numbers."""
        clocks = [self.own.clock, *(spec.clock for spec in self.specs.values())]
        return all(clock.dated for clock in clocks if clock)

    def database(self) -> Database:
        held = {name: self.tables[name] for name in self.specs if not self.tables[name].partial}
        return Database(self.stores, self.specs, held)

    def described(self, derivation: Derivation) -> dict[str, RelatedTable]:
        """Returns each related table's entry in the model summary. A feature is listed under the
        table whose column it is made from."""
        features: dict[str, list[str]] = {name: [] for name in self.specs}
        for group in derivation.groups:
            for one in group.features:
                joins = one.field.joins if one.field else ()
                features[joins[-1].table if joins else group.path.table].append(one.name)

        def of(name: str, spec: TableSpec) -> RelatedTable:
            steps = self.routes.entering(name)
            used = {g.path.key.column for g in derivation.groups if g.path.table == name}
            steps = [step for step in steps if step[2].column in used] or steps
            _, near, far = steps[0]
            sides = (near, far) if self.routes.is_unique(far) else (far, near)
            timed = self.specs[spec.parents[0].table] if spec.parents else spec
            owner = f"{spec.parents[0].table}." if spec.parents else ""
            return {
                "link": "; ".join(f"{far} = {near}" for _, near, far in steps),
                "linked_to": sorted({near.table or None for _, near, _ in steps}, key=str),
                "time": owner + timed.clock.column if timed.clock else None,
                "rows": self.stores[name].rows or len(self.tables[name].cells),
                "matched": self.routes.matched(*sides),
                "features": features[name],
                "adds": None,
            }

        return {name: of(name, self.specs[name]) for name in self.routes.depths if name != MAIN}

    def _read(self, name: str, store: Store) -> Loaded | None:
        """Loads one related table. Returns None if it is empty, or is a copy of the main table."""
        reading, partial = self._reading(name), False
        try:
            cells = store.whole(reading)
        except TooLarge:
            cells, partial = store.head(reading), True
        except EmptySheet:
            return None
        if not len(cells.frame):
            if store.named:
                raise InputError("It has no rows.")
            self.notices += about(
                "unlinked", [name], "This table was left out, as it is empty: {}."
            )
            return None
        names, clock = cells.frame.columns, self.own.clock
        is_main = set(map(plain, names)) == set(map(plain, self.main.frame.columns))
        labels = list(match(self.targets, names).values())
        labels = labels if clock and match([clock.column], names) else []
        if labels and self.own.gap is not None:
            self.labelled.append(name)
        elif is_main:
            self.main_names.append(name)
            return None
        elif labels:
            reading = replace(reading, drop=(*reading.drop, *labels))
            message = (
                "These columns were left out, as nothing says when a row's label becomes known: "
                "{}. To learn from earlier labels, set gap to the time that a label takes."
            )
            self.notices += about("earlier_labels", (f"{name}.{n}" for n in labels), message)
        table = tables.read(store.source, reading, loaded=cells)
        return Loaded(name, cells.frame, table, partial)

    def _reading(self, table: str) -> Reading:
        """Returns the reading options for one related table. In `kinds` and `drop`, its columns are
        named like orders.status."""
        given = Reading.of(self.options)

        def own(names: Any) -> dict[Any, str]:
            each = {
                n: split_name(n, self.stores) for n in names if n not in self.main.frame.columns
            }
            return {name: column for name, (owner, column) in each.items() if owner == table}

        kinds: Mapping[Any, Any] = given.kinds or {}
        return Reading(
            encoding=given.encoding,
            missing=given.missing,
            date_format=given.date_format,
            kinds={column: kinds[name] for name, column in own(kinds).items()},
            drop=list(own(given.drop).values()),
        )

    def _no_keys(self) -> list[Side]:
        """Returns the columns that must not be used as keys: targets, the main table's time, and
        the row identifiers of label tables. Earlier labels must be found by a key that rows share.
        """
        aside = [*self.targets, *([self.own.clock.column] if self.own.clock else [])]
        sides = [Side(MAIN, name) for name in aside]
        for name in self.labelled:
            table = self.tables[name]
            sides += [Side(name, n) for n in table.frame.columns if table.is_unique(n)]
        return sides

    def _connected(self, links: list[Link]) -> list[Link]:
        """Returns the links that are connected to the main table, and warns of or refuses unlinked
        tables. A table that was only found in a folder or database may be unrelated, so it is left
        out."""
        reached = depths(links)
        wanted = split_target(self.options.target, self.tables.keys() - {MAIN})[0]
        apart = [name for name in self.tables if name not in reached]
        for name in apart:
            unmatched = any(name in link.tables for link in self.linker.unmatched)
            needed = len(reached) == 1 or (self.options.within and name == wanted)
            if self.stores[name].named or unmatched or needed:
                raise InputError(self.linker.why_unlinked(name))
        if len(reached) == 1:
            raise InputError("related holds only the main table. Give the other tables too.")
        message = "These tables were left out, as no link was found: {}. To use one, give links."
        self.notices += about("unlinked", apart, message)
        for link in (k for k in links if k.tables <= reached.keys()):
            if (share := self.linker.overlap(link)) < 0.5:
                message = (
                    f"Only {share:.0%} of the keys of {link.child} and {link.parent} match. Check "
                    "that they are written the same way, and that these are the right tables."
                )
                self.notices.append(Notice("few_matched", message, (str(link.child),)))
        return [link for link in links if link.tables <= reached.keys()]

    def _spec(self, name: str) -> TableSpec:
        clock, layout = self.times.clocks[name], self.tables[name].table.layout
        delay = (self.own.gap or 0.0) * (name in self.labelled)
        clock = clock.with_zone(self.zone) if clock else None
        return TableSpec(layout, clock, self.times.parents(name), delay, self.zone)
