"""Builds an `EventTarget` from the options `target`, `within`, `aggregate` and `where`."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fivefold.errors import InputError, unknown_name_error
from fivefold.options import Options
from fivefold.related.event_target import (
    AGGREGATES_FOR_COLUMN_TARGET,
    AGGREGATES_FOR_TABLE_TARGET,
    EventTarget,
)
from fivefold.related.links import RANK_USER_GIVEN, ambiguous_links_error, split_target_name
from fivefold.related.loaded_table import MAIN_TABLE_NAME, prefix_errors_with_table_name
from fivefold.related.paths import TablePath
from fivefold.related.survey import TableSurvey
from fivefold.related.time_columns import mean_period_seconds
from fivefold.tables.column_names import find_column
from fivefold.tables.time_spans import parse_span
from fivefold.tables.units import SECONDS_PER_DAY, SECONDS_PER_YEAR

_MONTH_AND_YEAR_IN_WHOLE_DAYS = {
    SECONDS_PER_YEAR / 12: 30 * SECONDS_PER_DAY,
    SECONDS_PER_YEAR: 365 * SECONDS_PER_DAY,
}


def build_event_target(
    survey: TableSurvey, paths: Sequence[TablePath], options: Options
) -> EventTarget:
    table, column = split_target_name(options.target, survey.table_specs)
    if table == MAIN_TABLE_NAME:
        raise unknown_name_error(
            "related table", options.target.split(".")[0], list(survey.table_specs)
        )
    frame = survey.tables[table].frame
    with prefix_errors_with_table_name(table):
        name = None if column is None else find_column(column, frame.columns)
    choices = AGGREGATES_FOR_COLUMN_TARGET if name else AGGREGATES_FOR_TABLE_TARGET
    if (aggregate := options.aggregate or choices[0]) not in choices:
        raise InputError(
            f"aggregate must be {' or '.join(AGGREGATES_FOR_TABLE_TARGET)} if the target is a "
            f"table, and one of {', '.join(AGGREGATES_FOR_COLUMN_TARGET)} if it is a table.column. "
            f"So it cannot be {aggregate!r} for {options.target!r}."
        )
    if name and not (frame[name].dtype.is_numeric() or frame[name].dtype == pl.Boolean):
        raise InputError(
            f"{options.target} holds no numbers, so has no {aggregate}. To count some of its "
            f"rows, give the target {table!r} with where."
        )
    if not survey.table_specs[table].has_times:
        raise InputError(
            f"No column of {table!r} says when its rows happened, so no target can be made from "
            f"them. Name the time column, as times={{{table!r}: 'COLUMN'}} (--times)."
        )
    path = _path_to_target_table(table, paths, survey)
    if (where := options.where) is not None:
        path = replace(path, name=f"{path.name}[{where}]", where=where, single=False)
    within = parse_span(
        options.within,
        "within",
        f"The time of {table}",
        survey.times_are_dates,
        _MONTH_AND_YEAR_IN_WHOLE_DAYS,
    )
    if not within > 0:
        raise InputError(f"within must be a span above 0, not {options.within!r}.")
    clock = survey.table_specs[table].clock
    period = clock.period if clock and clock.period != "1d" else None
    if period and within < 0.9 * mean_period_seconds(period):
        raise InputError(
            f"Every time in {table} is the start of a period of {period}, so each row is taken to "
            f"cover a whole period. within cannot be shorter than that, but is {options.within!r}."
        )
    return EventTarget(options.target, path, name, aggregate, within, period)


def _path_to_target_table(
    table: str, all_paths: Sequence[TablePath], survey: TableSurvey
) -> TablePath:
    """Returns the path that leads from a main-table row to its own events in the target's table."""
    if not (paths := [p for p in all_paths if p.table == table and not p.follows_last_event]):
        raise InputError(
            f"The rows of {table!r} cannot be assigned to rows of the main table: neither that "
            "table nor a parent of it has a key that leads there. Give links, or another target."
        )
    for name in [table, *(join.table for join in paths[0].key.joins)]:
        links = [link for link, *_ in survey.link_graph.links_from_shallower_tables(name)]
        best = [
            link for link in links if link.evidence_rank == max(one.evidence_rank for one in links)
        ]
        # If the user gave several links, the first is used.
        if len(best) > 1 and best[0].evidence_rank != RANK_USER_GIVEN:
            raise ambiguous_links_error(best)
        key_column = best[0].near_and_far_columns(name)[0].column
        paths = [p for p in paths if key_column in (p.key.column, *(j.column for j in p.key.joins))]
    return paths[0]
