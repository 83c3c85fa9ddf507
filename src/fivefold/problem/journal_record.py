"""Records a problem in a journal, so that a search resumes without guessing anything again."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fivefold.folds import restrict_folds_to_rows
from fivefold.options import Options, ProblemOptions, ReadingOptions, option_defaults_and_help
from fivefold.problem.custom_folds import folds_fingerprint
from fivefold.problem.problem import TableProblem, TableTarget
from fivefold.problem.recorded_options import non_default_options
from fivefold.tables.frames import to_simple_dtype, to_strings
from fivefold.tables.raw import RawTable
from fivefold.tables.rows import Rows
from fivefold.tasks.custom_losses import loss_fingerprint
from fivefold.tuning.custom_family import Family
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.journal import Journal, JournalHead, RecordedProblem

_PROBLEM_DEFINING_OPTIONS = {
    *option_defaults_and_help(ReadingOptions, ProblemOptions),
    "target",
    "max_rows",
}


def digest_cells_and_options(cells: RawTable, options: Options) -> str:
    """Returns a SHA-256 of the cells and options that determine the problem."""
    given = {
        name: value
        for name, value in non_default_options(options).items()
        if name in _PROBLEM_DEFINING_OPTIONS
    }
    digest = hashlib.sha256(repr([sorted(given.items()), cells.frame.columns]).encode())
    for column in cells.frame:
        written = to_strings(to_simple_dtype(column.alias(""))).fill_null("").str.join("\0")
        digest.update(written.item().encode() + b"\1")
    return digest.hexdigest()


def head_without_stale_problem(head: JournalHead, digest: str) -> JournalHead:
    """Drops the journal's recorded problem if it was made from other cells or options.

    The problem is then worked out again, and the journal decides whether it is still the same
    search.
    """
    return (
        head
        if head.recorded_problem and head.recorded_problem.given == digest
        else replace(head, recorded_problem=None)
    )


def open_journal(
    problem: TableProblem, options: Options, digest: str, families: Mapping[str, BaseFamily]
) -> Journal:
    """Opens the journal for this problem. A journal that belongs to another search is refused."""
    assert options.journal is not None
    recorded = RecordedProblem(
        digest,
        problem.empty_table.layout,
        problem.roles.targets,
        problem.schema.kinds,
        problem.train.positions,
        problem.test_positions,
        problem.repeated_folds,
        problem.flattening.unpruned_plan_and_leaky_columns if problem.flattening else None,
    )
    return Journal(
        options.journal, _search_identity(problem, options, families), recorded, options.trusted
    )


def _search_identity(
    problem: TableProblem, options: Options, families: Mapping[str, BaseFamily]
) -> dict[str, Any]:
    """Returns everything that the trials' results depend on, which a journal must match to resume.

    The budget and the number of trials are left out, so that a resumed search can raise them.
    """
    roles, first, folds = problem.roles, problem.targets[0], problem.custom_folds
    each: dict[str, list[Any]] = {
        "target": roles.target_and_event_column_names,
        "positive": [target.positive for target in roles.targets],
        "data": [
            _training_rows_digest(problem.rows[target.labelled_mask], target)
            for target in problem.targets
        ],
    }
    directions = {
        problem.rows.columns[j].name: way for j, way in problem.monotonic_directions.items()
    }
    return {
        name: values if options.has_several_targets else values[0] for name, values in each.items()
    } | {
        "task": first.task.name,
        "weight": roles.weight,
        "group": roles.group,
        "time": roles.time,
        "guessed": roles.guessed or None,
        "test_size": float(options.test_size) if options.test is None else 0.0,
        "folds": options.folds
        if folds is None
        else folds_fingerprint(restrict_folds_to_rows(folds, first.labelled_mask)),
        "gap": first.split_design.embargo or None,
        "seed": int(options.seed),
        "metric": first.metric.name,
        **first.task.journal_settings(first.roles.sole_target_spec),
        "families": list(families),
        "own families": [repr(one) for one in families.values() if isinstance(one, Family)] or None,
        "exposure": roles.exposure,
        "loss": None if options.loss is None else loss_fingerprint(first.loss, first.task),
        "monotonic": directions or None,
        "text_encoder": problem.text_encoder and problem.text_encoder.checksum,
    }


def _training_rows_digest(rows: Rows, target: TableTarget) -> str:
    """Returns a SHA-256 of a target's training rows.

    What is hashed, and how it is spelt, are part of the journal's format and must not change.
    """
    digest, targets, design = hashlib.sha256(), target.training_targets, target.split_design
    for array in (
        rows.values,
        targets.y,
        targets.weight,
        design.unit_ids,
        design.time,
        targets.offset,
    ):
        digest.update(b"" if array is None else np.ascontiguousarray(array).data)
    columns = [
        f"Column(name={c.name!r}, kind={c.kind!r}, levels={c.levels!r})" for c in rows.columns
    ]
    listed = ", ".join(columns) + "," * (len(columns) == 1)
    digest.update(f"(({listed}), {rows.texts.tolist()!r})".encode())
    return digest.hexdigest()
