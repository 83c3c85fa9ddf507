"""`explore`: read, seal the test rows as `fit` would, and measure the rest."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.auto.options import Problem, Search, gather
from fivefold.auto.sealing import read_for, seal
from fivefold.auto.summary import given_options, plain
from fivefold.diagnosis.advice import advise, followed
from fivefold.diagnosis.survey import Goal, Survey, survey
from fivefold.errors import InputError, Notice
from fivefold.kernels.threads import limit
from fivefold.report.command import fit_command
from fivefold.report.explore import explore_page
from fivefold.report.page import notebook_html
from fivefold.storage import write_atomically
from fivefold.tables import Reading, Schema, Table
from fivefold.tables.rows import Rows


@dataclass(frozen=True, eq=False, repr=False)
class Exploration:
    """What a table holds. `summary` is plain data, with advice and a command that follows it."""

    summary: dict[str, Any]
    test_rows: Array  # positions of the sealed rows in the table
    _survey: Survey

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page that shows it."""
        write_atomically(path, explore_page(self.summary, self._survey).encode())

    def _repr_html_(self) -> str:
        return notebook_html(explore_page(self.summary, self._survey))

    def __repr__(self) -> str:
        summary = self.summary
        return f"<Exploration of {summary['rows']:,} rows and {len(summary['columns']):,} columns>"


@dataclass(frozen=True, eq=False)
class _Visible:
    """What may be looked at."""

    schema: Schema
    rows: Rows
    goal: Goal | None
    notices: list[Notice]
    test_rows: Array


def explore(table: Any, target: Any = None, **options: Any) -> Exploration:
    """Look at a file, or a pandas or Polars frame, before fitting. The options are those of `fit`.

    With a target, the rows that `fit` would seal under the same options are set aside unseen.
    """
    reading, problem, search = gather(options | {"target": target}, Reading, Problem, Search)
    given = plain(given_options(reading, problem, search))
    with limit(search.threads):
        read = read_for(table, reading, problem)
        seen = (
            _every_row(read.data(), problem) if target is None else _training(read, problem, search)
        )
        found = survey(seen.rows, seen.goal)
        advice = advise(found, seen.rows, seen.notices, given)
    name = None if seen.goal is None else seen.goal.name
    command, remarks = fit_command(read.name, followed(advice, given))
    summary = {
        "table": read.name,
        "target": name,
        "rows": len(read.frame),
        "sealed_rows": len(seen.test_rows),
        "columns": {column: kind for column, kind in seen.schema.kinds.items() if column != name},
        "warnings": [notice.as_dict() for notice in seen.notices],
        "advice": [one.sentence for one in advice] + remarks,
        "command": command,
    }
    return Exploration(summary, seen.test_rows, found)


def _training(table: Table, problem: Problem, search: Search) -> _Visible:
    sealed = seal(table, problem, search.metric)
    target = sealed.roles.target
    labels = () if target.classes is None else target.classes[sealed.roles.order]
    goal = Goal(target.name, sealed.train.y, tuple(map(str, labels)))
    return _Visible(sealed.schema, sealed.rows, goal, sealed.notices, sealed.test_rows)


def _every_row(table: Table, problem: Problem) -> _Visible:
    if len(table.frame) < 2:
        raise InputError(f"Exploring takes at least 2 rows, and there are {len(table.frame)}.")
    roles = [problem.weight, problem.group]
    schema, found = Schema.learn(table, [table.column(name) for name in roles if name is not None])
    rows, odd = schema.rows(table)
    return _Visible(schema, rows, None, [*table.notices, *found, *odd], np.empty(0, np.intp))
