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
from fivefold.folds import (
    Fold,
    SplitDesign,
    hold_out,
    split_into_folds,
    subsample_training_rows,
    with_inner_folds,
)
from fivefold.kernels.threads import allowed_threads, parallel_map
from fivefold.problem.problem import TableProblem, TableTarget
from fivefold.problem.scenarios import Scenario
from fivefold.runtime.blend import Bag
from fivefold.scoring.intervals import score_intervals
from fivefold.scoring.paired import is_clearly_worse
from fivefold.summary import ScenarioScores, ScoreInterval
from fivefold.task import HeldOutPredictions
from fivefold.tuning.search_result import SearchResult

_SCENARIOS_BUDGET_SHARE = 0.07  # for all the scenarios together
_REFIT_SHARE_OF_SCENARIO_TIME = 0.6
_LATER_ROWS_HOLD_OUT_SHARE = 0.25
_GROUP_FOLDS = 5
_MIN_TRAINING_ROWS = 300  # unless the fold has fewer
_MAX_SCORED_ROWS = 5000  # over all the folds


def scenario_reserve_seconds(problem: TableProblem, budget: Budget) -> float:
    return _SCENARIOS_BUDGET_SHARE * budget.seconds * bool(problem.untested_scenarios)


def score_untested_scenarios(
    problem: TableProblem,
    target: TableTarget,
    search_result: SearchResult,
    baseline: Baseline,
    stated: ScoreInterval,
    budget: Budget,
) -> list[ScenarioScores]:
    """Scores each untested scenario that there is time for. `stated` is the model's own score."""
    if (
        not search_result.members
        or not problem.untested_scenarios
        or budget.stop_request.has_deadline
    ):
        return []
    if search_result.evaluator.has_slow_metric:
        # Its confidence interval alone would take all the time.
        return []
    share = _SCENARIOS_BUDGET_SHARE / len(problem.untested_scenarios)
    measured = list[ScenarioScores]()
    for scenario in problem.untested_scenarios:
        scenario_budget = budget.child(budget.share_in_seconds(share))
        seconds = (
            _REFIT_SHARE_OF_SCENARIO_TIME
            * share
            * budget.seconds
            * (allowed_threads() if budget.is_timed else 1)
        )
        with scenario_budget.pacing_loops():
            both = _usual_and_scenario_predictions(
                search_result,
                scenario,
                scenario.split_design(target.train, target.roles),
                seconds,
                scenario_budget,
            )
            if both is None:
                continue
            (usual, other), metric = both, target.metric
            scores = score_intervals(other, baseline.metrics_to_report())
        references = usual.score(metric), stated["value"]
        worse = all(is_clearly_worse(other, metric, scores[metric.name], one) for one in references)
        rows = len(other.targets)
        measured.append(
            ScenarioScores(
                kind=scenario.kind, column=scenario.column, rows=rows, scores=scores, worse=worse
            )
        )
    return measured


def _usual_and_scenario_predictions(
    search_result: SearchResult,
    scenario: Scenario,
    design: SplitDesign,
    seconds: float,
    budget: Budget,
) -> tuple[HeldOutPredictions, HeldOutPredictions] | None:
    """Retrains the top members within `seconds` of core time. Returns their predictions for the
    usual held-out rows and for the scenario's rows, or None if no fold was finished."""
    evaluator = search_result.evaluator
    rng = np.random.default_rng([search_result.evaluator.seed, 5])
    data, forward = evaluator.data, evaluator.split_design.time is not None
    if scenario.kind == "later":
        splits = [hold_out(design, _LATER_ROWS_HOLD_OUT_SHARE, rng)]
    else:
        splits = split_into_folds(design, _GROUP_FOLDS, rng)
    count, members, share = _affordable_folds_members_share(
        search_result, len(splits), seconds, budget.is_timed
    )
    sides, folds = [], []
    for split, fold in zip(splits[:count], cycle(data.folds[-1:] if forward else data.folds)):
        train, usual = (np.intersect1d(side, split.train) for side in (fold.train, fold.held))
        if len(train) and len(usual) and len(split.held) and np.ptp(data.y[train]):
            most = min(len(train), max(outcome.plan.rows for outcome, *_ in search_result.members))
            rows = max(_MIN_TRAINING_ROWS, int(share * most))
            whole = with_inner_folds(Fold(train, usual), evaluator.split_design, rng)
            folds.append(subsample_training_rows(whole, evaluator.split_design, rows, rng))
            sides.append(
                [rng.permutation(s)[: _MAX_SCORED_ROWS // count] for s in (usual, split.held)]
            )
    bags: dict[tuple[int, int], Bag] = {}

    def fit(job: tuple[int, int]) -> None:
        outcome, result, _ = search_result.members[job[1]]
        bags[job] = evaluator.refit_best_candidate(outcome.plan, result, folds[job[0]])

    # A member may be unable to learn from these rows, as k-NN is from fewer than k.
    with suppress(Expired, ValueError), budget.enforced():
        parallel_map(fit, [(k, m) for k in range(len(folds)) for m in range(members)])
    weights, done = np.array(search_result.blend_of_fold_models.weights[:members]), []
    for k, own in enumerate(sides):
        if all((k, m) in bags for m in range(members)):
            parts = tuple(bags[k, m] for m in range(members))
            blend = replace(
                search_result.blend_of_fold_models,
                bags=parts,
                weights=tuple(weights / weights.sum()),
            )
            done.append([(rows, blend.predict(data.X[rows])) for rows in own])
    if not done:
        return None

    def held(parts: tuple[tuple[Array, Array], ...]) -> HeldOutPredictions:
        rows, predictions = map(np.concatenate, zip(*parts, strict=True))
        targets, clusters = data.targets[rows], design[rows].bootstrap_cluster_ids()
        return replace(
            search_result.out_of_fold,
            targets=targets,
            predictions=predictions,
            cluster_ids=clusters,
        )

    usual_rows, other_rows = map(held, zip(*done, strict=True))
    return usual_rows, other_rows


def _affordable_folds_members_share(
    search_result: SearchResult, folds: int, seconds: float, timed: bool
) -> tuple[int, int, float]:
    """Returns how many folds, how many members and what share of the rows fit within `seconds`."""
    trials = [
        outcome.seconds if timed else outcome.plan.cost for outcome, *_ in search_result.members
    ]
    totals = np.cumsum(trials) / len(search_result.evaluator.data.folds) + 1e-6
    count = int(np.clip(seconds // totals[0], 1, folds))
    members = max(1, int(np.count_nonzero(count * totals <= seconds)))
    return count, members, min(1.0, seconds / totals[0])
