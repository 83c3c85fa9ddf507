"""Each command: check where it will write, call the library, show the result."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

import fivefold as ff
from fivefold.cli.flags import ModelFile, TableFile, as_options, with_flags
from fivefold.cli.signals import stopping_gracefully
from fivefold.cli.terminal import (
    destination,
    free_name,
    print_json,
    quoted,
    say,
    warn_of,
    write_each,
)
from fivefold.errors import InputError, printable
from fivefold.options import ClusterOptions, Options, ProblemOptions, ReadingOptions

if TYPE_CHECKING:
    import polars as pl

app = typer.Typer(
    help="From a table to a tuned model, an honest test score and a report.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Out = Annotated[Path | None, Option(help="Where to write. [default: a new file in this folder]")]
Threshold = Annotated[float | None, Option(help="Call a row positive above this probability.")]
Keep = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Copy a column into the output. Repeatable.")
]


Trusted = Annotated[
    list[str] | None,
    Option(metavar="TYPE", help="Another library's type that the model may hold. Repeatable."),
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


def _load(path: Path, trusted: list[str] | None) -> "ff.Model":
    model = ff.load(path, trusted=trusted)
    if not isinstance(model, ff.Model):
        raise InputError(f"{path} holds a {type(model).__name__}, not a model from `fivefold fit`.")
    return model


def _write_csv(frame: "pl.DataFrame", out: Path | None) -> None:
    from fivefold.storage import write_atomically
    from fivefold.tables import to_csv

    content = to_csv(frame)
    if out.is_char_device() if out else sys.stdout.isatty():  # a file or pipe gets the exact cells
        content = "\n".join(map(printable, content.decode().split("\n"))).encode()
    if out is None:
        sys.stdout.buffer.write(content)
    else:
        write_atomically(out, content)
        say(f"Wrote {len(frame):,} rows to {out}.", aside=True)


@app.command()
@with_flags(Options)
def fit(
    table: TableFile,
    target: Annotated[str, Option(metavar="COLUMN", help="The column to predict.")],
    out: Out = None,
    report: Annotated[Path | None, Option(help="Also write an HTML report here.")] = None,
    as_json: AsJson = False,
    **flags: Any,
) -> None:
    """Find, test and save a model that predicts one column."""
    others = flags["test"], flags["journal"]
    destination(out, table, ".ff", report, *others)
    if report:
        destination(report, table, ".html", *others)

    with stopping_gracefully():
        from fivefold.auto.progress import always_shown
        from fivefold.cli.screens import show_fit

        always_shown.set(True)
        model = ff.fit(table, target, **as_options(flags))
        path = out or free_name(table, ".ff")  # the name may have been taken meanwhile
        with write_each({path: model.save} | ({report: model.report} if report else {})):
            warn_of(model.summary)
            print_json(model.summary) if as_json else show_fit(model.summary)
    saved = f"Saved the model to {path}" + (f" and the report to {report}." if report else ".")
    say(
        saved, f"Next: fivefold predict {quoted(path)} new.csv --out predictions.csv", aside=as_json
    )


@app.command()
def predict(
    model: ModelFile,
    table: TableFile,
    out: Annotated[Path | None, Option(help="Where to write. [default: standard output]")] = None,
    keep: Keep = None,
    interval: Annotated[
        float | None, Option(metavar="LEVEL", help="Add a low and a high value, such as at 0.9.")
    ] = None,
    threshold: Threshold = None,
    explain: Annotated[
        bool, Option("--explain", help="Add each column's share of each prediction.")
    ] = False,
    trusted: Trusted = None,
) -> None:
    """Write a prediction for each row, as CSV."""
    if out:
        destination(out, table, ".csv", model)
    _write_csv(_load(model, trusted)._sheet(table, keep or [], interval, threshold, explain), out)


@app.command()
def evaluate(
    model: ModelFile,
    table: TableFile,
    threshold: Threshold = None,
    as_json: AsJson = False,
    trusted: Trusted = None,
) -> None:
    """Score a model on rows whose answers are known."""
    from fivefold.cli.screens import show_scores

    scores = _load(model, trusted).evaluate(table, threshold)
    print_json(scores) if as_json else show_scores(scores)


@app.command()
def compare(
    a: ModelFile, b: ModelFile, table: TableFile, as_json: AsJson = False, trusted: Trusted = None
) -> None:
    """Say how far one model's scores lie from another's, on the same rows."""
    from fivefold.cli.screens import show_scores

    differences = ff.compare(_load(a, trusted), _load(b, trusted), table)
    if as_json:
        print_json(differences)
    else:
        say(f"The score of {a} less that of {b}:")
        show_scores(differences, heading="difference")
        say("Where an interval holds 0, these rows do not tell the models apart.")


@app.command()
@with_flags(ProblemOptions, ReadingOptions)
def explore(
    table: TableFile,
    target: Annotated[str | None, Option(metavar="COLUMN", help="The column to predict.")] = None,
    out: Out = None,
    **flags: Any,
) -> None:
    """Write an HTML page that shows what a table holds."""
    path = destination(out, table, ".html" if out else "-explore.html", flags["test"])
    exploration = ff.explore(table, target, **as_options(flags))
    with write_each({path: exploration.report}):
        warn_of(exploration.summary)
        say(*exploration.summary["advice"])
    say(f"Wrote {path}.", f"Next: {exploration.summary['command']}")


@app.command()
def report(model: ModelFile, out: Out = None, trusted: Trusted = None) -> None:
    """Write an HTML page that explains a model."""
    path = destination(out, model, ".html")
    _load(model, trusted).report(path)
    say(f"Wrote {path}.")


@app.command()
def export(model: ModelFile, out: Out = None, trusted: Trusted = None) -> None:
    """Write a model as an ONNX graph, to serve without fivefold."""
    path = destination(out, model, ".onnx")
    _load(model, trusted).export(path)
    say(f"Wrote {path}.")


@app.command()
@with_flags(ClusterOptions)
def cluster(
    table: TableFile,
    clusters: Annotated[
        int | None, Option(help="How many groups. [default: chosen by silhouette]")
    ] = None,
    out: Annotated[Path | None, Option(help="Write each row's group here, as CSV.")] = None,
    **flags: Any,
) -> None:
    """Find groups of similar rows, and say what sets each apart."""
    import polars as pl

    if out:
        destination(out, table, ".csv")
    clustering = ff.cluster(table, clusters=clusters, **as_options(flags))
    warn_of(clustering.summary)
    say(*str(clustering).splitlines())
    if out:
        _write_csv(pl.DataFrame({"cluster": clustering.labels}), out)
