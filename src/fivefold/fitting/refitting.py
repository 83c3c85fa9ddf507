"""Runs `Model.refit`: the steps of `fit`, with the model's own members in place of a search."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fivefold.budget import Budget
from fivefold.errors import InputError, unknown_name_error
from fivefold.fitted.multi_target import MultiTargetInfo
from fivefold.fitted.target import FittedTarget
from fivefold.fitting.all_rows_training import AllRowsTrainer
from fivefold.fitting.finishing import finish_targets
from fivefold.fitting.previous_model import PreviousModel
from fivefold.fitting.refit_recipe import RefitRecipe
from fivefold.fitting.search_driver import search
from fivefold.fitting.steps import limit_threads_and_show_progress, read_and_seal_problem
from fivefold.kernels.threads import allowed_threads
from fivefold.option_values import as_tuple
from fivefold.options import (
    OPTIONS_ALLOWED_IN_REFIT,
    THRESHOLD_OPTIONS,
    Options,
    ReadingOptions,
    option_defaults_and_help,
)
from fivefold.problem.folding import with_refit_folds
from fivefold.problem.problem import TableProblem
from fivefold.problem.sampling import read_table_or_sample
from fivefold.tables import attach_query_if_database
from fivefold.tables.column_names import match_columns, quoted_list
from fivefold.tables.concatenation import concatenate_sources
from fivefold.tables.raw import RawTable
from fivefold.tuning.custom_family import FamilyForRefit
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.journal import JournalHead
from fivefold.tuning.search import SearchRecord
from fivefold.urls import is_url

_OPTIONS_NOT_INHERITED = "drop", "test", "journal", "scheduler", "trusted", "families"
# Shares of the original fit's budget.
_TRAINING_BUDGET_SHARE = 0.15  # fewer folds are used, if that keeps training within this
_FINISHING_BUDGET_SHARE = 0.5  # the finishing steps are sized for this
_INHERITED_TASK_REASON = "the model that was refitted has that task"


def refit_table(
    old: Sequence[FittedTarget], joint: MultiTargetInfo | None, table: Any, changes: dict[str, Any]
) -> tuple[tuple[FittedTarget, ...], MultiTargetInfo | None]:
    recipes: list[RefitRecipe] = [one.lineage.value for one in old]
    if None in recipes:
        raise InputError("This model's file is of format 1, which is too old to refit. Fit again.")
    if not all(recipe.plans for recipe in recipes):
        raise InputError("This model is a constant guess, with no members to refit. Use fit.")
    for name in changes.keys() - set(OPTIONS_ALLOWED_IN_REFIT):
        raise unknown_name_error("option of refit", name, OPTIONS_ALLOWED_IN_REFIT)
    options = _inherited_options(old, joint, _concatenated_table(old, table, changes), changes)
    budget = replace(Budget.for_fit(options.budget, options.trials), deadline=math.inf)
    families = _member_families(old)
    with limit_threads_and_show_progress(options.threads, quiet=True) as progress:
        with budget.stopwatch.paused():
            read = read_table_or_sample(options, budget, families.values())
        options = _with_old_dropped_columns(options, (joint or old[0].summary).options, read[0])
        problem = read_and_seal_problem(
            options, budget, _journal_head_with_old_split(old[0], changes), lambda: read
        )[0]
        _check_has_old_model_columns(old[0], problem)
        problem = with_refit_folds(
            problem, options, budget, _affordable_rows_over_all_folds(recipes, budget)
        )
        records = search(problem, families, budget, progress, seed=options.seed, recipes=recipes)
        _check_trials_succeeded(records)
        step = (
            AllRowsTrainer(problem, records[0], options) if problem.trains_beyond_sample else None
        )
        if step:
            step.train(budget, lambda outcomes: None)
            problem, records = step.problem, [step.search_record]
            _check_trials_succeeded(records)
        if options.test is not None:
            test = attach_query_if_database(options.test, options.query)
            read = (
                problem.empty_table.layout.load_raw(
                    test, problem.roles.target_and_event_column_names
                ),
                None,
            )
        finishing_budget = replace(budget, seconds=_FINISHING_BUDGET_SHARE * budget.seconds)
        previous = [PreviousModel(one, *read, options.related) for one in old]
        new, joint = finish_targets(problem, records, finishing_budget, options, previous, step)
    for before, after in zip(old, new, strict=True):
        after.summary = replace(after.summary, task_reason=_INHERITED_TASK_REASON)
        if before.threshold_was_overridden and not changes.keys() & set(THRESHOLD_OPTIONS):
            after.set_threshold(before.summary.threshold)
    return new, joint


def _with_old_dropped_columns(options: Options, old: dict[str, Any], cells: RawTable) -> Options:
    """Adds to `drop` the columns that the old model dropped or audited, if the table has them."""
    earlier = [*old.get("drop", ()), *(n for n in old.get("audit", ()) if n not in options.audit)]
    present = match_columns(map(str, earlier), cells.frame.columns)
    related = options.related is not None
    kept = [
        n for n in earlier if str(n) in present or str(n).isdigit() or (related and "." in str(n))
    ]
    return replace(options, drop=list(dict.fromkeys([*kept, *as_tuple(options.drop)])))


def _affordable_rows_over_all_folds(recipes: list[RefitRecipe], budget: Budget) -> float:
    """Returns how many rows, summed over the folds, the refit has time to train on."""
    seconds_per_row = sum(recipe.row_seconds or 0 for recipe in recipes)
    return (
        budget.share_in_seconds(_TRAINING_BUDGET_SHARE) * allowed_threads() / seconds_per_row
        if seconds_per_row
        else math.inf
    )


def _journal_head_with_old_split(old: FittedTarget, changes: dict[str, Any]) -> JournalHead:
    """Returns a journal head that carries over the old model's split and last training time."""
    hashes, own_split = old.hashes.value, changes.keys() & {"test_size", "time"}
    events = old.derivation and old.derivation.target  # which are tested at whole cut-offs
    new_after = hashes.last_time if hashes and not (own_split or events) else None
    return JournalHead(split_columns=old.roles.split_columns, old_training_rows_end_time=new_after)


