"""The commands. Each one checks its output paths, calls the library and shows the result."""

import filecmp
import sys
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import fivefold as ff
from fivefold.cli.destinations import OutputPathChecker, is_predictions_header, unused_file_name
from fivefold.cli.flags import (
    OUTPUT_FORMATS_HELP,
    CutOffTimeFlag,
    ForceFlag,
    JsonFlag,
    ModelArgument,
    OutputFileFlag,
    OutputTableFlag,
    QueryFlag,
    RelatedTablesFlag,
    ReportPathFlag,
    TableArgument,
    ThresholdFlag,
    TrainingRowsInFilesFlag,
    TrustedTypesFlag,
    flags_to_options,
    load_model,
    with_option_flags,
)
from fivefold.cli.forecast import forecast
from fivefold.cli.monitoring import check, compare, evaluate, refit
from fivefold.cli.signals import stop_gracefully_on_signal
from fivefold.cli.terminal import (
    print_lines,
    print_summary_warnings,
    save_and_show,
    shell_quoted,
    write_files_deferring_errors,
)
from fivefold.options import ClusterOptions, Options, ProblemOptions, ReadingOptions, RelatedOptions
from fivefold.urls import source_for_display

app = typer.Typer(
    help="From a table to a tuned model, an honest test score and a report.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
KeepColumnsFlag = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Copy a column into the output. Repeatable.")
]


