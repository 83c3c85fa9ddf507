"""Decides when each related table's rows become known: at the time in their own time column, at
their parent row's time, or from the start."""

from collections.abc import Collection, Mapping

import numpy as np

from fivefold.checks.event_times import OF_A_SUBJECT
from fivefold.errors import InputError, Notice, unknown
from fivefold.options import Options
from fivefold.related.clocks import Clock
from fivefold.related.histories import Events
from fivefold.related.links import Side, split_target
from fivefold.related.loaded import MAIN, naming
from fivefold.related.local_time import has_zone
from fivefold.related.paths import Join
from fivefold.related.routes import Routes
from fivefold.related.timing import check_no_unread_time, given_clock, guessed_clock
from fivefold.tables.names import about, find, match, words

# The share of referring rows that must find a match, for a table with dates to count as a look-up.
_MOST = 0.8
_HALF = 0.5  # if the date describes the subject, as a sign-up date does
_NO_TIME = "", "false", "none", "no"
_NO_ZONE = (
    "The times in {} have no time zone, so the other tables' zone was assumed. If that is wrong, "
    "features may use events from after a row's time: write the times with their UTC offsets."
)


class TableTimes:
    """Chooses and checks the time column of each related table.

    `main_time` is the main table's time column. `label_tables` hold the labels of earlier rows, and
    have a time column of the same name.
    """

    def __init__(
        self, routes: Routes, options: Options, own: Clock | None, labelled: Collection[str]
    ) -> None:
        self.routes, self.tables, self.options, self.own = routes, routes.tables, options, own
        names = [name for name in routes.depths if name != MAIN]
        given = {name: own.column for name in labelled if own} | self._given()
        self.timeless = {name for name, column in given.items() if column is None}
        self.clocks = {name: self._clock(name, given) for name in names}
        if not (options.within or own):
            self._check_no_events()
            self.clocks = dict.fromkeys(names)
            return
        self._check_alike()
        for name in set(names) - self.timeless:
            if not (self.clocks[name] or self.parents(name) or self._is_look_up(name)):
                check_no_unread_time(self.tables[name])

    def parents(self, table: str) -> tuple[Join, ...]:
        """Returns the joins to the logs from which a table with no time column takes its times."""
        joins = [] if self.clocks[table] or table in self.timeless else self.routes.parents(table)
        return tuple(j for j in joins if self.clocks[j.table] and not self._is_look_up(j.table))

    def without_zone(self) -> list[Notice]:
        """Returns a warning about time columns with no time zone, for use if others have one."""
        hourly = (side for side, c in self._every().items() if c.form == "date" and not c.period)
        bare = [str(s) for s in hourly if not has_zone(self.tables[s.table].cells[s.column])]
        return about("mixed_zones", bare, _NO_ZONE)

    def _given(self) -> dict[str, str | None]:
        names, given = list(self.tables)[1:], dict[str, str | None]()
        for name, column in (self.options.times or {}).items():
            if not (found := match([str(name)], names)):
                raise unknown("related table", name, names)
            given[found[str(name)]] = None if str(column).lower() in _NO_TIME else str(column)
        return given

    def _clock(self, name: str, given: Mapping[str, str | None]) -> Clock | None:
        table, own, within = self.tables[name], self.own, self.options.within
        if name in given:
            with naming(name):
                column = given[name]
                return given_clock(table, find(column, table.frame.columns)) if column else None
        counted = not own.dated if own else str(within or 0).replace(".", "").isdigit()
        is_target = within and split_target(self.options.target, [name])[0]
        single = self._is_look_up(name, _MOST) and not is_target
        counter = (own.column if own else "") if counted else None
        clock = guessed_clock(table, self.routes.keys(name), single, counter)
        return None if clock and self._is_rest_of_the_row(name, clock) else clock

    def _is_look_up(self, table: str, share: float = 0) -> bool:
        """Whether the table has one row for each key, and at least `share` of the rows that refer
        to the table find a match.

        If only some rows find a match, as with cancellations, the match itself may reveal the
        outcome.
        """
        return all(
            self.routes.is_unique(far) and (not share or self.routes.matched(near, far) >= share)
            for _, near, far in self.routes.entering(table)
        )

    def _is_rest_of_the_row(self, name: str, clock: Clock) -> bool:
        """Whether the table only adds columns to the main table: its rows match the main table's
        one to one, and have the same times."""
        _, near, far = self.routes.entering(name)[0]
        table, main, own = self.tables[name], self.tables[MAIN], self.own
        if not (own and near.table == MAIN and all(map(self.routes.is_unique, (near, far)))):
            return False
        by_key = Events.of(table.coded(far.column), np.zeros(len(table.cells)))
        rows = by_key.first_rows(main.keys(near.column))
        theirs = clock.starts(table.frame[clock.column])[rows[rows >= 0]]
        return bool(np.all(theirs == own.starts(main.frame[own.column])[rows >= 0]))

    def _check_no_events(self) -> None:
        """Refuses a log if the main table has no time column, since any of the log's events might
        then have come after the outcome."""
        for name, column in self._every() if self.options.time is None else ():
            if not self._is_look_up(name, _HALF if OF_A_SUBJECT.search(words(column)) else _MOST):
                dated = [c.name for c in self.tables[MAIN].frame if c.dtype.is_temporal()]
                raise InputError(
                    f"{name!r} is a log of events, timed by its column {column}. But no column of "
                    "the main table clearly says when each row is predicted, so events from after "
                    "a row's outcome could give that outcome away. Name that column, as "
                    f"time{''.join(f'={n!r}' for n in dated[:1])}; or make the target from the "
                    "events, with within; or if all the events came before every outcome, give "
                    "time=False (--no-time)."
                )

    def _check_alike(self) -> None:
        if len(sides := {clock.dated: side for side, clock in self._every().items()}) > 1:
            raise InputError(
                f"{sides[True]} holds dates, but {sides[False]} holds plain numbers, so nothing "
                "says which came first. Write both as dates, or name other columns in times."
            )

    def _every(self) -> dict[Side, Clock]:
        every = {MAIN: self.own, **self.clocks}
        return {Side(name, clock.column): clock for name, clock in every.items() if clock}
