"""Chooses the rows and the features of a fit on related tables."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from fivefold.checks.entities import named_as_subject
from fivefold.errors import InputError, Notice, unknown
from fivefold.options import Options
from fivefold.related.candidates import MOST_FEATURES, Candidates, Scales, of_a_row
from fivefold.related.clocks import Clock
from fivefold.related.conditions import columns_in
from fivefold.related.database import Database
from fivefold.related.derivation import Derivation
from fivefold.related.deriving import FeatureGroup, Moments
from fivefold.related.features import Feature
from fivefold.related.labels import OF_A_COLUMN, OF_A_TABLE, EventTarget
from fivefold.related.links import Side, equally_likely, split_name
from fivefold.related.loaded import MAIN, naming
from fivefold.related.paths import Field, Join, Path, TableSpec
from fivefold.related.survey import Survey
from fivefold.related.timing import UPDATED
from fivefold.related.updated import sample_of, updated_later
from fivefold.tables.kinds import is_identifier, is_text
from fivefold.tables.names import about, find, match, words
from fivefold.tables.rows import Kind
from fivefold.tables.spans import length_of
from fivefold.tables.table import floats
from fivefold.tables.units import DAY, YEAR

CUT_OFF = "cut-off"
_WHOLE_DAYS = {YEAR / 12: 30 * DAY, YEAR: 365 * DAY}
_MOST_KEY_LEVELS = 200  # a key with more is no feature itself
_OWN_KEY = 3  # rows; a key that fewer share names the row's own subject
_LATE = 0.05  # of a column's dates, that lie after their rows' times
_UPDATED_LATER = (
    "Left out as written after the times that are learned from, and so giving the future away: {}. "
    "If one was known all along, give it a kind."
)
_UNDATED = (
    "Left out, as its rows have no time and may have come after the outcome: {}. Name the column in "
    "times; or, if they were all known from the start, give False there."
)


class Planner:
    """`clock` is the rows' own."""

    def __init__(self, survey: Survey, options: Options, clock: Clock | None) -> None:
        self.survey, self.routes, self.options, self.main = (
            survey,
            survey.routes,
            options,
            survey.main,
        )
        self.notices: list[Notice] = []
        self.paths = [self._with_exact_keys(path) for path in self.routes.paths()]
        self.target = self._target() if options.within is not None else None
        self.clock = (
            Clock(CUT_OFF, "date" if self._dated() else "number", None) if self.target else clock
        )
        self.paths = [*self._usable(), *self._by_second_dates()]
        self.starts: tuple[Path, ...] = ()
        if self.target:
            own = replace(self.target.path, where=None)
            self.paths += [self.target.path] * (own != self.target.path)
            logs = (p for p in self.paths if not (p.single or p.later or p.where or p.key.joins))
            logs = (p for p in logs if (p.column, p.through) == (own.column, own.through))
            self.starts = tuple(
                dict.fromkeys([own, *(p for p in logs if survey.specs[p.table].timed)])
            )

    def outline(self) -> Derivation:
        """With every path and field that may be used, but as yet no statistic."""
        groups = (
            FeatureGroup(path, tuple(Feature("", "cell", field) for field in self._fields(path)))
            for path in self.paths
        )
        parts = self.survey.specs, tuple(groups), (), {}, self.target, self.starts
        return Derivation(self.main.table.layout, self.clock, *parts)

    def derivation(self, moments: Moments, until: float, database: Database) -> Derivation:
        """`moments` are training rows, each once, and events count until the test starts."""
        dated, within = bool(self.clock and self.clock.dated), self.target and self.target.within
        each = [Candidates(path, database, until, dated, within) for path in self.paths]
        ranked = [
            one.ranked(self._fields(one.path), self.routes.keys(one.path.table)) for one in each
        ]
        every = [(rank, k, one) for own in ranked for k, (rank, one) in enumerate(own)]
        kept = {one for *_, one in sorted(every, key=lambda item: item[:2])[:MOST_FEATURES]}
        kept = {one for one in kept if one.name not in self.main.frame.columns}
        groups = [
            c.group([f for _, f in own if f in kept]) for c, own in zip(each, ranked, strict=True)
        ]
        late: list[str] = []
        if self.clock:
            late, groups = self._without_updated(groups, moments[sample_of(len(moments))], database)
        own = [*self._of_own_dates(late), *self._of_the_cut_off(database)]
        kinds = self._kinds(late, own)
        return replace(self.outline(), groups=tuple(groups), own=tuple(own), kinds=kinds)

    def _dated(self) -> bool:
        return all(spec.clock.dated for spec in self.survey.specs.values() if spec.clock)

    def _with_exact_keys(self, path: Path) -> Path:
        """Where only a few keys repeat, a table with times is still a log."""
        table = self.survey.tables[path.table]
        through = path.through and self._with_exact_keys(path.through)
        if path.single and not table.is_unique(path.key.column, 1):
            if self.survey.specs[path.table].timed:
                return replace(path, through=through, single=False)
            message = (
                "Some keys of {} have several rows, of which the first is used. Keep one each."
            )
            if (found := about("repeated_rows", [table.qualified(path.key.column)], message))[
                0
            ] not in self.notices:
                self.notices += found
        return replace(path, through=through)

    def _target(self) -> EventTarget:
        options, specs = self.options, self.survey.specs
        table, column = split_name(f"{options.target}.", specs)
        if table == MAIN:
            raise unknown("related table", options.target.split(".")[0], list(specs))
        frame = self.survey.tables[table].frame
        with naming(table):
            name = find(column[:-1], frame.columns) if column else None
        choices = OF_A_COLUMN if name else OF_A_TABLE
        if (aggregate := options.aggregate or choices[0]) not in choices:
            raise InputError(
                f"aggregate is {' or '.join(OF_A_TABLE)} for a table, and {', '.join(OF_A_COLUMN)} "
                f"for a table.column. So it cannot be {aggregate!r} for {options.target!r}."
            )
        if name and not (frame[name].dtype.is_numeric() or frame[name].dtype == pl.Boolean):
            raise InputError(
                f"{options.target} holds no numbers, so has no {aggregate}. To count some of its "
                f"rows, give the target {table!r} with where."
            )
        if not specs[table].timed:
            raise InputError(
                f"No column of {table!r} says when its rows happened, so no target can be made "
                f"from them. Name it, as times={{{table!r}: 'COLUMN'}} (--times)."
            )
        path = self._path_to(table)
        if options.where is not None:
            path = replace(
                path, name=f"{path.name}[{options.where}]", where=options.where, single=False
            )
        within = length_of(
            options.within, "within", f"The time of {table}", self._dated(), _WHOLE_DAYS
        )
        if not within > 0:
            raise InputError(f"within must be a span above 0, not {options.within!r}.")
        return EventTarget(options.target, path, name, aggregate, within)

    def _path_to(self, table: str) -> Path:
        """The one by which the target's events are a row's own."""
        paths = [p for p in self.paths if p.table == table and (not p.through or p.through.single)]
        if not paths:
            raise InputError(
                f"The rows of {table!r} do not belong to the main table's: no key of its own, or "
                "of its parent's, leads there. Give links, or another target."
            )
        for name in [table, *(join.table for join in paths[0].key.joins)]:
            links = [link for link, *_ in self.routes.entering(name)]
            best = [link for link in links if link.rank == max(one.rank for one in links)]
            if len(best) > 1:
                raise equally_likely(best)
            columns = {side.column for side in (best[0].child, best[0].parent)}
            paths = [p for p in paths if columns & {p.key.column, *(j.column for j in p.key.joins)}]
        return paths[0]

    def _usable(self) -> list[Path]:
        """A row's own events with no time are left out. Those of a key that many share are facts."""

        def is_undated(path: Path) -> bool:
            timeless = path.table in self.survey.timeless or self.survey.specs[path.table].timed
            if not self.clock or path.single or timeless or path.through or path.key.joins:
                return False
            if self.target:
                return path.column == self.target.path.column
            shared = len(self.main.cells) / max(len(self.main.distinct(path.column)), 1)
            return shared < _OWN_KEY or named_as_subject(path.column)

        undated = dict.fromkeys(path.table for path in self.paths if is_undated(path))
        self.notices += about("undated_table", undated, _UNDATED)
        return [path for path in self.paths if not undated.keys() & _tables_on(path)]

    def _by_second_dates(self) -> Iterator[Path]:
        """That an order was shipped or returned is an event at that time."""
        for path in (p for p in self.paths if not (p.single or p.through)):
            clock, table = self.survey.specs[path.table].clock, self.survey.tables[path.table]
            for field in self._fields(path) if clock and clock.dated else ():
                if not field.joins and (column := table.frame[field.column]).dtype.is_temporal():
                    if not UPDATED.search(words(column.name)):
                        yield replace(
                            path, name=f"{path.name}[{column.name}]", later=Clock.of(column)
                        )

    def _fields(self, path: Path) -> list[Field]:
        if path.later:
            return []
        if path.where is not None and self.target:
            return [Field(name) for name in [self.target.column] if name]
        ways: list[tuple[Join, ...]] = [
            (),
            *(() if path.single else self.routes.looked_up(path.table)),
        ]
        found = []
        for joins in ways:
            name = joins[-1].table if joins else path.table
            table, clock = self.survey.tables[name], self.survey.specs[name].clock
            aside = {n for n, kind in table.table.layout.kinds.items() if kind == "ignored"}
            aside |= {far.column for *_, far in self.routes.entering(name)}
            aside |= {*(self.routes.keys(name) if joins else ()), clock and clock.column}
            aside |= {j.column for j in self.survey.specs[name].parents}
            if path.single and not path.through and self.main.is_unique(path.column):
                aside |= set(match(self.main.frame.columns, table.frame.columns).values())
            if joins and self.clock:
                aside |= {name for name in table.frame.columns if UPDATED.search(words(name))}
            found += [Field(column, joins) for column in table.frame.columns if column not in aside]
        return found

    def _without_updated(
        self, groups: list[FeatureGroup], moments: Moments, database: Database
    ) -> tuple[list[str], list[FeatureGroup]]:
        """The main table's such columns; and the groups without the related tables' such fields."""
        suspects, named = dict[Side, pl.Series](), list[Side]()
        for column in (
            c.gather(moments.rows) for c in self.main.frame if c.name in self._attributes()
        ):
            suspects[side := Side(MAIN, column.name)] = column
            late = column.dtype.is_temporal() and (floats(column) > moments.at).mean() > _LATE
            named += [side] * bool(self.target or late)
        for group in groups:
            table, kinds = group.path.table, database.specs[group.path.table].layout.kinds
            cells = [
                f
                for f in group.features
                if f.statistic in ("cell", "since", "last") and f.measure != "delay"
            ]
            cells = [
                f for f in cells if f.field and not f.field.joins and f.field.column not in kinds
            ]
            raw = tuple(replace(f, statistic=f.statistic.replace("since", "cell")) for f in cells)
            found = {c.name: c for c in replace(group, features=raw).columns(moments, database)}
            for one in cells:
                suspects[side := Side(table, str(one.field))] = found[one.name]
                named += [side] * group.path.single
        named = [
            s for s in named if UPDATED.search(words(s.column)) and suspects[s].dtype != pl.String
        ]
        ends = [extent.after for name in database.specs if (extent := database.extent(name))]
        columns = [
            column.alias(str(side)) for side, column in suspects.items() if side not in named
        ]
        shown = updated_later(columns, groups, moments, max(ends, default=math.inf), database)
        late = [side for side in suspects if side in named or str(side) in shown]
        self.notices += about("updated_later", map(str, late), _UPDATED_LATER)
        kept = [
            replace(
                g,
                features=tuple(
                    f for f in g.features if Side(g.path.table, str(f.field)) not in late
                ),
            )
            for g in groups
        ]
        return [side.column for side in late if side.table == MAIN], kept

    def _attributes(self) -> list[str]:
        """The main table's columns that would be features, and that the user gave no kind."""
        options, layout = self.options, self.main.table.layout
        roles = [options.column(role) for role in ("weight", "group", "exposure", "folds")]
        aside = {*match([str(role) for role in roles], layout.readers).values(), *layout.targets}
        aside |= {
            *self.routes.keys(MAIN),
            self.clock and self.clock.column,
            options.target if self.target else None,
        }
        return [n for n in layout.readers if n not in aside and n not in self._given_kinds()]

    def _given_kinds(self) -> set[str]:
        names = [*(self.options.kinds or {}), *self.main.table.layout.kinds]
        kinds = self.main.table.layout.kinds
        said = match(map(str, self.options.kinds or {}), self.main.frame.columns).values()
        return {*said, *(n for n in names if kinds.get(n) == "ignored")}

    def _of_own_dates(self, late: Sequence[str]) -> Iterator[Feature]:
        for name in self._attributes() if self.clock else ():
            if self.main.frame[name].dtype.is_temporal() and name not in late and self.clock:
                yield from of_a_row(self.main, name, Scales(DAY, (), self.clock.dated), True)

    def _of_the_cut_off(self, database: Database) -> list[Feature]:
        """The parts of the calendar that a window is shorter than, and that the history repeats."""
        if not (
            self.target and self._dated() and (extent := database.extent(self.target.path.table))
        ):
            return []
        cycles = {"month": YEAR, "weekday": 7 * DAY, "hour": DAY}
        parts = [
            n
            for n, size in cycles.items()
            if self.target.within < size < (extent.end - extent.start) / 2.5
        ]
        return [Feature(f"{part} of the cut-off", "cell", level=part) for part in parts]

    def _kinds(self, late: Sequence[str], own: Sequence[Feature]) -> dict[str, Kind]:
        """Of the main table's columns. They are judged here, before a row comes at many cut-offs."""
        main, kinds = self.main, dict[str, Kind]()
        for name in self._attributes():
            column = main.frame[name]
            if (
                name in late
                or (self.clock and column.dtype.is_temporal())
                or (self.target and is_identifier(column, main.table))
            ):
                kinds[name] = "ignored"
            elif (
                self.target
                and column.dtype == pl.String
                and name not in main.table.parts
                and is_text(column)
            ):
                kinds[name] = "text"
        for name in set(self.routes.keys(MAIN)) - self._given_kinds():
            if len(main.distinct(name)) > _MOST_KEY_LEVELS or main.is_unique(name):
                kinds[name] = "ignored"
            elif main.frame[name].dtype != pl.String:
                kinds[name] = "category"
        return dict(sorted(kinds.items()))


