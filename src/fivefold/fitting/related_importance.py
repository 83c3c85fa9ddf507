"""Measures the permutation importance of each related table: the score that is lost when all the
features derived from that table are shuffled together."""

from fivefold.budget import Budget
from fivefold.diagnosis import DiagnosisInputs
from fivefold.diagnosis.importance import group_importance
from fivefold.problem.problem import TableProblem
from fivefold.summary import RelatedTableSummary

_IMPORTANCE_BUDGET_SHARE = 0.015


def table_importance_reserve_seconds(problem: TableProblem, budget: Budget) -> float:
    return _IMPORTANCE_BUDGET_SHARE * budget.seconds * (problem.flattening is not None)


def summarise_related_tables(
    problem: TableProblem, inputs: DiagnosisInputs, budget: Budget
) -> dict[str, RelatedTableSummary] | None:
    """Returns the summary's entry for each related table, with its kept features and importance."""
    if problem.flattening is None:
        return None
    used, tables = set(problem.schema.source_columns), problem.flattening.table_summaries
    kept = {name: [one for one in own["features"] if one in used] for name, own in tables.items()}
    importance = group_importance(
        inputs, kept, budget.child(budget.share_in_seconds(_IMPORTANCE_BUDGET_SHARE))
    )
    return {n: own | {"features": kept[n], "adds": importance.get(n)} for n, own in tables.items()}
