"""How the model would do in a use that its test is not of: on later rows, or on new groups.

Its heaviest members are trained again on training rows, without the later rows or some groups.
They are scored on those, and on held rows as usual. So what they lose by being quick is not taken
for a loss in the other use.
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

_SHARE, _FOR_FITS = 0.07, 0.6  # of the budget, for all the uses; of that, for training
_LATER, _GROUP_FOLDS = 0.25, 5  # the share of rows that is later; the parts that groups are put in
_FEWEST_ROWS, _MOST_HELD = 300, 5000  # to train on, if there are so many; to score, in all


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
    """Those that there was time to measure. `stated` is the model's own score."""
    if not found.members or not problem.other_uses or budget.stop.urgent:
        return []
    if found.evaluator.slow_metric:  # whose interval alone would take all the time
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
    """The usual held rows and those of the use, from training that takes so many core seconds."""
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
    """How many folds, and how many of the members; and what share of the rows."""
    trials = [outcome.seconds if timed else outcome.plan.cost for outcome, *_ in found.members]
    totals = np.cumsum(trials) / len(found.evaluator.data.folds) + 1e-6
    count = int(np.clip(seconds // totals[0], 1, folds))
    members = max(1, int(np.count_nonzero(count * totals <= seconds)))
    return count, members, min(1.0, seconds / totals[0])
