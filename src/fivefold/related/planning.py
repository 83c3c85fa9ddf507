"""Chooses the paths, the fields and the features of a fit on related tables."""

from collections.abc import Iterator
from dataclasses import replace

from fivefold.checks.entities import named_as_subject
from fivefold.errors import Notice
from fivefold.options import Options
from fivefold.related.asking import event_target
from fivefold.related.candidates import MOST_FEATURES, Candidates
from fivefold.related.clocks import Clock
from fivefold.related.database import Database
from fivefold.related.derivation import Derivation, Planned
from fivefold.related.deriving import FeatureGroup, Moments
from fivefold.related.features import Feature
from fivefold.related.links import Side
from fivefold.related.loaded import MAIN
from fivefold.related.main_table import MainColumns
from fivefold.related.paths import Field, Join, Path
from fivefold.related.survey import Survey
from fivefold.related.timing import UPDATED, named_as_updated
from fivefold.related.updated import updated_later
from fivefold.tables.names import about, match, words
from fivefold.tables.units import DAY, YEAR

CUT_OFF = "cut-off"
_OWN_KEY = 3  # a key with fewer rows identifies the row's own subject
_CYCLES = {"month": YEAR, "weekday": 7 * DAY, "hour": DAY}
_FEWEST_CYCLES = 2.5
_UPDATED_LATER = (
    "These columns were left out, as they seem to have been filled in after the time of "
    "prediction, and so give the future away: {}. To keep one that was known all along, name it "
    "in kinds."
)
_UNDATED = (
    "This table was left out, as its rows have no time and may have come after the outcome: {}. "
    "Name its time column in times; or, if all its rows were known from the start, give False "
    "there."
)
_REPEATED = (
    "Some keys of {} have several rows, and only the first is used. Keep one row for each key."
)


