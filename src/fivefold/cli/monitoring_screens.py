"""Prints the results of `evaluate`, `check` and `refit`."""

from typing import Any

import polars as pl

from fivefold.cli.screens import (
    interval,
    number,
    show_audit,
    show_retraining,
    show_scores,
    show_table,
)
from fivefold.cli.terminal import say
from fivefold.diagnosis.phrases import against_previous, slice_name
from fivefold.diagnosis.standing import Slice, Standing, listed_slices
from fivefold.model.evaluating import Evaluation
from fivefold.model.model import Model
from fivefold.scoring.promise import is_worse
from fivefold.tables.names import listed


def show_evaluation(found: Evaluation, by: list[str]) -> None:
    for one in found.each:
        standing = one.standing
        say(f"Predicting {standing.summary.target}, on {standing.rows:,} rows:")
        show_scores(standing.scores)
        for column in by:
            _show_slices(standing, *one.by(column))
        say("", standing.said(number), *[""] * (one is not found.each[-1]))
    if found.each[0].fitted.hashes.value is None:
        say("This model's file is in an older format, so its training rows cannot be recognised.")


def _show_slices(standing: Standing, labels: pl.Series, slices: list[Slice]) -> None:
    first, *others = sorted(standing.judged, key=list(standing.scores).index) or standing.scores
    others, shown = others[: len(standing.judged)], listed_slices(slices)
    rows = [
        [slice_name(one.label), f"{one.rows:,}"]
        + [number(one.scores[first]["value"]), interval(one.scores[first])]
        + [number(one.scores[name]["value"]) for name in others]
        + ["clearly worse" * is_worse(one.scores)]
        for one in shown
    ]
    say("")
    show_table([labels.name, "rows", first, "95% interval", *others, ""], rows)
    if more := len(slices) - len(shown):
        say(f"Not shown: {more:,} more. For all of them, give --json.")


def show_refit(model: Model) -> None:
    summary = model.summary
    say(f"Read {summary['rows']:,} rows, and trained the same model in {summary['seconds']:.1f} s.")
    for own in (one.summary for one in model._fitted):
        if own.test:
            say("", f"Test of {own.target} on {own.test['rows']:,} rows:")
            show_scores(own.test["scores"], own.test["constant"])
        say("", against_previous(own, number))
        show_audit(own)
    show_retraining(model._fitted[0].summary)


def show_drift(found: dict[str, Any]) -> None:
    columns, drifted = found["columns"], found["drifted"]
    if drifted:
        say(f"Drift in {len(drifted):,} of {len(columns):,} columns, worst first:")
        say(*(f"  {name}: {columns[name]['change']}." for name in drifted))
        say("Look for a fault in how these rows were produced. If the change is real, refit.")
    else:
        say("No drift that matters, as far as these rows can show.")
    if slight := [name for name, own in columns.items() if own["change"] and not own["drifted"]]:
        say(f"Changed, but by too little to affect the predictions much: {listed(slight)}.")
