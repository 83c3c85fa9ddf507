"""Builds the fields of a fit's `Summary`."""

from typing import Any

import numpy as np

from fivefold.fitting.baseline import Baseline
from fivefold.metrics.metric import BuiltinMetric
from fivefold.options import Options
from fivefold.problem.problem import TableProblem, TableTarget
from fivefold.problem.recorded_options import non_default_options, object_options_as_source
from fivefold.scoring.intervals import score_intervals
from fivefold.scoring.paired import paired_difference_interval
from fivefold.summary import LeaderboardRow, TestScores
from fivefold.task import ExtraOutputScores, HeldOutPredictions
from fivefold.tuning.outcome import Outcome, completed_trials
from fivefold.tuning.search import SearchRecord
from fivefold.tuning.search_result import SearchResult


def problem_fields(problem: TableProblem, target: TableTarget, options: Options) -> dict[str, Any]:
    cut_offs = problem.flattening and problem.flattening.cut_off_summary
    return {
        "cut_offs": cut_offs,
        "task": target.task.name,
        "task_reason": f"the target is {cut_offs['target']}"
        if cut_offs
        else target.roles.sole_target_spec.reason,
        "target": target.name,
        "metric": target.metric.name,
        "higher_is_better": target.metric.higher_is_better,
        "own_metric": not isinstance(target.metric, BuiltinMetric),
        "classes": target.roles.sole_target_spec.classes,
        "table": problem.empty_table.name,
        "encoding": problem.empty_table.layout.origin.code_page,
        "rows": problem.rows_read,
        "columns": {
            name: "number" if name == problem.roles.exposure else kind
            for name, kind in problem.schema.kinds.items()
            if name != target.name
        },
        "readings": problem.schema.describe_columns(problem.empty_table.layout),
        "split": problem.roles.split_columns._asdict(),
        "options": non_default_options(options),
        "objects": object_options_as_source(options),
    }


def search_fields(search: SearchRecord, search_result: SearchResult) -> dict[str, Any]:
    return {
        "training_rows": training_row_count(search_result),
        "folds": len(search_result.evaluator.data.folds) // search_result.evaluator.cv_repeat_count,
        "estimate": search_result.score_and_interval,
        "trials": sum(outcome.origin is None for outcome in search.outcomes),
        "resumed_trials": search.resumed_count,
        "converged": search.converged and bool(search_result.members),
        "leaderboard": leaderboard(search_result, search.outcomes),
        "winner": top_member_summary(search_result),
        "holds_rows": search_result.blend_of_fold_models.holds_rows,
    }


def training_row_count(search_result: SearchResult) -> int:
    """Counts the model's training rows, including those held out to choose the blend weights."""
    data = search_result.evaluator.data
    further = [o.plan.rows for o, *_ in search_result.members if o.origin]
    return max([len(data.y), *(rows + len(data.folds[-1].held) for rows in further)])


def test_scores(
    test: HeldOutPredictions, baseline: Baseline, head_scores: ExtraOutputScores
) -> TestScores:
    chosen, metrics = baseline.metric, baseline.metrics_to_report()
    test.check_custom_metric(chosen)
    scores = score_intervals(test, metrics)
    guesses = {metric.name: baseline.constant_predictions(test, metric) for metric in metrics}
    constant = {metric.name: guesses[metric.name].score(metric) for metric in metrics}
    return {
        "rows": len(test.targets),
        "scores": scores | head_scores.scores,
        "constant": constant | head_scores.constant_scores,
        "difference": paired_difference_interval(
            test, guesses[chosen.name], chosen, scores[chosen.name]
        ),
    }


def leaderboard(search_result: SearchResult, outcomes: list[Outcome]) -> list[LeaderboardRow]:
    """Lists each finished trial's best candidate, and the blend if there is one, best first.

    The scores are raw out-of-fold scores, which serve to rank the candidates. The summary's
    `estimate` is the figure that is corrected for selection bias.
    """
    metric = search_result.evaluator.metric
    weights = {outcome.plan.number: weight for outcome, _, weight in search_result.members}
    rows: list[LeaderboardRow] = [
        {
            "family": outcome.plan.family,
            "settings": result.settings,
            "score": result.scores[result.best],
            "seconds": round(outcome.seconds, 3),
            "weight": weights.get(outcome.plan.number, 0.0),
            "finished": round(outcome.finished, 3),
        }
        for outcome, result in completed_trials(outcomes)
    ]
    if len(search_result.members) != 1:
        whole: LeaderboardRow = {
            "family": "blend" if search_result.members else "constant",
            "settings": {"members": len(search_result.members)} if search_result.members else {},
            "score": search_result.out_of_fold.score(metric),
            "seconds": round(sum(outcome.seconds for outcome, *_ in search_result.members), 3),
            "weight": 0.0 if search_result.members else 1.0,
            "finished": max((row["finished"] for row in rows), default=0.0),
        }
        rows.insert(0, whole)
    return sorted(
        rows,
        key=lambda row: (np.nan_to_num(metric.sign * row["score"], nan=np.inf), -row["weight"]),
    )


def top_member_summary(search_result: SearchResult) -> dict[str, Any] | None:
    """Describes the highest-weighted member, with its score at each value of the setting that its
    trial varied."""
    if not search_result.members:
        return None
    outcome, result, weight = search_result.members[0]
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
