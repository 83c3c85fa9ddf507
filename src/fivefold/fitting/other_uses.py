"""Estimates the model's score in scenarios that its test does not cover: later rows, or new groups.

The highest-weighted members are trained again on the training rows, less the latest rows or some
groups. They are scored both on the rows left out and on the usual held-out rows. Comparing the two
scores keeps the accuracy that is lost to quick retraining from being blamed on the scenario.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import cycle

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget, Expired
from fivefold.fitting.baseline import Baseline
from fivefold.folds import Design, Fold, hold_out, sampled, split_into, with_inner
from fivefold.kernels.threads import allowed, parallel_map
from fivefold.problem.problem import TableProblem, TableTarget
from fivefold.problem.uses import Use
from fivefold.runtime.blend import Bag
from fivefold.scoring.intervals import intervals
from fivefold.scoring.paired import clearly_worse
from fivefold.summary import Interval, OtherUse
from fivefold.task import HeldOut
from fivefold.tuning.finish import SearchResult

_SHARE = 0.07  # for all the scenarios together
_FOR_FITS = 0.6
_LATER = 0.25
_GROUP_FOLDS = 5
_FEWEST_ROWS = 300  # unless the fold has fewer
_MOST_HELD = 5000  # over all the folds


def other_uses_seconds(problem: TableProblem, budget: Budget) -> float:
    return _SHARE * budget.seconds * bool(problem.other_uses)


def other_uses(
    problem: TableProblem,
    target: TableTarget,
    found: SearchResult,
    baseline: Baseline,
    stated: Interval,
    budget: Budget,
) -> list[OtherUse]:
    """Scores each untested scenario that there is time for. `stated` is the model's own score."""
    if not found.members or not problem.other_uses or budget.stop.urgent:
        return []
    if found.evaluator.slow_metric:  # its confidence interval alone would take all the time
        return []
    share, measured = _SHARE / len(problem.other_uses), list[OtherUse]()
    for use in problem.other_uses:
        own = budget.child(budget.share(share))
        seconds = _FOR_FITS * share * budget.seconds * (allowed() if budget.timed else 1)
        with own.pacing():
            both = _held_out(found, use, use.design(target.train, target.roles), seconds, own)
            if both is None:
                continue
            (usual, other), metric = both, target.metric
            scores = intervals(other, baseline.reported())
        references = usual.score(metric), stated["value"]
        worse = all(clearly_worse(other, metric, scores[metric.name], one) for one in references)
        rows = len(other.targets)
        measured.append(
            OtherUse(kind=use.kind, column=use.column, rows=rows, scores=scores, worse=worse)
        )
    return measured


def _held_out(
    found: SearchResult, use: Use, design: Design, seconds: float, budget: Budget
) -> tuple[HeldOut, HeldOut] | None:
    """Retrains the top members within `seconds` of core time. Returns their predictions for the
    usual held-out rows and for the scenario's rows, or None if no fold was finished."""
    evaluator, rng = found.evaluator, np.random.default_rng([found.evaluator.seed, 5])
    data, forward = evaluator.data, evaluator.design.time is not None
    if use.kind == "later":
        splits = [hold_out(design, _LATER, rng)]
    else:
        splits = split_into(design, _GROUP_FOLDS, rng)
    count, members, share = _affordable(found, len(splits), seconds, budget.timed)
    sides, folds = [], []
    for split, fold in zip(splits[:count], cycle(data.folds[-1:] if forward else data.folds)):
        train, usual = (np.intersect1d(side, split.train) for side in (fold.train, fold.held))
        if len(train) and len(usual) and len(split.held) and np.ptp(data.y[train]):
            most = min(len(train), max(outcome.plan.rows for outcome, *_ in found.members))
            rows = max(_FEWEST_ROWS, int(share * most))
            whole = with_inner(Fold(train, usual), evaluator.design, rng)
            folds.append(sampled(whole, evaluator.design, rows, rng))
            sides.append([rng.permutation(s)[: _MOST_HELD // count] for s in (usual, split.held)])
    bags: dict[tuple[int, int], Bag] = {}

    def fit(job: tuple[int, int]) -> None:
        outcome, result, _ = found.members[job[1]]
        bags[job] = evaluator.refit(outcome.plan, result, folds[job[0]])

    # A member may be unable to learn from these rows, as k-NN is from fewer than k.
    with suppress(Expired, ValueError), budget.enforced():
        parallel_map(fit, [(k, m) for k in range(len(folds)) for m in range(members)])
    weights, done = np.array(found.blend.weights[:members]), []
    for k, own in enumerate(sides):
        if all((k, m) in bags for m in range(members)):
            parts = tuple(bags[k, m] for m in range(members))
            blend = replace(found.blend, bags=parts, weights=tuple(weights / weights.sum()))
            done.append([(rows, blend.predict(data.X[rows])) for rows in own])
    if not done:
        return None

    def held(parts: tuple[tuple[Array, Array], ...]) -> HeldOut:
        rows, predictions = map(np.concatenate, zip(*parts, strict=True))
        targets, clusters = data.targets[rows], design[rows].clusters()
        return replace(
            found.out_of_fold, targets=targets, predictions=predictions, clusters=clusters
        )

    usual_rows, other_rows = map(held, zip(*done, strict=True))
    return usual_rows, other_rows


def _affordable(
    found: SearchResult, folds: int, seconds: float, timed: bool
) -> tuple[int, int, float]:
    """Returns how many folds, how many members and what share of the rows fit within `seconds`."""
    trials = [outcome.seconds if timed else outcome.plan.cost for outcome, *_ in found.members]
    totals = np.cumsum(trials) / len(found.evaluator.data.folds) + 1e-6
    count = int(np.clip(seconds // totals[0], 1, folds))
    members = max(1, int(np.count_nonzero(count * totals <= seconds)))
    return count, members, min(1.0, seconds / totals[0])
