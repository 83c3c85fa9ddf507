"""The command line's spelling of each option. Its help text is the option's short manual."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fivefold.errors import InputError


def _option(kind: Any, text: str, *names: str, metavar: str | None = None) -> Any:
    return Annotated[kind, Option(*names, help=text, metavar=metavar, show_default=False)]


TableFile = Annotated[
    Path, Argument(help="A CSV, TSV, gzip, Excel or Parquet file.", readable=False)
]
ModelFile = Annotated[Path, Argument(help="A model that `fivefold fit` saved.", readable=False)]

READING = {
    "no_header": _option(bool, "The first row is data; columns are column_1, ...", "--no-header"),
    "separator": _option(str | None, "Between cells, if the guess is wrong.", metavar="CHAR"),
    "encoding": _option(str | None, "Of the text, if the guess is wrong.", metavar="NAME"),
    "sheet": _option(str | None, "The sheet of a workbook.", metavar="NAME"),
    "missing": _option(
        list[str] | None, "One more way a gap is written. Repeatable.", metavar="CELL"
    ),
    "date_format": _option(str | None, "Such as %d/%m/%Y, for dates that could be read two ways."),
    "kinds": _option(
        list[str] | None,
        "Say that a column is a number, category, text, date or ignored. Repeatable.",
        "--kind",
        "--kinds",
        metavar="COLUMN=KIND",
    ),
    "drop": _option(list[str] | None, "Leave a column out. Repeatable.", metavar="COLUMN"),
}
PROBLEM = {
    "task": _option(str | None, "binary, multiclass or regression. [default: guessed]"),
    "positive": _option(str | None, "Which of two classes counts as positive.", metavar="LABEL"),
    "weight": _option(str | None, "How much each row counts.", metavar="COLUMN"),
    "group": _option(
        str | None, "Rows that share this value stay on one side of every split.", metavar="COLUMN"
    ),
    "time": _option(str | None, "Train on earlier rows and test on later ones.", metavar="COLUMN"),
    "test_size": _option(float | None, "The share of rows to test on; 0 for none. [default: 0.2]"),
    "test": _option(Path | None, "Your own test table."),
    "folds": _option(int | None, "Of the cross-validation. [default: 5]"),
    "seed": _option(int | None, "Of every random choice. [default: 0]"),
}
SEARCH = {
    "metric": _option(str | None, "What to be best at. [default: auc, log_loss or rmse]"),
    "budget": _option(float | None, "Seconds to spend. [default: 30]"),
    "trials": _option(int | None, "Run this many trials instead: the result is then repeatable."),
    "families": _option(list[str] | None, "Only these of linear,basis,knn,mlp,trees."),
    "blend": _option(
        bool | None, "Blend the best models, or keep one. [default: blend]", "--blend/--no-blend"
    ),
    "refit_all": _option(bool, "After the test, retrain on every row.", "--refit-all"),
    "threads": _option(int | None, "The most to use. [default: every core]"),
    "journal": _option(Path | None, "Record trials here; the same command then resumes."),
    "scheduler": _option(str | None, "Run trials on the Dask cluster at this address."),
}


def with_flags(*groups: dict[str, Any]) -> Any:
    """Give a command these flags. It receives them as `**flags`."""
    from inspect import Parameter, signature

    def extend(command: Any) -> Any:
        own = [p for p in signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        more = [
            Parameter(
                name,
                Parameter.KEYWORD_ONLY,
                default=False if kind.__origin__ is bool else None,
                annotation=kind,
            )
            for group in groups
            for name, kind in group.items()
        ]
        command.__signature__ = signature(command).replace(parameters=own + more)
        return command

    return extend


def as_options(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, as the library's options."""
    options = {name: value for name, value in flags.items() if value is not None}
    options["header"] = not options.pop("no_header")
    if "kinds" in options:
        if bad := [entry for entry in options["kinds"] if "=" not in entry]:
            raise InputError(f"--kind takes COLUMN=KIND, such as zip=category, not {bad[0]!r}.")
        options["kinds"] = dict(entry.rsplit("=", 1) for entry in options["kinds"])
    return options
