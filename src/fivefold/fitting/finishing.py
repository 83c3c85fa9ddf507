"""Finishes a fit: runs each target's last steps in turn, and adds what the targets share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fivefold.budget import Budget
from fivefold.fitted.multi_target import MultiTargetInfo, mean_importance
from fivefold.fitted.sketch import Histogram, build_drift_histograms
from fivefold.fitted.target import FittedTarget
from fivefold.fitting.all_rows_training import AllRowsTrainer
from fivefold.fitting.previous_model import PreviousModel
from fivefold.fitting.target_finishing import TargetFinisher, post_search_budget
from fivefold.options import Options
from fivefold.problem.problem import TableProblem
from fivefold.problem.recorded_options import non_default_options, object_options_as_source
from fivefold.runtime.pipeline import table_to_rows
from fivefold.storage import Deferred
from fivefold.tables import ReadSettings
from fivefold.tuning.search import SearchRecord


def finish_targets(
    problem: TableProblem,
    records: Sequence[SearchRecord],
    budget: Budget,
    options: Options,
    previous: Sequence[PreviousModel] = (),
    all_rows: AllRowsTrainer | None = None,
) -> tuple[tuple[FittedTarget, ...], MultiTargetInfo | None]:
    """Runs the finishing steps for each target in turn.

    In a refit, `previous` has the old model of each target, whose blend weights are kept.
    """
    fitted = []
    alone = _options_for_each_target(options, problem.roles.target_and_event_column_names)
    for k, turn in enumerate(budget.split_in_sequence(len(records))):
        with post_search_budget(turn).pacing_loops():
            own = problem.targets[k], records[k], turn, alone[k], previous[k] if previous else None
            fitted.append(TargetFinisher(problem, *own, all_rows).build_fitted_target())
    importance = [one.summary.importance for one in fitted]
    ranked = mean_importance(importance) if options.has_several_targets else importance[0]
    sketch = Deferred(_drift_histograms(problem, ranked))
    for one in fitted:
        one.sketch, one.summary = sketch, replace(one.summary, seconds=round(budget.elapsed(), 3))
    if not options.has_several_targets:
        return tuple(fitted), None
    tested = len(problem.test.targets) if problem.test else None
    given = non_default_options(options), object_options_as_source(options)
    return tuple(fitted), MultiTargetInfo(*given, len(problem.rows), problem.test_positions, tested)


def _drift_histograms(problem: TableProblem, importance: dict[str, Any]) -> tuple[Histogram, ...]:
    """Returns the histograms of the training rows that `Model.check` compares new rows with.

    If the rows were made at cut-offs, only the last cut-off is used, because new rows come at a
    single cut-off too.
    """
    rows, design = problem.rows, problem.train.split_design
    if problem.refits_with_test_rows and (test := problem.test):
        later = table_to_rows(test.table, problem.schema, problem.roles.exposure)[0]
        if design.entity_ids is None:
            rows, design = rows.concatenate(later), design.concatenate(test.split_design)
        else:
            rows, design = later, test.split_design
    if design.entity_ids is not None and design.time is not None:
        rows, design = rows[last := design.time == design.time.max()], design[last]
    growing = (
        problem.flattening.derivation.time_drifting_feature_names if problem.flattening else ()
    )
    sketch = build_drift_histograms(rows, design.unit_ids, importance)
    return tuple(one for one in sketch if rows.columns[one.position].source not in growing)


def _options_for_each_target(options: Options, names: list[str]) -> list[Options]:
    """Returns, for each target, the options of an equivalent fit of that target alone: with a share
    of the budget, and with the other targets dropped from the features."""
    if not options.has_several_targets:
        return [options]
    limit = options.max_latency and options.max_latency / len(names)
    share = replace(options, budget=options.budget / len(names), max_latency=limit)
    dropped = ReadSettings.from_options(options).drop
    return [
        replace(own, drop=[*dropped, *(other for other in names if other != name)])
        for name, own in zip(names, share.per_target_options(), strict=True)
    ]
