"""`Model.refit`: the steps of `fit`, with the model's own members in place of a search."""

import math
import time
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from fivefold.auto.affording import affordable_tenths
from fivefold.auto.finishing import Finish
from fivefold.auto.lineage import Lineage
from fivefold.auto.model import Model
from fivefold.auto.sampling import of_whole_table, placed_in, read_sample
from fivefold.auto.sealing import Sealed, read_for, seal
from fivefold.auto.searching import evaluator_for
from fivefold.auto.several import Several
from fivefold.auto.several_model import SeveralModel
from fivefold.auto.text_encoding import with_text_encoder
from fivefold.errors import InputError, unknown
from fivefold.kernels.threads import limit, serial_blas
from fivefold.options import Options, ProblemOptions, ReadingOptions, declared
from fivefold.report.command import is_object
from fivefold.tables.names import listed
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.outcome import Plan
from fivefold.tuning.own_family import Refitted
from fivefold.tuning.runners import Threads
from fivefold.tuning.schedule import Schedule
from fivefold.tuning.search import Clock, Search
from fivefold.urls import is_url

_OF_THE_OLD_RUN = "test", "journal", "scheduler", "trusted", "families"
_MAY_CHANGE = [*declared(ReadingOptions, ProblemOptions), "refit_all", "threads", "max_rows"]
# Nothing is chosen, so a large table needs only enough held rows for its intervals and threshold.
# Two folds of ten give them, and a bag that has seen more rows, for under half the work of five.
# Where the old budget would pay for only one, one is fitted, or a refit would outlast a search.
_LARGE, _PARTS, _FITTED = 2000, 10, 2


def refit(model: Model, lineage: Lineage, table: Any, changes: dict[str, Any]) -> Model:
    options = _options(model, lineage, table, changes)
    with limit(options.threads), serial_blas:
        sealed, clock = _sealed(options)
        sealed = replace(sealed, roles=replace(sealed.roles, target=_explained(sealed, model)))
        evaluator = _evaluator(sealed, options, _families([model]))
        search = _fitted(Schedule(evaluator), _plans(lineage, evaluator), clock)
        new = Finish(sealed, search, options, clock, lineage.weights).model()
    _keep_threshold(model, new, changes)
    return new


def refit_several(model: SeveralModel, table: Any, changes: dict[str, Any]) -> Model:
    parts = list(model.targets.values())
    lineages = [part._lineage.value for part in parts]
    lineage = min(lineages, key=lambda own: len(own.plans))
    if not is_object(model.summary["options"].get("loss")):  # a name is fitted to each target
        lineage = replace(lineage, loss=None)
    options = _options(model, lineage, table, changes)
    with limit(options.threads), serial_blas:
        sealed, clock = _sealed(options)
        _explained(sealed, model)
        several = Several(sealed, _evaluator(sealed, options, _families(parts)), options)
        plans = [
            replace(plan, number=plan.number * len(parts) + target)
            for target, evaluator in enumerate(several.evaluator.each)
            for plan in _plans(lineages[target], evaluator)
        ]
        search = _fitted(several.turns, plans, clock)
        new = several.model(search, clock, [own.weights for own in lineages])
    for old, part in zip(parts, new.targets.values(), strict=True):
        _keep_threshold(old, part, changes)
    if any(part._threshold_was_set for part in new.targets.values()):
        new._gather_scores()
    return new


def _sealed(options: Options) -> tuple[Sealed, Clock]:
    cells, sample = read_sample(options)
    table = placed_in(read_for(options, cells), sample)
    clock = Clock(math.inf, time.perf_counter())
    return with_text_encoder(of_whole_table(seal(table, options), sample), options), clock


def _plans(lineage: Lineage, evaluator: TrialEvaluator) -> list[Plan]:
    return [
        replace(plan, number=number, rows=math.ceil(share * evaluator.stats.rows), bar=np.inf)
        for number, (plan, share) in enumerate(zip(lineage.plans, lineage.shares, strict=True))
    ]


def _fitted(schedule: Schedule, plans: list[Plan], clock: Clock) -> Search:
    with closing(Threads(schedule.evaluator)) as runner:
        search = Search(schedule, runner, clock, None, lambda outcomes: None)
        search.for_plans(plans)
    if search.interrupted:
        raise KeyboardInterrupt
    for outcome in search.outcomes:
        if outcome.result is None:
            raise InputError(
                f"The model's {outcome.plan.family} cannot be fitted on this table "
                f"({outcome.error}). Search again, with fit."
            )
    return search


def _keep_threshold(model: Model, new: Model, changes: dict[str, Any]) -> None:
    if model._threshold_was_set and not changes.keys() & {"threshold", "costs"}:
        new.threshold = model.summary["threshold"]  # the user set it by hand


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
    if given.get("costs"):  # an older model's may leave classes out, which its summary has
        every = summary["costs"]
        given["costs"] = every[0] if isinstance(every, list) else every
    given |= {} if is_url(table) else {"query": None}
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


def _families(models: list[Model]) -> dict[str, BaseFamily]:
    members: dict[str, list[Any]] = {}
    for model in models:
        for plan, bag in zip(model._lineage.value.plans, model._pipeline.blend.bags, strict=False):
            fitted = plan.settings, bag.members[0].estimator.value
            members.setdefault(plan.family, []).append(fitted)
    return {name: FAMILIES.get(name) or Refitted(name, own) for name, own in members.items()}


def _evaluator(sealed: Sealed, options: Options, families: dict[str, BaseFamily]) -> TrialEvaluator:
    if len(sealed.rows) < _LARGE or options.folds != Options.folds:
        return evaluator_for(sealed, options, families)
    evaluator = evaluator_for(sealed, replace(options, folds=_PARTS), families)
    fitted = min(_FITTED, affordable_tenths(sealed, options) or _FITTED)
    return replace(evaluator, data=replace(evaluator.data, folds=evaluator.data.folds[-fitted:]))
