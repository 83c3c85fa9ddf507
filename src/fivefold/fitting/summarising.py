"""Builds the fields of a fit's `Summary`."""

from typing import Any

import numpy as np

from fivefold.fitting.baseline import Baseline
from fivefold.metrics.metric import Builtin
from fivefold.options import Options
from fivefold.problem.given import given_options, object_options
from fivefold.problem.problem import TableProblem, TableTarget
from fivefold.scoring.intervals import intervals
from fivefold.scoring.paired import paired
from fivefold.summary import TestScores, Trial
from fivefold.task import HeadScores, HeldOut
from fivefold.tuning.finish import SearchResult
from fivefold.tuning.outcome import Outcome, results_of
from fivefold.tuning.search import SearchRecord


def of_problem(problem: TableProblem, target: TableTarget, options: Options) -> dict[str, Any]:
    made = problem.flattening and problem.flattening.cut_offs
    return {
        "cut_offs": made,
        "task": target.task.name,
        "task_reason": f"the target is {made['target']}" if made else target.roles.target.reason,
        "target": target.name,
        "metric": target.metric.name,
        "higher_is_better": target.metric.higher_is_better,
        "own_metric": not isinstance(target.metric, Builtin),
        "classes": target.roles.target.classes,
        "table": problem.table.name,
        "encoding": problem.table.layout.origin.code_page,
        "rows": problem.rows_read,
        "columns": {
            name: "number" if name == problem.roles.exposure else kind
            for name, kind in problem.schema.kinds.items()
            if name != target.name
        },
        "readings": problem.schema.readings(problem.table.layout),
        "split": problem.roles.split._asdict(),
        "options": given_options(options),
        "objects": object_options(options),
    }


def of_search(search: SearchRecord, found: SearchResult) -> dict[str, Any]:
    return {
        "training_rows": training_rows(found),
        "folds": len(found.evaluator.data.folds) // found.evaluator.repeats,
        "estimate": found.estimate,
        "trials": sum(outcome.origin is None for outcome in search.outcomes),
        "resumed_trials": search.resumed,
        "converged": search.converged and bool(found.members),
        "leaderboard": leaderboard(found, search.outcomes),
        "winner": winner(found),
        "holds_rows": found.blend.holds_rows,
    }


def training_rows(found: SearchResult) -> int:
    """Counts the model's training rows, including those held out to choose the blend weights."""
    data, further = found.evaluator.data, [o.plan.rows for o, *_ in found.members if o.origin]
    return max([len(data.y), *(rows + len(data.folds[-1].held) for rows in further)])


def test_scores(test: HeldOut, baseline: Baseline, of_head: HeadScores) -> TestScores:
    chosen, metrics = baseline.metric, baseline.reported()
    test.check(chosen)
    scores = intervals(test, metrics)
    guesses = {metric.name: baseline.on(test, metric) for metric in metrics}
    constant = {metric.name: guesses[metric.name].score(metric) for metric in metrics}
    return {
        "rows": len(test.targets),
        "scores": scores | of_head.scores,
        "constant": constant | of_head.constant,
        "difference": paired(test, guesses[chosen.name], chosen, scores[chosen.name]),
    }


def leaderboard(found: SearchResult, outcomes: list[Outcome]) -> list[Trial]:
    """Lists each finished trial's best candidate, and the blend if there is one, best first.

    The scores are raw out-of-fold scores, which serve to rank the candidates. The summary's
    `estimate` is the figure that is corrected for selection bias.
    """
    metric = found.evaluator.metric
    weights = {outcome.plan.number: weight for outcome, _, weight in found.members}
    rows: list[Trial] = [
        {
            "family": outcome.plan.family,
            "settings": result.settings,
            "score": result.scores[result.best],
            "seconds": round(outcome.seconds, 3),
            "weight": weights.get(outcome.plan.number, 0.0),
            "finished": round(outcome.finished, 3),
        }
        for outcome, result in results_of(outcomes)
    ]
    if len(found.members) != 1:
        whole: Trial = {
            "family": "blend" if found.members else "constant",
            "settings": {"members": len(found.members)} if found.members else {},
            "score": found.out_of_fold.score(metric),
            "seconds": round(sum(outcome.seconds for outcome, *_ in found.members), 3),
            "weight": 0.0 if found.members else 1.0,
            "finished": max((row["finished"] for row in rows), default=0.0),
        }
        rows.insert(0, whole)
    return sorted(
        rows,
        key=lambda row: (np.nan_to_num(metric.sign * row["score"], nan=np.inf), -row["weight"]),
    )


def winner(found: SearchResult) -> dict[str, Any] | None:
    """Describes the highest-weighted member, with its score at each value of the setting that its
    trial varied."""
    if not found.members:
        return None
    outcome, result, weight = found.members[0]
    path = {
        "setting": result.varied,
        "values": result.values,
        "scores": result.scores,
        "chosen": result.best,
    }
    return {
        "family": outcome.plan.family,
        "settings": result.settings,
        "weight": weight,
        "path": path,
    }
