"""The commands that monitor and update a model: `evaluate`, `check`, `compare` and `refit`."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

import fivefold as ff
from fivefold.cli.destinations import OutputPathChecker, unused_file_name
from fivefold.cli.flags import (
    CutOffTimeFlag,
    ForceFlag,
    JsonFlag,
    ModelArgument,
    OutputFileFlag,
    QueryFlag,
    RelatedTablesFlag,
    ReportPathFlag,
    TableArgument,
    ThresholdFlag,
    TrustedTypesFlag,
    flags_to_options,
    load_model,
    parse_table_argument,
    with_option_flags,
)
from fivefold.cli.terminal import (
    print_json,
    print_lines,
    save_and_show,
    write_files_deferring_errors,
)
from fivefold.errors import InputError
from fivefold.options import OPTIONS_ALLOWED_IN_REFIT, Options

ScoreTrainingRowsFlag = Annotated[
    bool, Option("--training-rows", help="Also score the rows that a model was trained on.")
]


def evaluate(
    model: ModelArgument,
    table: TableArgument,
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
    report: ReportPathFlag = None,
    threshold: ThresholdFlag = None,
    training_rows: ScoreTrainingRowsFlag = False,
    as_json: JsonFlag = False,
    query: QueryFlag = None,
    related: RelatedTablesFlag = None,
    at: CutOffTimeFlag = None,
    trusted: TrustedTypesFlag = None,
    force: ForceFlag = False,
) -> None:
    """Score a model on rows whose answers are known, and compare with its expected score."""
    from fivefold.cli.monitoring_screens import show_evaluation
    from fivefold.storage import write_atomically

    if report:
        OutputPathChecker(table, model, related=related, force=force).check_file(report, "report")
    fitted, by = load_model(model, trusted, allow_forecaster=True), by or []
    if isinstance(fitted, ff.Forecaster):
        if by or report or threshold is not None or training_rows or related or at:
            raise InputError("For a forecaster, evaluate takes only --strict, --json and --query.")
        return _show_forecast_evaluation(
            fitted.evaluate(table, query=query, strict=True), strict, as_json
        )
    evaluation = fitted._evaluation(table, threshold, query, related, at, training_rows)
    frames = {
        column: fitted._stack_target_frames(evaluation.slice_score_frames(column)) for column in by
    }
    page = evaluation.html_report(by, fitted._column_importance).encode() if report else b""
    with write_files_deferring_errors(
        {report: lambda path: write_atomically(path, page)} if report else {}
    ):
        if not as_json:
            show_evaluation(evaluation, by)
        elif by:
            print_json(
                {
                    "scores": evaluation.scores(strict),
                    "by": {c: f.to_dicts() for c, f in frames.items()},
                }
            )
        else:
            print_json(evaluation.scores(strict))
    if report:
        print_lines(f"Wrote {report}.", to_stderr=as_json)
    if strict and evaluation.is_worse_than_expected:
        raise typer.Exit(1)
    return None


def _show_forecast_evaluation(scores: dict[str, Any], strict: bool, as_json: bool) -> None:
    from fivefold.cli.screens import show_scores

    worse = any(score["worse"] for score in scores.values())
    for score in () if strict else scores.values():
        del score["worse"]
    if as_json:
        print_json(scores)
    else:
        show_scores(scores)
        print_lines(f"The forecaster is {'' if worse else 'not '}clearly worse than in its test.")
    if strict and worse:
        raise typer.Exit(1)


def check(
    model: ModelArgument,
    table: TableArgument,
    as_json: JsonFlag = False,
    query: QueryFlag = None,
    related: RelatedTablesFlag = None,
    at: CutOffTimeFlag = None,
    trusted: TrustedTypesFlag = None,
) -> None:
    """Say which columns have drifted from the training rows. Exits with 1 if any has."""
    from fivefold.cli.monitoring_screens import show_drift

    drift = load_model(model, trusted).check(table, query=query, related=related, at=at)
    print_json(drift) if as_json else show_drift(drift)
    if drift["drifted"]:
        raise typer.Exit(1)


def compare(
    a: ModelArgument,
    b: ModelArgument,
    table: TableArgument,
    training_rows: ScoreTrainingRowsFlag = False,
    as_json: JsonFlag = False,
    query: QueryFlag = None,
    related: RelatedTablesFlag = None,
    at: CutOffTimeFlag = None,
    trusted: TrustedTypesFlag = None,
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
        print_lines(f"The score of {a} minus the score of {b}:")
        show_scores(differences, heading="difference")
        print_lines("Where an interval includes 0, these rows do not show which model is better.")


@with_option_flags(Options, only=OPTIONS_ALLOWED_IN_REFIT)
def refit(
    model: ModelArgument,
    tables: Annotated[
        list[Any],
        Argument(
            help="One table or several, such as the old and the new.", parser=parse_table_argument
        ),
    ],
    out: OutputFileFlag = None,
    report: ReportPathFlag = None,
    strict: Annotated[
        bool, Option("--strict", help="Exit with 1 if the new model is clearly the worse one.")
    ] = False,
    as_json: JsonFlag = False,
    trusted: TrustedTypesFlag = None,
    force: ForceFlag = False,
    **flags: Any,
) -> None:
    """Train a model again on newer rows, with no search, and compare it with the old one."""
    from fivefold.cli.monitoring_screens import show_refit

    outputs = OutputPathChecker(
        model, *tables, flags["test"], related=flags["related"], force=force
    )
    outputs.check_file(out or unused_file_name(model, ".ff"), "model")
    if report:
        outputs.check_file(report, "report")
    new = load_model(model, trusted).refit(tables, **flags_to_options(flags))
    save_and_show(new, out or unused_file_name(model, ".ff"), report, show_refit, as_json)
    if strict and any(one.summary.previous.get("verdict") == "worse" for one in new._fitted):
        raise typer.Exit(1)
