"""Prints the results of `evaluate`, `check` and `refit`."""

from typing import Any

import polars as pl

from fivefold.cli.screens import (
    format_interval,
    format_number,
    show_audit,
    show_retraining_note,
    show_scores,
    show_table,
)
from fivefold.cli.terminal import print_lines
from fivefold.diagnosis.evaluation_verdict import EvaluationVerdict, SliceScores, slices_to_show
from fivefold.diagnosis.phrases import describe_refit_comparison, slice_name
from fivefold.model.evaluating import Evaluation
from fivefold.model.model import Model
from fivefold.scoring.expected_scores import is_any_score_worse
from fivefold.tables.column_names import quoted_list


def show_evaluation(evaluation: Evaluation, by: list[str]) -> None:
    for one in evaluation.per_target:
        standing = one.scores_against_expected
        print_lines(f"Predicting {standing.fit_summary.target}, on {standing.row_count:,} rows:")
        show_scores(standing.scores)
        for column in by:
            _show_slice_scores(standing, *one.slice_labels_and_scores(column))
        print_lines(
            "",
            standing.describe_verdict(format_number),
            *[""] * (one is not evaluation.per_target[-1]),
        )
    if evaluation.per_target[0].fitted.hashes.value is None:
        print_lines(
            "This model's file is in an older format, so its training rows cannot be recognised."
        )


def _show_slice_scores(
    standing: EvaluationVerdict, labels: pl.Series, slices: list[SliceScores]
) -> None:
    first, *others = (
        sorted(standing.compared_metrics, key=list(standing.scores).index) or standing.scores
    )
    others, shown = others[: len(standing.compared_metrics)], slices_to_show(slices)
    rows = [
        [slice_name(one.label), f"{one.row_count:,}"]
        + [format_number(one.scores[first]["value"]), format_interval(one.scores[first])]
        + [format_number(one.scores[name]["value"]) for name in others]
        + ["clearly worse" * is_any_score_worse(one.scores)]
        for one in shown
    ]
    print_lines("")
    show_table([labels.name, "rows", first, "95% interval", *others, ""], rows)
    if more := len(slices) - len(shown):
        print_lines(f"Not shown: {more:,} more. For all of them, give --json.")


def show_refit(model: Model) -> None:
    summary = model.summary
    print_lines(
        f"Read {summary['rows']:,} rows, and trained the same model in {summary['seconds']:.1f} s."
    )
    for target_summary in (one.summary for one in model._fitted):
        if target_summary.test:
            print_lines(
                "", f"Test of {target_summary.target} on {target_summary.test['rows']:,} rows:"
            )
            show_scores(target_summary.test["scores"], target_summary.test["constant"])
        print_lines("", describe_refit_comparison(target_summary, format_number))
        show_audit(target_summary)
    show_retraining_note(model._fitted[0].summary)


def show_drift(drift: dict[str, Any]) -> None:
    columns, drifted = drift["columns"], drift["drifted"]
    if drifted:
        print_lines(f"Drift in {len(drifted):,} of {len(columns):,} columns, worst first:")
        print_lines(*(f"  {name}: {columns[name]['change']}." for name in drifted))
        print_lines(
            "Look for a fault in how these rows were produced. If the change is real, refit."
        )
    else:
        print_lines("No drift that matters, as far as these rows can show.")
    if slight := [
        name for name, column in columns.items() if column["change"] and not column["drifted"]
    ]:
        print_lines(
            f"Changed, but by too little to affect the predictions much: {quoted_list(slight)}."
        )
