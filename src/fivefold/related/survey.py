"""The first reading of related tables: how they link, and when their rows happened."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import numpy as np

from fivefold import tables
from fivefold.checks.event_times import OF_A_SUBJECT
from fivefold.errors import InputError, Notice, unknown
from fivefold.options import Options
from fivefold.related.clocks import Clock
from fivefold.related.database import Database
from fivefold.related.derivation import Derivation
from fivefold.related.histories import Events
from fivefold.related.links import Link, Linker, Side, split_name
from fivefold.related.loaded import MAIN, Loaded, naming
from fivefold.related.local_time import has_zone, localised, zone_of
from fivefold.related.paths import TableSpec
from fivefold.related.routes import Routes
from fivefold.related.stores import Store, TooLarge, declared_links, stores_of
from fivefold.related.timing import check_no_unread_time, given_clock, guessed_clock
from fivefold.summary import RelatedTable
from fivefold.tables import Reading
from fivefold.tables.names import about, find, match, plain, words
from fivefold.tables.workbooks import EmptySheet

_MOST = 0.8  # of the rows that refer to a look-up, that find one
_NO_ZONE = (
    "The times in {} have no zone, and were taken to be in that of the other tables. If they are "
    "in another, rows see later events: write their offsets."
)
_NO_TIME = "", "false", "none", "no"


@dataclass(frozen=True)
class RowTimes:
    """What is known of the main table's rows, before the related tables are read."""

    clock: Clock | None
    gap: float | None  # after which a row's label is known


