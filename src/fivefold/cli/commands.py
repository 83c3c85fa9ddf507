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
from fivefold.cli.destinations import Destinations, are_answers, free_name
from fivefold.cli.flags import (
    TABLE_FORMATS,
    AsJson,
    At,
    Force,
    ModelFile,
    Out,
    Related,
    Report,
    Rows,
    Sql,
    TableFile,
    TableOut,
    Threshold,
    Trusted,
    as_options,
    load_model,
    with_flags,
)
from fivefold.cli.forecast import forecast
from fivefold.cli.monitoring import check, compare, evaluate, refit
from fivefold.cli.signals import stopping_gracefully
from fivefold.cli.terminal import quoted, save_and_show, say, warn_of, write_each
from fivefold.options import ClusterOptions, Options, ProblemOptions, ReadingOptions, RelatedOptions
from fivefold.urls import shown

app = typer.Typer(
    help="From a table to a tuned model, an honest test score and a report.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
Keep = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Copy a column into the output. Repeatable.")
]


def _show_version(asked: bool) -> None:
    if asked:
        say(f"fivefold {ff.__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Holds the options that come before a command."""


@app.command()
@with_flags(Options)
def fit(
    table: TableFile,
    target: Annotated[
        list[str], Option(metavar="COLUMN", help="The column to predict. Repeatable.")
    ],
    out: Out = None,
    report: Report = None,
    as_json: AsJson = False,
    force: Force = False,
    **flags: Any,
) -> None:
    """Find, test and save a model that predicts one column, or several."""
    outputs = Destinations(
        table, flags["test"], flags["journal"], related=flags["related"], force=force
    )
    outputs.file(out or free_name(table, ".ff"), "model")
    if report:
        outputs.file(report, "report")

    with stopping_gracefully():
        from fivefold.cli.screens import show_fit
        from fivefold.fitting.progress import always_shown

        always_shown.set(True)
        model = ff.fit(table, target if len(target) > 1 else target[0], **as_options(flags))
        path = out or free_name(table, ".ff")  # the name may have been taken meanwhile
        save_and_show(model, path, report, show_fit, as_json)
    related = "".join(f" --related {quoted(shown(one))}" for one in flags["related"] or ())
    then = f"Next: fivefold predict {quoted(path)} new.csv{related} --out predictions.csv"
    say(then, aside=as_json)


app.command()(forecast)


@app.command()
def predict(
    model: ModelFile,
    table: TableFile,
    out: TableOut = None,
    keep: Keep = None,
    interval: Annotated[
        float | None,
        Option(
            metavar="LEVEL",
            help="Add the low and high ends of a prediction interval at this level, such as 0.9.",
        ),
    ] = None,
    threshold: Threshold = None,
    times: Annotated[
        list[str] | None,
        Option(help="For a time to an event: the chance of no event by such times as 6,12,24."),
    ] = None,
    elapsed: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="The column of time already passed. --times then count from now.",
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
    query: Sql = None,
    related: Related = None,
    at: At = None,
    trusted: Trusted = None,
    force: Force = False,
) -> None:
    """Write a prediction for each row of a table, or of a folder of Parquet files."""
    from fivefold.cli.output import write_table
    from fivefold.kernels.nodes import answering_once
    from fivefold.model.predicting import Request
    from fivefold.model.times import times_for
    from fivefold.tables import queried

    fitted = load_model(model, trusted)
    when = times_for(times, fitted._pipeline) if times else None, elapsed
    request = Request(fitted, keep or [], interval, threshold, explain, reasons, top, *when)
    if out:
        alike = partial(_are_predictions, request.model, [*request.keep, *filter(None, [elapsed])])
        Destinations(table, model, related=related, force=force).table(out, "predictions", alike)
    table = request.model._related(related, at).flat(queried(table, query))
    with answering_once(), closing(request.frames(table, scheduler)) as frames:
        write_table(frames, out, "predictions")


def _are_predictions(model: "ff.Model", keep: Sequence[str], header: list[str]) -> bool:
    if isinstance(targets := model.summary["target"], list):
        return are_answers(header, keep, targets)
    return are_answers(header, keep) and all(f"p_{one}" in header for one in model.classes or ())


@app.command()
def features(
    model: ModelFile,
    table: TableFile,
    out: TableOut = None,
    keep: Keep = None,
    query: Sql = None,
    related: Related = None,
    at: At = None,
    trusted: Trusted = None,
    force: Force = False,
) -> None:
    """Write the columns that a model derives from its related tables, for each row."""
    from fivefold.cli.output import write_table
    from fivefold.tables import queried

    if out:
        Destinations(table, model, related=related, force=force).table(
            out, "features", lambda _: False
        )
    fitted, table = load_model(model, trusted), queried(table, query)
    write_table([fitted._related(related, at).features(table, keep or ())], out, "features")


for command in (evaluate, check, compare, refit):
    app.command()(command)


@app.command()
@with_flags(ProblemOptions, RelatedOptions, ReadingOptions)
def explore(
    table: TableFile,
    target: Annotated[str | None, Option(metavar="COLUMN", help="The column to predict.")] = None,
    out: Out = None,
    force: Force = False,
    **flags: Any,
) -> None:
    """Write an HTML page that shows what a table holds."""
    path = out or free_name(table, "-explore.html")
    Destinations(table, flags["test"], related=flags["related"], force=force).file(path, "report")
    exploration = ff.explore(table, target, **as_options(flags))
    with write_each({path: exploration.report}):
        warn_of(exploration.summary)
        say(*exploration.summary["advice"])
    say(f"Wrote {path}.", f"Next: {exploration.summary['command']}")


@app.command()
def report(
    model: ModelFile,
    out: Out = None,
    rows: Rows = None,
    trusted: Trusted = None,
    force: Force = False,
) -> None:
    """Write an HTML page that explains a model."""
    path = Destinations(model, force=force).file(out or free_name(model, ".html"), "report")
    load_model(model, trusted, or_forecaster=True).report(path, rows=rows)
    say(f"Wrote {path}.")


@app.command()
def export(
    model: ModelFile,
    out: Out = None,
    rows: Rows = None,
    trusted: Trusted = None,
    force: Force = False,
) -> None:
    """Write a model as an ONNX graph, to serve without fivefold."""
    path = Destinations(model, force=force).file(out or free_name(model, ".onnx"), "graph")
    load_model(model, trusted).export(path, rows=rows)
    say(f"Wrote {path}.")


@app.command()
def serve(
    model: ModelFile,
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
    related: Related = None,
    at: At = None,
    trusted: Trusted = None,
) -> None:
    """Answer requests for predictions over HTTP, with a form to try a row.

    If the model's file is replaced, the next request gets the new model.
    """
    from fivefold import serving

    def ready(address: str) -> None:
        say(
            f"Serving {model} at {address}",
            "Open it for a form, or POST to /predict. Ctrl-C stops.",
        )

    load = partial(load_model, trusted=trusted, or_forecaster=True)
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
    from fivefold.app import run

    def ready(address: str) -> None:
        say(f"The app is at {address}", f"It keeps its runs in {folder}. Ctrl-C stops it.")
        if browser and sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    run(folder, port, ready)


@app.command()
@with_flags(ClusterOptions)
def cluster(
    table: TableFile,
    clusters: Annotated[
        int | None, Option(help="How many groups. [default: chosen by silhouette]")
    ] = None,
    out: Annotated[
        Path | None, Option(help=f"Write each row's group here. {TABLE_FORMATS}")
    ] = None,
    force: Force = False,
    **flags: Any,
) -> None:
    """Find groups of similar rows, and say what sets each apart."""
    import polars as pl

    from fivefold.cli.output import write_table

    if out:
        Destinations(table, force=force).table(out, "clusters", lambda names: names == ["cluster"])
    clustering = ff.cluster(table, clusters=clusters, **as_options(flags))
    warn_of(clustering.summary)
    say(*str(clustering).splitlines())
    if out:
        write_table([pl.DataFrame({"cluster": clustering.labels})], out, "clusters")


@app.command()
def example(out: Out = None, force: Force = False) -> None:
    """Write a small table to try things on: 344 penguins."""
    from fivefold.cli.formats import Format
    from fivefold.cli.output import write_table
    from fivefold.storage import write_atomically

    source, kind = ff.example_table(), "the example"
    path = out or free_name(source, ".csv")
    Destinations(source, force=force).table(path, kind, lambda _: filecmp.cmp(path, source, False))
    if Format.of(path) == Format():
        write_atomically(path, source.read_bytes())
        say(f"Wrote {path}.")
    else:
        write_table([ff.read_table(source)], path, kind)
    say(f"Next: fivefold explore {quoted(path)} --target species")
