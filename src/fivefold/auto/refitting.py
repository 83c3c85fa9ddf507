"""`Model.refit`: the steps of `fit`, with the model's own members in place of a search."""

import math
import time
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from fivefold.auto.finishing import Finish
from fivefold.auto.lineage import Lineage
from fivefold.auto.model import Model
from fivefold.auto.sealing import Sealed, read_for, seal
from fivefold.auto.searching import evaluator_for
from fivefold.errors import InputError, unknown
from fivefold.kernels.threads import limit, serial_blas
from fivefold.options import Options, ProblemOptions, ReadingOptions, declared
from fivefold.report.command import is_object
from fivefold.tables.names import listed
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.own_family import Refitted
from fivefold.tuning.runners import Threads
from fivefold.tuning.schedule import Schedule
from fivefold.tuning.search import Clock, Search

_OF_THE_OLD_RUN = "test", "journal", "scheduler", "trusted", "families"
_MAY_CHANGE = [*declared(ReadingOptions, ProblemOptions), "refit_all", "threads"]
# Nothing is chosen, so a large table needs only enough held rows for its intervals and threshold.
# Two folds of ten give them, and a bag that has seen more rows, for under half the work of five.
_LARGE, _PARTS, _FITTED = 2000, 10, 2


def refit(model: Model, lineage: Lineage, table: Any, changes: dict[str, Any]) -> Model:
    options = _options(model, lineage, table, changes)
    with limit(options.threads), serial_blas:
        read, clock = read_for(options), Clock(math.inf, time.perf_counter())
        sealed = seal(read, options)
        sealed = replace(sealed, roles=replace(sealed.roles, target=_explained(sealed, model)))
        evaluator = _evaluator(sealed, options, _families(model, lineage))
        plans = [
            replace(plan, number=number, rows=math.ceil(share * evaluator.stats.rows), bar=np.inf)
            for number, (plan, share) in enumerate(zip(lineage.plans, lineage.shares, strict=True))
        ]
        with closing(Threads(evaluator)) as runner:
            search = Search(Schedule(evaluator), runner, clock, None, lambda outcomes: None)
            search.for_plans(plans)
        if search.interrupted:
            raise KeyboardInterrupt
        for outcome in search.outcomes:
            if outcome.result is None:
                raise InputError(
                    f"The model's {outcome.plan.family} cannot be fitted on this table "
                    f"({outcome.error}). Search again, with fit."
                )
        new = Finish(sealed, search, options, clock, lineage.weights).model()
    if "scored_threshold" in model.summary and not changes.keys() & {"threshold", "costs"}:
        new.threshold = model.summary["threshold"]  # the user set it by hand
    return new


def _options(model: Model, lineage: Lineage, table: Any, changes: dict[str, Any]) -> Options:
    """The old run's, with the task as it found it. Objects that no file holds must be at hand."""
    if not lineage.plans:
        raise InputError("This model is a constant guess, with no members to refit. Use fit.")
    for name in changes.keys() - set(_MAY_CHANGE):
        raise unknown("option of refit", name, _MAY_CHANGE)
    summary = model.summary
    given = {n: v for n, v in summary["options"].items() if n not in _OF_THE_OLD_RUN}
    given |= {"loss": lineage.loss} if "loss" in given and lineage.loss is not None else {}
    given |= {"metric": "<own>"} if "metric" in given and summary.get("own_metric") else {}
    given |= model._objects | changes
    if lacking := [n for n in ("loss", "metric", "folds") if _is_placeholder(given.get(n))]:
        raise InputError(
            f"A saved model does not hold your own {' or '.join(lacking)}. "
            f"Give it again: refit(table, {lacking[0]}=...)."
        )
    task = "multiclass" if model.classes else "regression"  # which may now find two classes
    return Options(table, **{"task": task, "positive": summary["positive"]} | given)


def _is_placeholder(value: Any) -> bool:
    return isinstance(value, str) and is_object(value)


def _explained(sealed: Sealed, model: Model) -> Any:
    """The target, once the table is known to have the columns that the model was made for."""
    lacking = [name for name in model._pipeline.schema.sources if name not in sealed.schema.kinds]
    if lacking:
        raise InputError(f"The table has no column {listed(lacking)}, which the model uses.")
    return replace(sealed.roles.target, reason="the model that was refitted has that task")


def _families(model: Model, lineage: Lineage) -> dict[str, BaseFamily]:
    members: dict[str, list[Any]] = {}
    for plan, bag in zip(lineage.plans, model._pipeline.blend.bags, strict=False):
        members.setdefault(plan.family, []).append((plan.settings, bag.members[0].estimator.value))
    return {name: FAMILIES.get(name) or Refitted(name, own) for name, own in members.items()}


def _evaluator(sealed: Sealed, options: Options, families: dict[str, BaseFamily]) -> TrialEvaluator:
    if len(sealed.rows) < _LARGE or options.folds != Options.folds:
        return evaluator_for(sealed, options, families)
    evaluator = evaluator_for(sealed, replace(options, folds=_PARTS), families)
    return replace(evaluator, data=replace(evaluator.data, folds=evaluator.data.folds[-_FITTED:]))
