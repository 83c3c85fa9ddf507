"""Warnings about the search, and about the model that the search found."""

import numpy as np

from fivefold.errors import Notice
from fivefold.fitting.baseline import Baseline
from fivefold.fitting.families import slow_family_notices
from fivefold.fitting.metric_timing import slow_metric_notices
from fivefold.metrics.metric import BuiltinMetric
from fivefold.tuning.outcome import completed_trials
from fivefold.tuning.search import SearchRecord
from fivefold.tuning.search_result import SearchResult

_MIN_ROWS_PER_COLUMN = 5  # with fewer rows, even a linear model is mostly noise


def search_notices(search_result: SearchResult, search: SearchRecord) -> list[Notice]:
    outcomes, timed = search.outcomes, np.isfinite(search.schedule.budget.deadline)
    short = timed and len(completed_trials(outcomes)) < min(2, len(search.schedule.families))
    notices = [
        Notice("trial_failed", f"A trial was skipped: {error}")
        for error in dict.fromkeys(
            f"{o.plan.family} failed with {o.error}" for o in outcomes if o.error
        )
    ]
    if search.interrupted:
        notices.append(
            Notice("interrupted", "The search was stopped early; this is the best model so far.")
        )
    elif outcomes and all(outcome.error for outcome in outcomes):
        message = "Every trial failed, so the model is only a naive guess."
        notices.append(Notice("all_failed", f"{message} Fix the cause, or try other families."))
    elif timed and (rows := _row_count_if_undersized_sample(search_result)):
        size = _describe_data_size(search_result)
        message = (
            f"The budget was so short that the best trial learned from only {rows:,} rows ({size})."
        )
        notices.append(Notice("short_budget", f"{message} Raise the budget, or drop columns."))
    elif short:
        what = "few trials could run" if search_result.members else "the model is a constant guess"
        size = _describe_data_size(search_result)
        message = f"The budget was so short that {what} ({size}). Raise the budget."
        notices.append(Notice("short_budget", message))
    return [
        *notices,
        *slow_metric_notices(search_result.evaluator),
        *search.notices,
        *slow_family_notices(search),
    ]


def _row_count_if_undersized_sample(search_result: SearchResult) -> int:
    """Returns the number of rows that the highest-weighted member was trained on, if that was a
    subsample with too few rows for the columns. Otherwise returns 0."""
    stats = search_result.evaluator.stats
    rows = search_result.members[0][0].plan.rows if search_result.members else 0
    return (
        rows if rows < min(stats.max_train_rows, _MIN_ROWS_PER_COLUMN * stats.one_hot_width) else 0
    )


def _describe_data_size(search_result: SearchResult) -> str:
    """Describes the size of the training data in words, such as "900 rows, 12 columns"."""
    data = search_result.evaluator.data
    counts = {
        "rows": len(data.y),
        "columns": len(data.X.positions_by_source()),
        "classes": search_result.evaluator.task.output_count,
        "characters of text": sum(map(len, data.X.texts)),
    }
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count > 1)


def model_notices(
    search_result: SearchResult, baseline: Baseline, beats_constant: bool
) -> list[Notice]:
    metric = baseline.metric
    if baseline.is_metric_direction_wrong():  # then nothing else about the model means much
        sought = "maximised" if metric.higher_is_better else "minimised"
        message = (
            f"Perfect predictions score worse by {metric.name} than a guess, yet that metric was "
            f"{sought}. Fit again with Metric(..., higher_is_better={not metric.higher_is_better})."
        )
        return [Notice("metric_direction", message)]
    if not search_result.members:
        return []
    notices = list[Notice]()
    if not beats_constant:
        by = "" if isinstance(metric, BuiltinMetric) else f" by {metric.name}"
        message = (
            f"The model does no better{by} than a constant guess, within the noise. "
            "The columns may not predict the target: add other columns, or more rows."
        )
        notices.insert(0, Notice("no_signal", message))
    return notices
