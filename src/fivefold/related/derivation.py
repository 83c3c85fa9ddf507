"""A model's recipe for deriving features from related tables. The recipe holds no events."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.related.clocks import Clock, written
from fivefold.related.coverage import coverage_notices
from fivefold.related.database import Database
from fivefold.related.deriving import FeatureGroup, Moments, cell_of
from fivefold.related.features import Feature
from fivefold.related.keys import found_in
from fivefold.related.labels import EventTarget
from fivefold.related.loaded import MAIN, Loaded
from fivefold.related.local_time import localised
from fivefold.related.paths import Field, Path, TableSpec
from fivefold.related.stores import stores_of
from fivefold.related.times_asked import times_asked
from fivefold.tables import Layout
from fivefold.tables.dates import from_seconds
from fivefold.tables.names import about_cells, listed, match
from fivefold.tables.raw import RawTable
from fivefold.tables.units import DAY

_CALENDAR = {"month": "%m", "weekday": "%u", "hour": "%H"}
_FEWEST_KEYS = 20  # if this many keys are all unknown, that is a mistake


class Derived(NamedTuple):
    cells: RawTable  # the rows as they were given, with the notices about all the tables
    time: pl.Series | None  # the time of prediction, if the rows had no time column
    features: pl.DataFrame
    counted: Array  # a mask of the rows that a fit would use; all True unless asked for
    target: pl.Series | None

    def flat(self) -> RawTable:
        added = (one for one in (self.time, self.target, *self.features) if one is not None)
        return replace(self.cells, frame=self.cells.frame.with_columns(added))


@dataclass(frozen=True)
class Derivation:
    layout: Layout  # of the main table
    clock: Clock | None  # the main table's time column or the cut-off; None for only look-ups
    tables: dict[str, TableSpec]
    groups: tuple[FeatureGroup, ...]
    own: tuple[Feature, ...]  # features made from the main table's dates and from the cut-off
    target: EventTarget | None = None
    starts: tuple[Path, ...] = ()  # a row is used only after its first event on these paths

    @property
    def zone(self) -> str | float | None:
        return next((spec.zone for spec in self.tables.values()), None)

    @property
    def features(self) -> list[Feature]:
        return [*self.own, *(one for group in self.groups for one in group.features)]

    @property
    def growing(self) -> set[str]:
        """The names of the features that drift merely as time passes. Drift checks skip them."""
        return {one.name for one in self.features if one.grows or one in self.own}

    @property
    def paths(self) -> list[Path]:
        return [*(group.path for group in self.groups), *self.starts]

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(path.root for path in self.paths))

    @property
    def dates(self) -> list[str]:
        return [one.field.column for one in self.own if one.field]

    @property
    def needs(self) -> list[tuple[Path, list[Field]]]:
        """Each path that the derivation follows, with the fields that it reads along that path."""
        paths = [*([self.target.path] if self.target else []), *self.starts]
        return [*((path, []) for path in paths), *((g.path, g.fields) for g in self.groups)]

    def opened(self, related: Any) -> Database:
        """Reads the related tables that the features need, with the same parsing as at the fit."""
        if isinstance(related, Database):
            return related
        stores = {} if related is None else stores_of(related)
        found = match(self.tables, stores)
        if absent := [name for name in self.tables if name not in found]:
            given = f"related has only {listed(stores)}" if stores else "none was given"
            raise InputError(
                f"The model needs the related table{'s' * (len(absent) > 1)} {listed(absent)}, but "
                f"{given}. Give the same tables as when fitting, in related (--related)."
            )
        return Database.read({name: stores[own] for name, own in found.items()}, self.tables)

    def columns(self, moments: Moments, database: Database) -> pl.DataFrame:
        """Computes the derived features for these rows. `database` must hold all that the rows
        need."""
        found = {c.name: c for group in self.groups for c in group.columns(moments, database)}
        for one in self.own:
            if one.field:
                found[one.name] = cell_of(one, moments.main, moments.rows, moments.at, DAY)
            else:
                cut_offs = from_seconds(moments.at)
                found[one.name] = cut_offs.dt.to_string(_CALENDAR[str(one.level)]).cast(pl.Int8)
        return pl.DataFrame({one.name: found[one.name] for one in self.features})

    def counted(self, moments: Moments, database: Database) -> Array:
        """Returns a mask of the rows that a fit would use. If the target is made from events, those
        are the rows that have an earlier event."""
        if not self.starts:
            return np.ones(len(moments), bool)
        counts = [moments.measured(p, database, lambda one: [one.count()], 1) for p in self.starts]
        return np.concatenate(counts).sum(axis=0) > 0

    def flat(self, rows: Any, related: Any, at: Any, counted: bool = False) -> RawTable:
        """Returns new rows with their derived features added. If `related` is None, the rows must
        already have those features."""
        if related is None and at is None:
            rows = self.layout.load(rows, self.keys)
            if all(one.name in rows.frame for one in self.features):
                return rows
        derived = self.derived(rows, related, at, counting=counted)
        cells = derived.flat()
        return replace(cells, frame=cells.frame.filter(derived.counted)) if counted else cells

    def labelled(self, rows: Any, related: Any, at: Any) -> RawTable:
        """Returns new rows with their derived features and their target. The target is missing in
        the rows that a fit would have left out."""
        derived = self.derived(rows, related, at, labelled=True, counting=True)
        if not (self.target and self.clock) or derived.target is None:
            return derived.flat()
        blank = np.flatnonzero(~derived.counted | derived.target.is_null().to_numpy())
        if len(blank) == len(derived.counted):
            raise InputError(
                "No row has both an earlier event and a target at that time. Give another time "
                "in at."
            )
        cells = derived._replace(target=derived.target.scatter(blank, None)).flat()
        return replace(cells, nondata=tuple(blank.tolist()))

    def overlap(self, cut_offs: Any, last: float) -> tuple[Array, list[Notice]]:
        """Returns a mask of the rows whose target window was mostly seen in training, and a warning
        if any other row's window was partly seen. `last` is the model's last training cut-off."""
        assert self.target and self.clock
        learned, dated = self.target.ends(np.array([last]))[0], self.clock.dated
        mostly = (cut_offs + self.target.ends(cut_offs)) / 2 < learned
        if (first := cut_offs[~mostly].min(initial=np.inf)) >= learned:
            return mostly, []
        message = (
            f"The model has learned from the outcomes up to {written(learned, dated)}, and "
            f"the outcomes being scored start at {written(first, dated)}. Because these "
            "overlap, the scores are a little too good."
        )
        return mostly, [Notice("test_overlap", message)]

    def derived(
        self, rows: Any, related: Any, at: Any, labelled: bool = False, counting: bool = False
    ) -> Derived:
        """Derives the features of new rows. If `labelled`, the rows are to be scored, so a target
        that is made from events is computed too."""
        database, cells = self.opened(related), self.layout.load(rows, self.keys)
        own = [self.clock.column] if self.clock and not self.target else []
        needed = [*self.keys, *self.dates, *own * (labelled and at is None)]
        table = self.layout.parse(cells, self.dates, own)
        main = Loaded(MAIN, pl.DataFrame(self.layout.matched(cells, needed, own)), table)
        main = localised(main, self.zone, events=False)
        times = self._times(main, cells, database, at, labelled)
        moments = Moments(main, np.arange(len(cells.frame)), times)
        target = self.target if labelled else None
        places, features, counted, values, notices = [], [], [], [], [*table.notices]
        for part, held in database.parts(main, self.needs):
            places.append(part)
            features.append(self.columns(moments[part], held))
            counted.append(
                self.counted(moments[part], held) if counting else np.ones(len(part), bool)
            )
            values.append(target.values(moments[part], held) if target else np.empty(0))
            if len(places) == 1:
                notices += [one for loaded in held.tables.values() for one in loaded.notices]
                notices += self._unmatched(moments[part], held)
        if self.clock:
            notices += coverage_notices(self.groups, database, times, self.clock.dated)
        order = np.argsort(np.concatenate(places))
        return Derived(
            replace(cells, notices=notices),
            self.clock.cells(times)
            if self.clock and self.clock.column not in table.frame
            else None,
            features[0] if len(places) == 1 else pl.concat(features)[order],
            np.concatenate(counted)[order],
            target.cells(np.concatenate(values)[order]) if target else None,
        )

    def _times(
        self, main: Loaded, cells: RawTable, database: Database, at: Any, labelled: bool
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
            return clock.starts(main.frame[clock.column])
        if at is None:
            times = np.full(count, self._default_time(database, labelled))
        else:
            form = self.layout.reading.date_format
            times = times_asked(at, cells.frame, clock.dated, form, self.zone)
        if labelled and self.target:
            self.target.check_over(np.nanmax(times, initial=-np.inf), database, clock.dated)
        return times

    def _default_time(self, database: Database, labelled: bool) -> float:
        """Returns the time to use if `at` is not given: just after the last event or, for scoring,
        the latest cut-off whose target window has ended."""
        assert self.clock is not None
        scored = labelled and self.target
        logs = [scored.path] if scored else [path for path in self.paths if not path.single]
        ends = [own for path in logs or self.paths if (own := database.extent(path.table))]
        if not ends:
            names = listed(dict.fromkeys(path.table for path in logs or self.paths))
            said = "".join(f" {n.message}" for t in database.tables.values() for n in t.notices)
            raise InputError(
                f"No row of {names} has a time, so give the time of prediction in at.{said}"
            )
        if scored:
            return scored.last_cut_off(ends[0], self.clock.dated)
        return max(extent.after for extent in ends)

    def _unmatched(self, moments: Moments, database: Database) -> list[Notice]:
        """Returns warnings about keys that match no related row. Raises an error if no row has any
        event, because a model of events was trained only on rows that had one."""
        lost = {}
        for path in (p for p in self.paths if not p.through):
            keys = moments.keys(path, database).unique(maintain_order=True)
            theirs = database.events(path).keys
            if len(keys) >= _FEWEST_KEYS and len(theirs) and not found_in(keys, theirs).any():
                lost[path] = (
                    f"No {path.column} of these rows, such as {listed(keys[:2])}, is among the "
                    f"keys of {path.table}, such as {listed(theirs[:2])}. Check that they are "
                    "written the same way, and that this is the right table."
                )
        if self.starts and all(path in lost for path in self.starts):
            raise InputError(lost[self.starts[0]])
        notices = [Notice("few_matched", said, (path.table,)) for path, said in lost.items()]
        if self.target:
            key, main = self.target.path.root, moments.main
            blank = main.keys(key, moments.rows).null_count() - len(main.table.nondata)
            if blank > 0:
                said = "held no key, so no event was found."
                notices += about_cells("few_matched", {key: blank}, said)
        return notices


# A derivation before its features are pruned, and the main table's columns that were updated later.
Planned: TypeAlias = tuple[Derivation, list[str]]
