"""Builds an `EventTarget` from the options `target`, `within`, `aggregate` and `where`."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fivefold.errors import InputError, unknown
from fivefold.options import Options
from fivefold.related.clocks import mean_length
from fivefold.related.labels import OF_A_COLUMN, OF_A_TABLE, EventTarget
from fivefold.related.links import GIVEN, equally_likely, split_target
from fivefold.related.loaded import MAIN, naming
from fivefold.related.paths import Path
from fivefold.related.survey import Survey
from fivefold.tables.names import find
from fivefold.tables.spans import length_of
from fivefold.tables.units import DAY, YEAR

_WHOLE_DAYS = {YEAR / 12: 30 * DAY, YEAR: 365 * DAY}


def event_target(survey: Survey, paths: Sequence[Path], options: Options) -> EventTarget:
    table, column = split_target(options.target, survey.specs)
    if table == MAIN:
        raise unknown("related table", options.target.split(".")[0], list(survey.specs))
    frame = survey.tables[table].frame
    with naming(table):
        name = None if column is None else find(column, frame.columns)
    choices = OF_A_COLUMN if name else OF_A_TABLE
    if (aggregate := options.aggregate or choices[0]) not in choices:
        raise InputError(
            f"aggregate must be {' or '.join(OF_A_TABLE)} if the target is a table, and one "
            f"of {', '.join(OF_A_COLUMN)} if it is a table.column. So it cannot be "
            f"{aggregate!r} for {options.target!r}."
        )
    if name and not (frame[name].dtype.is_numeric() or frame[name].dtype == pl.Boolean):
        raise InputError(
            f"{options.target} holds no numbers, so has no {aggregate}. To count some of its "
            f"rows, give the target {table!r} with where."
        )
    if not survey.specs[table].timed:
        raise InputError(
            f"No column of {table!r} says when its rows happened, so no target can be made from "
            f"them. Name the time column, as times={{{table!r}: 'COLUMN'}} (--times)."
        )
    path = _path_to(table, paths, survey)
    if (where := options.where) is not None:
        path = replace(path, name=f"{path.name}[{where}]", where=where, single=False)
    within = length_of(options.within, "within", f"The time of {table}", survey.dated, _WHOLE_DAYS)
    if not within > 0:
        raise InputError(f"within must be a span above 0, not {options.within!r}.")
    clock = survey.specs[table].clock
    period = clock.period if clock and clock.period != "1d" else None
    if period and within < 0.9 * mean_length(period):
        raise InputError(
            f"Every time in {table} is the start of a period of {period}, so each row is taken to "
            f"cover a whole period. within cannot be shorter than that, but is {options.within!r}."
        )
    return EventTarget(options.target, path, name, aggregate, within, period)


def _path_to(table: str, every: Sequence[Path], survey: Survey) -> Path:
    """Returns the path that leads from a main-table row to its own events in the target's table."""
    if not (paths := [p for p in every if p.table == table and not p.by_last_row]):
        raise InputError(
            f"The rows of {table!r} cannot be assigned to rows of the main table: neither that "
            "table nor a parent of it has a key that leads there. Give links, or another target."
        )
    for name in [table, *(join.table for join in paths[0].key.joins)]:
        links = [link for link, *_ in survey.routes.entering(name)]
        best = [link for link in links if link.rank == max(one.rank for one in links)]
        # If the user gave several links, the first is used.
        if len(best) > 1 and best[0].rank != GIVEN:
            raise equally_likely(best)
        own = best[0].sides(name)[0].column
        paths = [p for p in paths if own in (p.key.column, *(j.column for j in p.key.joins))]
    return paths[0]