class Planner:
    def __init__(self, survey: Survey, options: Options) -> None:
        self.survey, self.routes, self.main = survey, survey.routes, survey.main
        self.notices, self.clock = list[Notice](), survey.own.clock
        paths = [self._with_exact_keys(path) for path in self.routes.paths()]
        self.target = None if options.within is None else event_target(survey, paths, options)
        if self.target:
            self.clock = Clock(CUT_OFF, "date" if survey.dated else "number", None)
        undated = dict.fromkeys(path.table for path in paths if self._is_undated(path))
        paths = [path for path in paths if not undated.keys() & path.tables]
        looked_up = (Side(p.table, p.key.column) for p in paths if p.single)
        repeated = {str(s) for s in looked_up if not survey.tables[s.table].is_unique(s.column, 1)}
        self.notices += about("undated_table", undated, _UNDATED)
        self.notices += about("repeated_rows", sorted(repeated), _REPEATED)
        self.starts = self._starts(paths)
        self.paths = [*paths, *(later for path in paths for later in self._by_later_dates(path))]
        if self.target and self.target.path.where is not None:  # past target events are features
            self.paths.append(self.target.path)
        self.own = MainColumns(self.main, options, self.routes.keys(MAIN), self.clock)

    def outline(self) -> Derivation:
        """Returns a draft derivation: every path and field that may be used, but no statistics."""
        groups = tuple(
            FeatureGroup(path, tuple(Feature("", "cell", field) for field in self._fields(path)))
            for path in self.paths
        )
        layout, specs = self.main.table.layout, self.survey.specs
        return Derivation(layout, self.clock, specs, groups, (), self.target, self.starts)

    def derivation(self, training: Moments, until: float, database: Database) -> Planned:
        """Returns the derivation, and the main table's columns that seem to have been updated
        later.

        No row appears twice in `training`. Events from `until` onwards belong to the test, and do
        not affect the choice of features.
        """
        groups, late = self._groups(until, database), list[Side]()
        if self.clock:
            guessed = [name for name in self.own.attributes if name not in self.own.given]
            late = updated_later(guessed, self.target is not None, groups, training, database)
        self.notices += about("updated_later", map(str, late), _UPDATED_LATER)
        # If a table's time column was itself updated later, even a row's presence leaks the future.
        timed = ((name, spec.clock) for name, spec in self.survey.specs.items() if spec.clock)
        lost = {name for name, clock in timed if Side(name, clock.column) in late}
        groups = [group for group in groups if not lost & group.path.tables]
        groups = [g.without({s.column for s in late if s.table == g.path.table}) for g in groups]
        updated = [side.column for side in late if side.table == MAIN]
        own = *self.own.features(updated), *self._of_the_cut_off(database)
        return replace(self.outline(), groups=tuple(groups), own=own), updated

    def _groups(self, until: float, database: Database) -> list[FeatureGroup]:
        within, ranked = self.target.within if self.target else None, {}
        for path in self.paths:
            one = Candidates(path, database, until, self.survey.dated, within)
            ranked[one] = one.ranked(self._fields(path), self.routes.keys(path.table))
        # Among features of equal priority, the paths take turns.
        places = {f: (rank, k) for own in ranked.values() for k, (rank, f) in enumerate(own)}
        free = (one for one in places if one.name not in self.main.frame)
        kept = set(sorted(free, key=places.__getitem__)[:MOST_FEATURES])
        return [one.group([f for _, f in own if f in kept]) for one, own in ranked.items()]

    def _with_exact_keys(self, path: Path) -> Path:
        """Returns the path, marked as leading to a log if its table has times and any repeated key,
        however few keys repeat."""
        table, timed = self.survey.tables[path.table], self.survey.specs[path.table].timed
        single = path.single and (not timed or table.is_unique(path.key.column, 1))
        through = self._with_exact_keys(path.through) if path.through else None
        return replace(path, through=through, single=single)

    def _is_undated(self, path: Path) -> bool:
        """Whether the path leads to a row's own events, and those have no time. Undated rows that
        many main-table rows share are treated as fixed facts instead."""
        settled = path.table in self.survey.times.timeless or self.survey.specs[path.table].timed
        if not self.clock or path.single or settled or path.through or path.key.joins:
            return False
        if self.target:
            return path.column == self.target.path.column
        shared = len(self.main.cells) / max(len(self.main.distinct(path.column)), 1)
        return shared < _OWN_KEY or named_as_subject(path.column)

    def _starts(self, paths: list[Path]) -> tuple[Path, ...]:
        """Returns the paths to the logs that share the target's key. A row is used only after its
        first event in one of those logs."""
        if not self.target:
            return ()
        own = self.target.path
        same = [p for p in paths if (p.column, p.through) == (own.column, own.through)]
        logs = [p for p in same if self.survey.specs[p.table].timed and not p.key.joins]
        return tuple(p for p in logs if not p.single) or tuple(logs) or (own,)

    def _by_later_dates(self, path: Path) -> Iterator[Path]:
        """Yields a path for each further date column of a log. An order being shipped or returned
        is an event of its own, at that date."""
        clock, frame = self.survey.specs[path.table].clock, self.survey.tables[path.table].frame
        if path.single or path.through or not (clock and clock.dated):
            return
        for name in (field.column for field in self._fields(path) if not field.joins):
            if frame[name].dtype.is_temporal() and not UPDATED.search(words(name)):
                yield replace(path, name=f"{path.name}[{name}]", later=Clock.of(frame[name]))

    def _fields(self, path: Path) -> list[Field]:
        if path.later:
            return []
        if path.where is not None and self.target:
            return [Field(name) for name in [self.target.column] if name]
        ways = [] if path.single else self.routes.looked_up(path.table)
        return [Field(n, joins) for joins in [(), *ways] for n in self._columns(path, joins)]

    def _columns(self, path: Path, joins: tuple[Join, ...]) -> list[str]:
        """Returns the usable columns of the table that the joins lead to: all except its keys, its
        time column and the columns that were dropped."""
        name = joins[-1].table if joins else path.table
        spec, columns = self.survey.specs[name], self.survey.tables[name].frame.columns
        aside = {column for column, kind in spec.layout.kinds.items() if kind == "ignored"}
        aside |= {far.column for *_, far in self.routes.entering(name)}
        aside |= {join.column for join in spec.parents} | {c.column for c in [spec.clock] if c}
        if path.single and not path.through and self.main.is_unique(path.column):
            # A one-to-one table may repeat the main table's columns.
            aside |= set(match(self.main.frame.columns, columns).values())
        if joins:
            aside |= set(self.routes.keys(name))
            frame = self.survey.tables[name].frame
            aside |= {c.name for c in frame if self.clock and named_as_updated(c, c.name)}
        return [column for column in columns if column not in aside]

    def _of_the_cut_off(self, database: Database) -> list[Feature]:
        """Returns the month, weekday and hour of the cut-off as features. Each is used only if its
        cycle is longer than the target's window and repeats within the history."""
        if not (self.target and self.survey.dated):
            return []
        extent = database.extent(self.target.path.table)
        longest = (extent.end - extent.start) / _FEWEST_CYCLES if extent else 0
        parts = [part for part, size in _CYCLES.items() if self.target.within < size < longest]
        return [Feature(f"{part} of the cut-off", "cell", level=part) for part in parts]
