"""`compare`: the difference between two models' scores on the same rows, with its interval."""

from typing import Any

import numpy as np

from fivefold.errors import InputError
from fivefold.fitted.target import (
    EvaluationRows,
    FittedTarget,
    OnlyTrainingRowsError,
    warn_of_skipped_training_rows,
)
from fivefold.metrics.metric import BuiltinMetric
from fivefold.model.model import Model
from fivefold.model.related_input import RelatedInput
from fivefold.options import Options
from fivefold.scoring.alignment import align_on_common_rows, swap_positive_class
from fivefold.scoring.expected_scores import ExpectedScores
from fivefold.scoring.paired import paired_difference_interval
from fivefold.tables import as_query_if_url
from fivefold.tables.column_names import quoted_list


def compare(
    a: Model,
    b: Model,
    rows: Any,
    *,
    query: str | None = None,
    related: Any = None,
    at: Any = None,
    training_rows: bool = False,
) -> dict[str, dict[str, float | None]]:
    """Score two models on the same rows, and return the difference by each metric.

    Each model reads its own columns, and picks classes by its own threshold or costs. Both are then
    scored in the same way: with `a`'s positive class, and with `a`'s row weights and costs, or
    `b`'s if `a` has none.

    Args:
        a: A model from `fit` or `load`.
        b: Another model, of the same target and classes.
        rows: A file or a data frame that has the target column.
        query: The SQL query that selects the rows, if `rows` is a database URL.
        related: The related tables, if either model was fitted with any.
        at: The time to predict at, as in `Model.evaluate`.
        training_rows: Whether to score rows that either model was trained on. By default they are
            left out, with a warning.

    Returns:
        A dict by metric name. Each entry has `value`, which is `a`'s score minus `b`'s; the `low`
        and `high` ends of its 95% interval; and `expected`, the same difference between the scores
        that the two fits reported.
    """
    _check_comparable(a, b)
    rows, one, other = as_query_if_url(rows, query), a._single_target(), b._single_target()
    derives = bool(one.derivation or other.derivation)

    def held_out(own: FittedTarget) -> EvaluationRows:
        flat = derives and not own.derivation  # the related tables are then the other model's
        source = rows if flat else RelatedInput(own, related, at).with_features_and_target(rows)
        return own.predict_rows_for_scoring(source, training_rows)

    first, second = held_out(one), held_out(other)
    left_out = len(np.union1d(first.skipped_training_positions, second.skipped_training_positions))
    if left_out and not len(np.intersect1d(first.positions, second.positions)):
        raise OnlyTrainingRowsError.for_row_count(left_out)
    held_a, held_b = first.targets_and_predictions, second.targets_and_predictions
    task = held_a.task
    if costs := one.summary.costs or other.summary.costs:
        task = task.from_options(one.roles.sole_target_spec, Options(None, costs=costs))
    metrics = {metric.name: metric for metric in task.metrics_to_report(one.metric)}
    if isinstance(other.metric, BuiltinMetric):
        # A user-defined metric is tied to b's positive class.
        metrics.setdefault(other.metric.name, other.metric)
    if mirror := one.summary.positive != other.summary.positive:
        held_b = swap_positive_class(held_b)
    held_a, held_b = align_on_common_rows(held_a, first.positions, held_b, second.positions)
    warn_of_skipped_training_rows(left_out, len(held_a.targets), stacklevel=3)
    fit_scores = [
        ExpectedScores.from_summary(own.summary, list(metrics.values())).scores_at_fit_time
        for own in (one, other)
    ]

    def expected(name: str) -> float | None:
        """Returns the difference of the fits' scores; None if positive classes or costs differ."""
        comparable = not mirror and (name != "cost" or one.summary.costs == other.summary.costs)
        stated = [own[name]["value"] for own in fit_scores if name in own]
        return stated[0] - stated[1] if comparable and len(stated) == 2 else None

    return {
        n: paired_difference_interval(held_a, held_b, m) | {"expected": expected(n)}
        for n, m in metrics.items()
    }


def _check_comparable(a: Model, b: Model) -> None:
    for model in (a, b):
        if not isinstance(model, Model):
            raise InputError(f"compare takes models from fit or load, not {type(model).__name__}.")
    first, second = (model._single_target().summary.target for model in (a, b))
    if first != second:
        raise InputError(
            f"One model predicts {first!r} and the other {second!r}. Compare models of one target."
        )
    each = (model._single_target().summary.cut_offs for model in (a, b))
    first, second = (made["target"] if made else "a column" for made in each)
    if first != second:
        raise InputError(f"One model predicts {first}, and the other {second}.")
    events = [(own.get("event"), own.get("positive")) for own in (a.summary, b.summary)]
    if any(event for event, _ in events) and events[0] != events[1]:
        raise InputError("The models must predict the time to the same event, or neither to any.")
    if a.classes != b.classes:
        first, second = (quoted_list(m.classes) if m.classes else "a number" for m in (a, b))
        raise InputError(
            f"One model predicts {first}, and the other {second}. Their classes must match."
        )