def _show_version(asked: bool) -> None:
    if asked:
        print_lines(f"fivefold {ff.__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Holds the options that come before a command."""


@app.command()
@with_option_flags(Options)
def fit(
    table: TableArgument,
    target: Annotated[
        list[str], Option(metavar="COLUMN", help="The column to predict. Repeatable.")
    ],
    out: OutputFileFlag = None,
    report: ReportPathFlag = None,
    as_json: JsonFlag = False,
    force: ForceFlag = False,
    **flags: Any,
) -> None:
    """Find, test and save a model that predicts one column, or several."""
    outputs = OutputPathChecker(
        table, flags["test"], flags["journal"], related=flags["related"], force=force
    )
    outputs.check_file(out or unused_file_name(table, ".ff"), "model")
    if report:
        outputs.check_file(report, "report")

    with stop_gracefully_on_signal():
        from fivefold.cli.screens import show_fit
        from fivefold.fitting.progress import always_show_progress

        always_show_progress.set(True)
        model = ff.fit(table, target if len(target) > 1 else target[0], **flags_to_options(flags))
        path = out or unused_file_name(table, ".ff")  # the name may have been taken meanwhile
        save_and_show(model, path, report, show_fit, as_json)
    related = "".join(
        f" --related {shell_quoted(source_for_display(one))}" for one in flags["related"] or ()
    )
    then = f"Next: fivefold predict {shell_quoted(path)} new.csv{related} --out predictions.csv"
    print_lines(then, to_stderr=as_json)


app.command()(forecast)


@app.command()
def predict(
    model: ModelArgument,
    table: TableArgument,
    out: OutputTableFlag = None,
    keep: KeepColumnsFlag = None,
    interval: Annotated[
        float | None,
        Option(
            metavar="LEVEL",
            help="Add the low and high ends of a prediction interval at this level, such as 0.9.",
        ),
    ] = None,
    threshold: ThresholdFlag = None,
    times: Annotated[
        list[str] | None,
        Option(help="For a time to an event: the chance of no event by such times as 6,12,24."),
    ] = None,
    elapsed: Annotated[
        str | None,
        Option(
            metavar="COLUMN", help="The column of time already passed. --times then count from now."
        ),
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add each column's contribution to each prediction.")
    ] = False,
    top: Annotated[
        int | None,
        Option(metavar="N", help="Write only the N likeliest, highest or soonest rows, in order."),
    ] = None,
    reasons: Annotated[
        int | None, Option(metavar="K", help="Add each row's K main reasons, in words.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Predict on this Dask cluster's workers.")
    ] = None,
    query: QueryFlag = None,
    related: RelatedTablesFlag = None,
    at: CutOffTimeFlag = None,
    trusted: TrustedTypesFlag = None,
    force: ForceFlag = False,
) -> None:
    """Write a prediction for each row of a table, or of a folder of Parquet files."""
    from fivefold.cli.table_output import write_table
    from fivefold.kernels.linked_forest import avoiding_numba
    from fivefold.model.batch_prediction import PredictionRequest
    from fivefold.model.survival_times import parse_times
    from fivefold.tables import as_query_if_url

    fitted = load_model(model, trusted)
    when = parse_times(times, fitted._pipeline) if times else None, elapsed
    request = PredictionRequest(
        fitted, keep or [], interval, threshold, explain, reasons, top, *when
    )
    if out:
        is_our_header = partial(
            _is_header_model_would_write,
            request.model,
            [*request.passthrough_names, *filter(None, [elapsed])],
        )
        OutputPathChecker(table, model, related=related, force=force).check_table(
            out, "predictions", is_our_header
        )
    table = request.model._related_input(related, at).with_features(as_query_if_url(table, query))
    with avoiding_numba(), closing(request.output_batches(table, scheduler)) as frames:
        write_table(frames, out, "predictions")


def _is_header_model_would_write(model: "ff.Model", keep: Sequence[str], header: list[str]) -> bool:
    if isinstance(targets := model.summary["target"], list):
        return is_predictions_header(header, keep, targets)
    return is_predictions_header(header, keep) and all(
        f"p_{one}" in header for one in model.classes or ()
    )


@app.command()
def features(
    model: ModelArgument,
    table: TableArgument,
    out: OutputTableFlag = None,
    keep: KeepColumnsFlag = None,
    query: QueryFlag = None,
    related: RelatedTablesFlag = None,
    at: CutOffTimeFlag = None,
    trusted: TrustedTypesFlag = None,
    force: ForceFlag = False,
) -> None:
    """Write the columns that a model derives from its related tables, for each row."""
    from fivefold.cli.table_output import write_table
    from fivefold.tables import as_query_if_url

    if out:
        OutputPathChecker(table, model, related=related, force=force).check_table(
            out, "features", lambda _: False
        )
    fitted, table = load_model(model, trusted), as_query_if_url(table, query)
    write_table(
        [fitted._related_input(related, at).derived_features(table, keep or ())], out, "features"
    )


for command in (evaluate, check, compare, refit):
    app.command()(command)


@app.command()
@with_option_flags(ProblemOptions, RelatedOptions, ReadingOptions)
def explore(
    table: TableArgument,
    target: Annotated[str | None, Option(metavar="COLUMN", help="The column to predict.")] = None,
    out: OutputFileFlag = None,
    force: ForceFlag = False,
    **flags: Any,
) -> None:
    """Write an HTML page that shows what a table holds."""
    path = out or unused_file_name(table, "-explore.html")
    OutputPathChecker(table, flags["test"], related=flags["related"], force=force).check_file(
        path, "report"
    )
    exploration = ff.explore(table, target, **flags_to_options(flags))
    with write_files_deferring_errors({path: exploration.report}):
        print_summary_warnings(exploration.summary)
        print_lines(*exploration.summary["advice"])
    print_lines(f"Wrote {path}.", f"Next: {exploration.summary['command']}")


@app.command()
def report(
    model: ModelArgument,
    out: OutputFileFlag = None,
    rows: TrainingRowsInFilesFlag = None,
    trusted: TrustedTypesFlag = None,
    force: ForceFlag = False,
) -> None:
    """Write an HTML page that explains a model."""
    path = OutputPathChecker(model, force=force).check_file(
        out or unused_file_name(model, ".html"), "report"
    )
    load_model(model, trusted, allow_forecaster=True).report(path, rows=rows)
    print_lines(f"Wrote {path}.")


@app.command()
def export(
    model: ModelArgument,
    out: OutputFileFlag = None,
    rows: TrainingRowsInFilesFlag = None,
    trusted: TrustedTypesFlag = None,
    force: ForceFlag = False,
) -> None:
    """Write a model as an ONNX graph, to serve without fivefold."""
    path = OutputPathChecker(model, force=force).check_file(
        out or unused_file_name(model, ".onnx"), "graph"
    )
    load_model(model, trusted).export(path, rows=rows)
    print_lines(f"Wrote {path}.")


@app.command()
def serve(
    model: ModelArgument,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks any free port.")] = 8000,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Also accept this host name, such as a proxy's. Repeatable."),
    ] = None,
    log: Annotated[
        Path | None,
        Option(help="Add each row, its answer and the model to this private JSON Lines file."),
    ] = None,
    related: RelatedTablesFlag = None,
    at: CutOffTimeFlag = None,
    trusted: TrustedTypesFlag = None,
) -> None:
    """Answer requests for predictions over HTTP, with a form to try a row.

    If the model's file is replaced, the next request gets the new model.
    """
    from fivefold import serving

    def ready(address: str) -> None:
        print_lines(
            f"Serving {model} at {address}",
            "Open it for a form, or POST to /predict. Ctrl-C stops.",
        )

    load = partial(load_model, trusted=trusted, allow_forecaster=True)
    serving.serve(model, load, host, port, ready, allow_host or (), related, at, log)


