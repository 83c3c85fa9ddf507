"""The commands that monitor and update a model: `evaluate`, `check`, `compare` and `refit`."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

import fivefold as ff
from fivefold.cli.destinations import Destinations, free_name
from fivefold.cli.flags import (
    AsJson,
    At,
    Force,
    ModelFile,
    Out,
    Related,
    Report,
    Sql,
    TableFile,
    Threshold,
    Trusted,
    as_options,
    load_model,
    table,
    with_flags,
)
from fivefold.cli.terminal import print_json, save_and_show, say, write_each
from fivefold.errors import InputError
from fivefold.options import REFIT_OPTIONS, Options

TrainingRows = Annotated[
    bool, Option("--training-rows", help="Also score the rows that a model was trained on.")
]


def evaluate(
    model: ModelFile,
    table: TableFile,
    by: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="Also score each value, range or period of this column. Repeatable.",
        ),
    ] = None,
    strict: Annotated[
        bool, Option("--strict", help="Exit with 1 if the model is clearly worse than expected.")
    ] = False,
    report: Report = None,
    threshold: Threshold = None,
    training_rows: TrainingRows = False,
    as_json: AsJson = False,
    query: Sql = None,
    related: Related = None,
    at: At = None,
    trusted: Trusted = None,
    force: Force = False,
) -> None:
    """Score a model on rows whose answers are known, and compare with its expected score."""
    from fivefold.cli.monitoring_screens import show_evaluation
    from fivefold.storage import write_atomically

    if report:
        Destinations(table, model, related=related, force=force).file(report, "report")
    fitted, by = load_model(model, trusted, or_forecaster=True), by or []
    if isinstance(fitted, ff.Forecaster):
        if by or report or threshold is not None or training_rows or related or at:
            raise InputError("For a forecaster, evaluate takes only --strict, --json and --query.")
        return _evaluate_forecasts(
            fitted.evaluate(table, query=query, strict=True), strict, as_json
        )
    found = fitted._evaluation(table, threshold, query, related, at, training_rows)
    frames = {column: fitted._stacked(found.frames(column)) for column in by}
    page = found.page(by, fitted._importance).encode() if report else b""
    with write_each({report: lambda path: write_atomically(path, page)} if report else {}):
        if not as_json:
            show_evaluation(found, by)
        elif by:
            print_json(
                {"scores": found.scores(strict), "by": {c: f.to_dicts() for c, f in frames.items()}}
            )
        else:
            print_json(found.scores(strict))
    if report:
        say(f"Wrote {report}.", aside=as_json)
    if strict and found.worse:
        raise typer.Exit(1)
    return None


def _evaluate_forecasts(scores: dict[str, Any], strict: bool, as_json: bool) -> None:
    from fivefold.cli.screens import show_scores

    worse = any(score["worse"] for score in scores.values())
    for score in () if strict else scores.values():
        del score["worse"]
    if as_json:
        print_json(scores)
    else:
        show_scores(scores)
        say(f"The forecaster is {'' if worse else 'not '}clearly worse than in its test.")
    if strict and worse:
        raise typer.Exit(1)


def check(
    model: ModelFile,
    table: TableFile,
    as_json: AsJson = False,
    query: Sql = None,
    related: Related = None,
    at: At = None,
    trusted: Trusted = None,
) -> None:
    """Say which columns have drifted from the training rows. Exits with 1 if any has."""
    from fivefold.cli.monitoring_screens import show_drift

    found = load_model(model, trusted).check(table, query=query, related=related, at=at)
    print_json(found) if as_json else show_drift(found)
    if found["drifted"]:
        raise typer.Exit(1)


def compare(
    a: ModelFile,
    b: ModelFile,
    table: TableFile,
    training_rows: TrainingRows = False,
    as_json: AsJson = False,
    query: Sql = None,
    related: Related = None,
    at: At = None,
    trusted: Trusted = None,
) -> None:
    """Show the difference between two models' scores on the same rows."""
    from fivefold.cli.screens import show_scores

    models = load_model(a, trusted), load_model(b, trusted)
    differences = ff.compare(
        *models, table, query=query, related=related, at=at, training_rows=training_rows
    )
    if as_json:
        print_json(differences)
    else:
        say(f"The score of {a} minus the score of {b}:")
        show_scores(differences, heading="difference")
        say("Where an interval includes 0, these rows do not show which model is better.")


@with_flags(Options, only=REFIT_OPTIONS)
def refit(
    model: ModelFile,
    tables: Annotated[
        list[Any], Argument(help="One table or several, such as the old and the new.", parser=table)
    ],
    out: Out = None,
    report: Report = None,
    strict: Annotated[
        bool, Option("--strict", help="Exit with 1 if the new model is clearly the worse one.")
    ] = False,
    as_json: AsJson = False,
    trusted: Trusted = None,
    force: Force = False,
    **flags: Any,
) -> None:
    """Train a model again on newer rows, with no search, and compare it with the old one."""
    from fivefold.cli.monitoring_screens import show_refit

    outputs = Destinations(model, *tables, flags["test"], related=flags["related"], force=force)
    outputs.file(out or free_name(model, ".ff"), "model")
    if report:
        outputs.file(report, "report")
    new = load_model(model, trusted).refit(tables, **as_options(flags))
    save_and_show(new, out or free_name(model, ".ff"), report, show_refit, as_json)
    if strict and any(one.summary.previous.get("verdict") == "worse" for one in new._fitted):
        raise typer.Exit(1)