def _tables_on(path: Path) -> set[str]:
    before = _tables_on(path.through) if path.through else set()
    return {path.table, *(join.table for join in path.key.joins), *before}


def pruned(derivation: Derivation, features: pl.DataFrame) -> Derivation:
    """Without the features that are constant in these training rows, or copies of an earlier one."""
    seen: dict[int, str] = {}
    for column in features:
        if column.n_unique() > 1:
            plain = column.round_sig_figs(9) if column.dtype.is_float() else column
            seen.setdefault(hash(plain.hash().to_numpy().tobytes()), column.name)
    kept = set(seen.values())

    def of(every: Sequence[Feature]) -> tuple[Feature, ...]:
        return tuple(one for one in every if one.name in kept)

    groups = (replace(group, features=of(group.features)) for group in derivation.groups)
    return replace(
        derivation, groups=tuple(g for g in groups if g.features), own=of(derivation.own)
    )


def with_needed_tables(derivation: Derivation, database: Database) -> Derivation:
    """With only the tables and the columns that it reads, so that new ones need no others."""
    columns: dict[str, set[str]] = {}

    def need(table: str, field: Field) -> None:
        for join in field.joins:
            need(table, Field(join.column))
            need(table := join.table, Field(join.key))
        if table not in columns:
            spec = derivation.tables[table]
            columns[table] = {spec.clock.column} if spec.clock else set()
            for parent in spec.parents:
                need(table, Field(parent.key, (parent,)))
        columns[table].add(field.column)

    def follow(path: Path, fields: Sequence[Field]) -> None:
        names = columns_in(path.where or "", list(derivation.tables[path.table].layout.readers))
        names += [path.later.column] if path.later else []
        for field in [path.key, *fields, *map(Field, names)]:
            need(path.table, field)
        if path.through:
            follow(path.through, [Field(path.column)])

    for path, fields in derivation.needs:
        follow(path, fields)
    if (target := derivation.target) and target.column:
        need(target.path.table, Field(target.column))

    def narrowed(name: str, spec: TableSpec) -> TableSpec:
        readers = {n: reader for n, reader in spec.layout.readers.items() if n in columns[name]}
        return replace(
            spec, layout=replace(spec.layout, readers=readers), extent=database.extent(name)
        )

    tables = {
        name: narrowed(name, spec) for name, spec in derivation.tables.items() if name in columns
    }
    return replace(derivation, tables=tables)