@app.command("app")
def local_app(
    folder: Annotated[Path, Argument(help="Where files and runs are kept.")] = Path(
        "fivefold-runs"
    ),
    port: Annotated[int, Option(min=0, max=65535, help="0 picks any free port.")] = 8500,
    browser: Annotated[bool, Option(help="Open the page, if this is a terminal.")] = True,
) -> None:
    """Go from a spreadsheet to a model in your browser, with no code."""
    from fivefold.app import serve_app

    def ready(address: str) -> None:
        print_lines(f"The app is at {address}", f"It keeps its runs in {folder}. Ctrl-C stops it.")
        if browser and sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    serve_app(folder, port, ready)


@app.command()
@with_option_flags(ClusterOptions)
def cluster(
    table: TableArgument,
    clusters: Annotated[
        int | None, Option(help="How many groups. [default: chosen by silhouette]")
    ] = None,
    out: Annotated[
        Path | None, Option(help=f"Write each row's group here. {OUTPUT_FORMATS_HELP}")
    ] = None,
    force: ForceFlag = False,
    **flags: Any,
) -> None:
    """Find groups of similar rows, and say what sets each apart."""
    import polars as pl

    from fivefold.cli.table_output import write_table

    if out:
        OutputPathChecker(table, force=force).check_table(
            out, "clusters", lambda names: names == ["cluster"]
        )
    clustering = ff.cluster(table, clusters=clusters, **flags_to_options(flags))
    print_summary_warnings(clustering.summary)
    print_lines(*str(clustering).splitlines())
    if out:
        write_table([pl.DataFrame({"cluster": clustering.labels})], out, "clusters")


@app.command()
def example(out: OutputFileFlag = None, force: ForceFlag = False) -> None:
    """Write a small table to try things on: 344 penguins."""
    from fivefold.cli.formats import TableFormat
    from fivefold.cli.table_output import write_table
    from fivefold.storage import write_atomically

    source, kind = ff.example_table(), "the example"
    path = out or unused_file_name(source, ".csv")
    OutputPathChecker(source, force=force).check_table(
        path, kind, lambda _: filecmp.cmp(path, source, False)
    )
    if TableFormat.from_path(path) == TableFormat():
        write_atomically(path, source.read_bytes())
        print_lines(f"Wrote {path}.")
    else:
        write_table([ff.read_table(source)], path, kind)
    print_lines(f"Next: fivefold explore {shell_quoted(path)} --target species")
