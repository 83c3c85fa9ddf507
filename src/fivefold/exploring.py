"""`explore`: reads a table, seals the test rows as `fit` would, and describes the other rows."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget
from fivefold.checks.task_guesses import likely_time_and_series_columns
from fivefold.command_line import fit_command_and_remarks, options_to_flags
from fivefold.diagnosis.advice import advise, options_with_advice
from fivefold.diagnosis.survey import SurveyTarget, TableSurvey, survey_table
from fivefold.errors import InputError, Notice
from fivefold.folds import SplitColumns
from fivefold.kernels.threads import limit_threads
from fivefold.options import Options, takes_options
from fivefold.problem.flattening import flatten_related_tables
from fivefold.problem.problem import TableProblem
from fivefold.problem.recorded_options import non_default_options, object_options_as_source
from fivefold.problem.roles import ColumnRoles
from fivefold.problem.sampling import read_table_or_sample
from fivefold.problem.scenarios import Scenario, possible_scenarios
from fivefold.problem.sealing import (
    build_problem_from_flat_table,
    build_sealed_problem,
    read_table_for_fit,
)
from fivefold.report.explore import explore_page
from fivefold.report.page import notebook_html
from fivefold.storage import write_atomically
from fivefold.tables import Schema, Table
from fivefold.tables.cells import CellReader
from fivefold.tables.rows import Rows


@dataclass(frozen=True, eq=False, repr=False)
class Exploration:
    """The result of `explore`. `summary` is a plain dict, with advice and a `fivefold fit` command
    that follows the advice."""

    summary: dict[str, Any]
    test_rows: Array  # positions of the sealed rows in the table
    _column_statistics: TableSurvey
    _cell_readers: Mapping[str, CellReader]

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the exploration as one HTML page."""
        write_atomically(path, self._html().encode())

    def _repr_html_(self) -> str:
        return notebook_html(self._html())

    def _html(self) -> str:
        return explore_page(self.summary, self._column_statistics, self._cell_readers)

    def __repr__(self) -> str:
        summary = self.summary
        return f"<Exploration of {summary['rows']:,} rows and {len(summary['columns']):,} columns>"


@dataclass(frozen=True, eq=False)
class _ExplorableData:
    """The data that `explore` may look at: the training rows, or without a target every row."""

    table: Table  # its rows are kept only if there is no target
    schema: Schema
    rows: Rows
    target: SurveyTarget | None
    notices: list[Notice]
    test_row_positions: Array
    split_columns: SplitColumns
    untested_scenarios: Sequence[Scenario]


@takes_options(Options)
def explore(options: Options) -> Exploration:
    """Look at a table before fitting: its columns, the most informative ones, and any problems.

    With a target, the rows that `fit` would seal under the same options are set aside unseen.

    Args:
        table: A file, a pandas or Polars frame, or a database's URL.
        target: The name of the column to predict, if it is known.
    """
    if options.has_several_targets:
        raise InputError("explore looks at one target at a time. Name one, or none.")
    if options.target is None and options.related is not None:
        raise InputError("Features are derived from related tables for a target, so name one.")
    given = non_default_options(options)
    with limit_threads(options.threads):
        if options.target is None:
            data = _explorable_whole_table(read_table_for_fit(options), options)
        else:
            data = _explorable_training_rows(_read_and_seal(options))
        read = data.table
        if not options.rows:
            data = replace(
                data,
                rows=data.schema.with_private_levels_hashed().apply_hashed_names_to_rows(data.rows),
            )
        found = survey_table(data.rows, data.target)
        others = [(use.column_role_name, use.column) for use in data.untested_scenarios]
        advice = advise(found, data.rows, data.notices, given, data.split_columns, others)
    name = None if data.target is None else data.target.name
    command, remarks = fit_command_and_remarks(
        read.name, options_with_advice(advice, given), object_options_as_source(options)
    )
    summary = {
        "table": read.name,
        "encoding": read.layout.origin.code_page,
        "target": name,
        "rows": read.original_row_count,
        "sealed_rows": len(data.test_row_positions),
        "columns": {column: kind for column, kind in data.schema.kinds.items() if column != name},
        "readings": data.schema.describe_columns(read.layout),
        "warnings": [notice.as_dict() for notice in data.notices],
        "advice": [one.sentence for one in advice] + remarks + _forecast_advice(data),
        "command": command,
    }
    return Exploration(summary, data.test_row_positions, found, read.layout.readers)


def _read_and_seal(options: Options) -> TableProblem:
    if options.related is None:
        return build_sealed_problem(read_table_for_fit(options), options)
    budget = Budget.for_fit(options.budget, options.trials)
    return build_problem_from_flat_table(
        flatten_related_tables(*read_table_or_sample(options, budget), options, budget)
    )


def _explorable_training_rows(problem: TableProblem) -> _ExplorableData:
    [target] = problem.targets
    labels = target.task.class_labels(target.roles.sole_target_spec)
    survey_target = SurveyTarget(
        target.name,
        target.task.impute_censored(target.training_targets).y,
        () if labels is None else tuple(map(str, labels)),
    )
    notices = problem.notices + target.notices
    uses = problem.roles.split_columns, problem.untested_scenarios
    sealed = problem.original_positions(problem.test_positions)
    return _ExplorableData(
        problem.empty_table, problem.schema, problem.rows, survey_target, notices, sealed, *uses
    )


def _explorable_whole_table(table: Table, options: Options) -> _ExplorableData:
    if len(table.frame) < 2:
        raise InputError(f"Exploring takes at least 2 rows, and there are {len(table.frame)}.")
    roles = [options.weight, options.column_for_role("group")]
    schema, schema_notices = Schema.learn(
        table, [table.find_column_name(name) for name in roles if name is not None]
    )
    rows, row_notices = schema.to_rows(table)
    no_roles = ColumnRoles((), None, None, None, None)
    uses = [
        use
        for use in possible_scenarios(table, no_roles, options)
        if getattr(options, use.column_role_name) is None
    ]
    notices = [*table.notices, *schema_notices, *row_notices]
    return _ExplorableData(
        table, schema, rows, None, notices, np.empty(0, np.intp), no_roles.split_columns, uses
    )


def _forecast_advice(data: _ExplorableData) -> list[str]:
    """Advice to use `fivefold forecast`, if the rows look like time series. This is checked only
    without a target, as only then does the table keep its rows."""
    if data.target or (found := likely_time_and_series_columns(data.table.frame)) is None:
        return []
    words = shlex.join(options_to_flags({"time": found[0], "series": found[1]}))
    return [f"Its rows could be forecast as series, by fivefold forecast with {words}."]