class Survey:
    """Of the tables that are linked with the main one."""

    def __init__(self, main: Loaded, options: Options, own: RowTimes) -> None:
        self.main, self.options, self.own = main, options, own
        self.stores, self.notices = stores_of(options.related), list[Notice]()
        self.targets = () if options.within else main.table.layout.targets
        self.main_names = [PurePath(main.table.name or "").name.partition(".")[0]]
        self.labelled: list[str] = []  # tables that hold earlier rows' labels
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
        self.specs = self._specs()
        self.notices += [one for name in self.specs for one in self.tables[name].notices]

    @property
    def dated(self) -> bool:
        """Whether times are dates, and not plain numbers."""
        clocks = [self.own.clock, *(spec.clock for spec in self.specs.values())]
        return all(clock.dated for clock in clocks if clock)

    def database(self) -> Database:
        held = {name: self.tables[name] for name in self.specs if not self.tables[name].partial}
        return Database(self.stores, self.specs, held)

    def described(self, derivation: Derivation) -> dict[str, RelatedTable]:
        """A feature is of the table whose column it is made from."""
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
                "matched": self.linker.matched(*sides),
                "features": features[name],
                "adds": None,
            }

        return {name: of(name, self.specs[name]) for name in self.routes.depths if name != MAIN}

    def _read(self, name: str, store: Store) -> Loaded | None:
        """None for the main table itself, and for one with no rows."""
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
            self.notices += about("unlinked", [name], "Left out, as it has no rows: {}.")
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
                "Left out, as nothing says when a row's label is known: {}. To learn from earlier "
                "labels, give that span as gap."
            )
            self.notices += about("earlier_labels", (f"{name}.{n}" for n in labels), message)
        table = tables.read(store.source, reading, loaded=cells)
        return Loaded(name, cells.frame, table, partial)

    def _reading(self, table: str) -> Reading:
        """A table's own columns are named as orders.status."""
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
        """An earlier label is found by what rows share, so not by a row's own identifier."""
        aside = [*self.targets, *([self.own.clock.column] if self.own.clock else [])]
        sides = [Side(MAIN, name) for name in aside]
        for name in self.labelled:
            table = self.tables[name]
            sides += [Side(name, n) for n in table.frame.columns if table.is_unique(n)]
        return sides

    def _connected(self, links: list[Link]) -> list[Link]:
        """A table that was merely found beside others may have nothing to do with them."""
        reached = Routes(links, self.tables).depths
        wanted = split_name(f"{self.options.target}.", self.tables.keys() - {MAIN})[0]
        apart = [name for name in self.tables if name not in reached]
        for name in apart:
            unmatched = any(name in link.tables for link in self.linker.unmatched)
            needed = len(reached) == 1 or (self.options.within and name == wanted)
            if self.stores[name].named or unmatched or needed:
                raise InputError(self.linker.why_unlinked(name))
        if len(reached) == 1:
            raise InputError("related holds no table but the main one. Give the others.")
        message = "Left out, as no link to the other tables was found: {}. To use one, give links."
        self.notices += about("unlinked", apart, message)
        for link in (k for k in links if k.tables <= reached.keys()):
            if (share := self.linker.overlap(link)) < 0.5:
                message = (
                    f"Only {share:.0%} of the keys of {link.child} and {link.parent} match. Check "
                    "that they are written alike, and that these are the right tables."
                )
                self.notices.append(Notice("few_matched", message, (str(link.child),)))
        return [link for link in links if link.tables <= reached.keys()]

    def _specs(self) -> dict[str, TableSpec]:
        names = [name for name in self.routes.depths if name != MAIN]
        given = dict[str, Any]()
        for name, column in (self.options.times or {}).items():
            if not (found := match([str(name)], self.stores)):
                raise unknown("related table", name, list(self.stores))
            given[found[str(name)]] = None if str(column).lower() in _NO_TIME else column
        self.timeless = {name for name, column in given.items() if column is None}
        clocks = {name: self._clock(name, given) for name in names}
        if not (self.options.within or self.own.clock):
            self._check_no_events(clocks)
            clocks = dict.fromkeys(names)
        self._check_alike(clocks)
        specs = {}
        for name, clock in clocks.items():
            parents = [] if clock or name in self.timeless else self.routes.parents(name)
            parents = [j for j in parents if clocks[j.table] and not self.is_look_up(j.table)]
            layout, delay = self.tables[name].table.layout, self.own.gap or 0.0
            delay, clock = (
                delay * (name in self.labelled),
                clock.with_zone(self.zone) if clock else None,
            )
            specs[name] = TableSpec(layout, clock, tuple(parents), delay, self.zone)
            timed = self.options.within or self.own.clock
            if timed and not (specs[name].timed or self.is_look_up(name) or name in self.timeless):
                check_no_unread_time(self.tables[name])
        return specs

    def is_look_up(self, table: str) -> bool:
        """Whether it has one row for each key by which it is reached."""
        return all(self.routes.is_unique(far) for *_, far in self.routes.entering(table))

    def _is_whole(self, table: str, share: float = _MOST) -> bool:
        """That only some rows have one in it, as of a cancellation, may itself be news."""
        steps = self.routes.entering(table)
        return all(self.linker.matched(near, far) >= share for _, near, far in steps)

    def _clock(self, name: str, given: Mapping[str, Any]) -> Clock | None:
        table, own = self.tables[name], self.own.clock
        if name in given or name in self.labelled:
            with naming(name):
                column = given.get(name, own and own.column)
                return column and given_clock(table, find(column, table.frame.columns))
        counted = not own.dated if own else str(self.options.within or 0).replace(".", "").isdigit()
        is_target = self.options.within and split_name(f"{self.options.target}.", [name])[0]
        single = self.is_look_up(name) and self._is_whole(name) and not is_target
        counter = (own.column if own else "") if counted else None
        clock = guessed_clock(table, self.routes.keys(name), single, counter)
        return None if clock and self._is_the_rows_own(name, clock) else clock

    def _is_the_rows_own(self, name: str, clock: Clock) -> bool:
        """Whether it is the rest of each row: one for one, and of the same time."""
        (_, near, far), table, own = (
            self.routes.entering(name)[0],
            self.tables[name],
            self.own.clock,
        )
        if not (
            own
            and near.table == MAIN
            and self.routes.is_unique(near)
            and self.routes.is_unique(far)
        ):
            return False
        rows = Events.of(table.coded(far.column), np.zeros(len(table.cells))).first_rows(
            self.main.keys(near.column)
        )
        theirs = clock.starts(table.frame[clock.column])[rows[rows >= 0]]
        return bool(np.all(theirs == own.starts(self.main.frame[own.column])[rows >= 0]))

    def _check_no_events(self, clocks: Mapping[str, Clock | None]) -> None:
        """For rows with no time, any event might have come after the outcome."""
        for name, clock in clocks.items():
            if not clock or self.options.time is not None:
                continue
            whole = self._is_whole(name, 0.5 if OF_A_SUBJECT.search(words(clock.column)) else _MOST)
            if not (whole and self.is_look_up(name)):
                dated = [c.name for c in self.main.frame if c.dtype.is_temporal()]
                raise InputError(
                    f"{name!r} is a log of events, by its {clock.column}, but no column plainly "
                    "says when each row is predicted, so events from after its outcome would give "
                    f"that away. Name the column, as time{''.join(f'={n!r}' for n in dated[:1])}; "
                    "or make the target from the events, with within; or if all of them came "
                    "before every outcome, give time=False (--no-time)."
                )

    def _check_alike(self, clocks: Mapping[str, Clock | None]) -> None:
        every = {MAIN: self.own.clock, **clocks}
        sides = {c.dated: Side(name, c.column) for name, c in every.items() if c}
        if len(sides) > 1:
            raise InputError(
                f"{sides[True]} holds dates, but {sides[False]} holds plain numbers, so nothing "
                "says which came first. Write both as dates, or give other times."
            )
        hourly = (
            Side(n, c.column) for n, c in every.items() if c and c.form == "date" and not c.period
        )
        if self.zone is not None:
            bare = [str(s) for s in hourly if not has_zone(self.tables[s.table].cells[s.column])]
            self.notices += about("mixed_zones", bare, _NO_ZONE)
