"""The steps of `fit`, with a model's own members in place of a search."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fivefold.budget import Budget
from fivefold.errors import InputError, unknown
from fivefold.fitted.joint import Joint
from fivefold.fitted.target import FittedTarget
from fivefold.fitting.finishing import finish
from fivefold.fitting.lineage import Lineage
from fivefold.fitting.searching import search
from fivefold.fitting.steps import read_problem, running
from fivefold.options import Options, ProblemOptions, ReadingOptions, declared
from fivefold.problem.folding import with_refit_folds
from fivefold.problem.problem import TableProblem
from fivefold.tables.names import listed
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.journal import JournalHead
from fivefold.tuning.own_family import Refitted
from fivefold.tuning.search import SearchRecord
from fivefold.urls import is_url

_OF_THE_OLD_RUN = "test", "journal", "scheduler", "trusted", "families"
_MAY_CHANGE = [
    *declared(ReadingOptions, ProblemOptions),
    "refit_all",
    "threads",
    "max_rows",
    "related",
]
_REASON = "the model that was refitted has that task"


def refit_table(
    old: Sequence[FittedTarget], joint: Joint | None, table: Any, changes: dict[str, Any]
) -> tuple[tuple[FittedTarget, ...], Joint | None]:
    lineages: list[Lineage] = [one.lineage.value for one in old]
    if None in lineages:
        raise InputError("A file of format 1 lacks what a refit needs. Fit again.")
    if not all(lineage.plans for lineage in lineages):
        raise InputError("This model is a constant guess, with no members to refit. Use fit.")
    options = _options(old, joint, table, changes)
    budget = replace(Budget.of(options.budget, options.trials), end=math.inf)
    with running(options.threads, quiet=True) as progress:
        problem = read_problem(options, budget, JournalHead(split=old[0].roles.split))[0]
        _check_columns(old[0], problem)
        problem = with_refit_folds(problem, options, budget)
        records = search(
            problem, _families(old), budget, progress, seed=options.seed, lineages=lineages
        )
        _check_fitted(records)
        new, joint = finish(problem, records, budget, options, [own.weights for own in lineages])
    for before, after in zip(old, new, strict=True):
        after.summary = replace(after.summary, task_reason=_REASON)
        if before.threshold_was_set and not changes.keys() & {"threshold", "costs"}:
            after.set_threshold(before.summary.threshold)
    return new, joint


def _check_columns(old: FittedTarget, problem: TableProblem) -> None:
    """Derived features are chosen afresh, as a longer history allows longer windows."""
    used, present = old.pipeline.schema.sources, set(problem.schema.kinds)
    if old.derivation and problem.flattening:
        present |= {one.name for one in old.derivation.features}
        if absent := [n for n in old.derivation.tables if n not in problem.flattening.tables]:
            raise InputError(f"related has no table {listed(absent)}, which the model uses.")
    if lacking := [name for name in used if name not in present]:
        raise InputError(f"The table has no column {listed(lacking)}, which the model uses.")


def _options(
    old: Sequence[FittedTarget], joint: Joint | None, table: Any, changes: dict[str, Any]
) -> Options:
    """The old run's, with the task as it found it. Objects that no file holds must be at hand."""
    for name in changes.keys() - set(_MAY_CHANGE):
        raise unknown("option of refit", name, _MAY_CHANGE)
    first, summary = old[0], old[0].summary
    run = joint or summary
    given = {name: value for name, value in run.options.items() if name not in _OF_THE_OLD_RUN}
    objects = dict(first.objects)
    # A loss that was named is sized to each target, so one target's would not suit another.
    if "loss" in given and ("loss" in run.objects or not joint) and first.lineage.value.loss:
        objects.setdefault("loss", first.lineage.value.loss)
    if given.get("costs"):  # an older model's may leave classes out, which its summary has
        given["costs"] = summary.costs
    given |= {} if is_url(table) else {"query": None}
    if first.derivation and changes.get("related") is None:
        raise InputError("This model learns from related tables. Give the new ones, as related.")
    if changes.get("related") is not None and not first.derivation:
        raise InputError("This model was fitted on one table. To add related ones, use fit.")
    if lacking := [name for name in given if name in run.objects.keys() - {*objects, *changes}]:
        raise InputError(
            f"A saved model does not hold your own {' or '.join(lacking)}. "
            f"Give it again: refit(table, {lacking[0]}=...)."
        )
    positives = [one.summary.positive for one in old]
    found: dict[str, Any] = {
        "task": summary.task,
        "positive": positives if joint and positives[0] is not None else positives[0],
    }
    return Options(table, **found | given | objects | changes)


def _families(old: Sequence[FittedTarget]) -> dict[str, BaseFamily]:
    members: dict[str, list[Any]] = {}
    for one in old:
        for plan, bag in zip(one.lineage.value.plans, one.pipeline.blend.bags, strict=False):
            fitted = plan.settings, bag.members[0].estimator.value
            members.setdefault(plan.family, []).append(fitted)
    return {name: FAMILIES.get(name) or Refitted(name, own) for name, own in members.items()}


def _check_fitted(records: list[SearchRecord]) -> None:
    for record in records:
        if record.interrupted:
            raise KeyboardInterrupt
        for outcome in record.outcomes:
            if outcome.result is None:
                raise InputError(
                    f"The model's {outcome.plan.family} cannot be fitted on this table "
                    f"({outcome.error}). Search again, with fit."
                )
