"""`explore`: reads a table, seals the test rows as `fit` would, and describes the other rows."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget
from fivefold.checks.questions import likely_series
from fivefold.command_line import fit_command, flags
from fivefold.diagnosis.advice import advise, followed
from fivefold.diagnosis.survey import Survey, SurveyTarget, survey
from fivefold.errors import InputError, Notice
from fivefold.folds import Split
from fivefold.kernels.threads import limit
from fivefold.options import Options, takes
from fivefold.problem.flattening import flattened
from fivefold.problem.given import given_options, object_options
from fivefold.problem.problem import TableProblem
from fivefold.problem.roles import Roles
from fivefold.problem.sampling import read_sample
from fivefold.problem.sealing import read_for, seal, seal_flat
from fivefold.problem.uses import Use, possible_uses
from fivefold.report.explore import explore_page
from fivefold.report.page import notebook_html
from fivefold.storage import write_atomically
from fivefold.tables import Schema, Table
from fivefold.tables.cells import Reader
from fivefold.tables.rows import Rows


@dataclass(frozen=True, eq=False, repr=False)
class Exploration:
    """The result of `explore`. `summary` is a plain dict, with advice and a `fivefold fit` command
    that follows the advice."""

    summary: dict[str, Any]
    test_rows: Array  # positions of the sealed rows in the table
    _survey: Survey
    _readers: Mapping[str, Reader]

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the exploration as one HTML page."""
        write_atomically(path, self._page().encode())

    def _repr_html_(self) -> str:
        return notebook_html(self._page())

    def _page(self) -> str:
        return explore_page(self.summary, self._survey, self._readers)

    def __repr__(self) -> str:
        summary = self.summary
        return f"<Exploration of {summary['rows']:,} rows and {len(summary['columns']):,} columns>"


@dataclass(frozen=True, eq=False)
class _Visible:
    """The data that `explore` may look at: the training rows, or without a target every row."""

    table: Table  # its rows are kept only if there is no target
    schema: Schema
    rows: Rows
    goal: SurveyTarget | None
    notices: list[Notice]
    test_rows: Array
    split: Split
    other_uses: Sequence[Use]


@takes(Options)
def explore(options: Options) -> Exploration:
    """Look at a table before fitting: its columns, the most informative ones, and any problems.

    With a target, the rows that `fit` would seal under the same options are set aside unseen.

    Args:
        table: A file, a pandas or Polars frame, or a database's URL.
        target: The name of the column to predict, if it is known.
    """
    if options.several:
        raise InputError("explore looks at one target at a time. Name one, or none.")
    if options.target is None and options.related is not None:
        raise InputError("Features are derived from related tables for a target, so name one.")
    given = given_options(options)
    with limit(options.threads):
        if options.target is None:
            seen = _every_row(read_for(options), options)
        else:
            seen = _training(_sealed(options))
        read = seen.table
        if not options.rows:
            seen = replace(seen, rows=seen.schema.hashed().renamed(seen.rows))
        found = survey(seen.rows, seen.goal)
        others = [(use.role, use.column) for use in seen.other_uses]
        advice = advise(found, seen.rows, seen.notices, given, seen.split, others)
    name = None if seen.goal is None else seen.goal.name
    command, remarks = fit_command(read.name, followed(advice, given), object_options(options))
    summary = {
        "table": read.name,
        "encoding": read.layout.origin.code_page,
        "target": name,
        "rows": read.rows_read,
        "sealed_rows": len(seen.test_rows),
        "columns": {column: kind for column, kind in seen.schema.kinds.items() if column != name},
        "readings": seen.schema.readings(read.layout),
        "warnings": [notice.as_dict() for notice in seen.notices],
        "advice": [one.sentence for one in advice] + remarks + _as_a_forecast(seen),
        "command": command,
    }
    return Exploration(summary, seen.test_rows, found, read.layout.readers)


def _sealed(options: Options) -> TableProblem:
    if options.related is None:
        return seal(read_for(options), options)
    budget = Budget.of(options.budget, options.trials)
    return seal_flat(flattened(*read_sample(options, budget), options, budget))


def _training(problem: TableProblem) -> _Visible:
    [target] = problem.targets
    labels = target.task.labels(target.roles.target)
    goal = SurveyTarget(
        target.name,
        target.task.completed(target.training).y,
        () if labels is None else tuple(map(str, labels)),
    )
    notices = problem.notices + target.notices
    uses = problem.roles.split, problem.other_uses
    sealed = problem.in_table(problem.test_rows)
    return _Visible(problem.table, problem.schema, problem.rows, goal, notices, sealed, *uses)


def _every_row(table: Table, options: Options) -> _Visible:
    if len(table.frame) < 2:
        raise InputError(f"Exploring takes at least 2 rows, and there are {len(table.frame)}.")
    roles = [options.weight, options.column("group")]
    schema, found = Schema.learn(table, [table.column(name) for name in roles if name is not None])
    rows, odd = schema.rows(table)
    none = Roles((), None, None, None, None)
    uses = [
        use for use in possible_uses(table, none, options) if getattr(options, use.role) is None
    ]
    notices = [*table.notices, *found, *odd]
    return _Visible(table, schema, rows, None, notices, np.empty(0, np.intp), none.split, uses)


def _as_a_forecast(seen: _Visible) -> list[str]:
    """Advice to use `fivefold forecast`, if the rows look like time series. This is checked only
    without a target, as only then does the table keep its rows."""
    if seen.goal or (found := likely_series(seen.table.frame)) is None:
        return []
    words = shlex.join(flags({"time": found[0], "series": found[1]}))
    return [f"Its rows could be forecast as series, by fivefold forecast with {words}."]