def _concatenated_table(old: Sequence[FittedTarget], given: Any, changes: dict[str, Any]) -> Any:
    """Returns the table to refit on. A list of tables is concatenated, in order."""
    if not isinstance(given, list | tuple) or not given or isinstance(given[0], Mapping):
        return given
    if len(given) == 1:
        return given[0]
    first, layout = old[0], old[0].pipeline.layout
    reading = {
        name: changes[name] for name in option_defaults_and_help(ReadingOptions) if name in changes
    }
    query = reading.pop("query", None) or first.summary.options.get("query")
    layout = replace(layout, reading=replace(layout.reading, **reading))
    needed = [*(one.summary.target for one in old), *first.pipeline.required_columns]
    needed += [name for name in first.roles.column_names if name != first.roles.fold]
    if derivation := first.derivation:  # some needed columns are derived, and not read
        needed = [name for name in needed if name in derivation.layout.readers]
    sources = [attach_query_if_database(one, query) for one in given]
    return concatenate_sources(sources, layout, list(dict.fromkeys(needed)))


def _check_has_old_model_columns(old: FittedTarget, problem: TableProblem) -> None:
    """Raises if the new data lacks a column or a related table that the old model uses.

    Derived features are not required. They are chosen afresh, as a longer history allows longer
    windows.
    """
    used, present = old.pipeline.schema.source_columns, set(problem.schema.kinds)
    if old.derivation and problem.flattening:
        present |= {one.name for one in old.derivation.features}
        if absent := [
            n for n in old.derivation.tables if n not in problem.flattening.table_summaries
        ]:
            raise InputError(f"related has no table {quoted_list(absent)}, which the model uses.")
    if lacking := [name for name in used if name not in present]:
        raise InputError(f"The table has no column {quoted_list(lacking)}, which the model uses.")


def _inherited_options(
    old: Sequence[FittedTarget], joint: MultiTargetInfo | None, table: Any, changes: dict[str, Any]
) -> Options:
    """Returns the old fit's options, with the task that it detected and the user's `changes`.

    A user-defined object that a saved file does not hold, such as a metric, must be among the
    `changes`.
    """
    first, summary = old[0], old[0].summary
    run = joint or summary
    given = {
        name: value for name, value in run.options.items() if name not in _OPTIONS_NOT_INHERITED
    }
    objects = dict(first.user_object_options)
    # A loss given by name is scaled to its target, so one target's loss would not suit another.
    if "loss" in given and ("loss" in run.objects or not joint) and first.lineage.value.loss:
        objects.setdefault("loss", first.lineage.value.loss)
    if given.get("costs"):  # an older model's option may omit classes; its summary has them all
        given["costs"] = summary.costs
    if changes.keys() & set(THRESHOLD_OPTIONS):
        given = {name: value for name, value in given.items() if name not in THRESHOLD_OPTIONS}
    given |= {} if is_url(table) else {"query": None}
    changes = changes | {"query": None} if isinstance(table, RawTable) else changes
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
    detected: dict[str, Any] = {
        "task": summary.task,
        "positive": positives if joint and positives[0] is not None else positives[0],
    }
    return Options(table, **detected | given | objects | changes)


def _member_families(old: Sequence[FittedTarget]) -> dict[str, BaseFamily]:
    members: dict[str, list[Any]] = {}
    for one in old:
        for plan, bag in zip(one.lineage.value.plans, one.pipeline.blend.bags, strict=False):
            fitted = plan.settings, bag.members[0].estimator.value
            members.setdefault(plan.family, []).append(fitted)
    return {name: FAMILIES.get(name) or FamilyForRefit(name, own) for name, own in members.items()}


def _check_trials_succeeded(records: list[SearchRecord]) -> None:
    for record in records:
        if record.interrupted:
            raise KeyboardInterrupt
        for outcome in record.outcomes:
            if outcome.result is None:
                raise InputError(
                    f"The model's {outcome.plan.family} cannot be fitted on this table "
                    f"({outcome.error}). Search again, with fit."
                )
