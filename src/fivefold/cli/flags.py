"""The flags that commands share, and those generated from the options in `fivefold.options`."""

from collections.abc import Collection
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import fivefold as ff
from fivefold.errors import InputError
from fivefold.options import GUESSED_SPLIT_OPTIONS, OptionHelp, Options, option_defaults_and_help
from fivefold.urls import is_url


def parse_table_argument(typed: str) -> Path | str:
    """Returns a path, or a URL unchanged, since `Path` would drop one of the URL's slashes."""
    return typed if is_url(typed) else Path(typed)


_TABLE_ARGUMENT_HELP = (
    "A CSV, TSV, Excel, Parquet, Feather, JSON Lines, Stata, SPSS or SAS file; a gzip or zip of "
    "one table; or a database's URL, with --query."
)
TableArgument = Annotated[
    Any, Argument(metavar="TABLE", help=_TABLE_ARGUMENT_HELP, parser=parse_table_argument)
]
QueryFlag = Annotated[
    str | None, Option(metavar="SQL", help=option_defaults_and_help(Options)["query"][1].text)
]
RelatedTablesFlag = Annotated[
    list[str] | None,
    Option(metavar="TABLES", help="The related tables, if the fit had them. Repeatable."),
]
CutOffTimeFlag = Annotated[
    str | None,
    Option(
        metavar="TIME",
        help="With --related: the time to predict from, or a column that holds each row's time. "
        "[default: from the events]",
    ),
]
ForceFlag = Annotated[
    bool,
    Option(
        "--force",
        help="Replace the output file even if fivefold did not write it as this kind of output.",
    ),
]
TrainingRowsInFilesFlag = Annotated[
    bool | None,
    Option(
        "--rows/--no-rows",
        help="Whether the files written may contain training rows and names.",
        show_default=False,
    ),
]
OUTPUT_FORMATS_HELP = (
    "CSV, unless the name ends in .tsv, .jsonl, .json, .parquet, .feather, .xlsx or .gz."
)
ModelArgument = Annotated[Path, Argument(help="A model that `fivefold fit` saved.", readable=False)]
JsonFlag = Annotated[bool, Option("--json", help="Print the result as JSON.")]
OutputFileFlag = Annotated[
    Path | None, Option(help="Where to write. [default: a new file in this folder]")
]
OutputTableFlag = Annotated[
    Path | None, Option(help=f"{OUTPUT_FORMATS_HELP} [default: standard output]")
]
ThresholdFlag = Annotated[
    float | None, Option(help="Predict the positive class above this probability.")
]
TrustedTypesFlag = Annotated[
    list[str] | None,
    Option(
        metavar="TYPE",
        help="Allow the model file to contain this type from another library. Repeatable.",
    ),
]
ReportPathFlag = Annotated[Path | None, Option(help="Also write an HTML report here.")]


def load_model(path: Path, trusted: list[str] | None, allow_forecaster: bool = False) -> Any:
    if is_url(path):
        raise InputError("A URL was given in place of the model's file. Give the model first.")
    model = ff.load(path, trusted=trusted)
    if not isinstance(model, ff.Model):
        if isinstance(model, ff.Forecaster):
            if allow_forecaster:
                return model
            raise InputError(f"{path} is a forecaster. Use: fivefold forecast TABLE --load {path}")
        raise InputError(f"{path} holds a {type(model).__name__}, not a model from `fivefold fit`.")
    return model


def _option_as_parameter(name: str, default: Any, about: OptionHelp) -> Parameter:
    """Returns the Typer parameter for one option. An omitted flag is None, so that the library's
    default applies."""
    kind, text, flags = about.typed, about.text, about.flags
    if kind in (list, dict):
        kind, text = list[str], f"{text} Repeatable."
    elif kind is bool:
        flag = name.replace("_", "-")
        flags = (f"--{flag}" if default is False else f"--{flag}/--no-{flag}",)
    elif default is not None:
        text = f"{text} [default: {default}]"
    option = Option(*flags, help=text, metavar=about.metavar, show_default=False)
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _no_guess_flag(name: str) -> Parameter:
    return _option_as_parameter(
        f"no_{name}", False, OptionHelp(f"Do not guess a {name}.", bool, None, ())
    )


def with_option_flags(*option_classes: Any, only: Collection[str] | None = None) -> Any:
    """Returns a decorator that gives a command a flag for each option of the `option_classes`, or
    for `only` those named. The command receives the values as `**flags`."""

    def extend(command: Any) -> Any:
        explicit = [p for p in signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        options = option_defaults_and_help(*option_classes).items()
        generated = [
            _option_as_parameter(name, *option)
            for name, option in options
            if not only or name in only
        ]
        generated += [
            _no_guess_flag(name)
            for name in GUESSED_SPLIT_OPTIONS
            if name in option_defaults_and_help(*option_classes)
        ]
        command.__signature__ = signature(command).replace(parameters=explicit + generated)
        return command

    return extend


def flags_to_options(flags: dict[str, Any]) -> dict[str, Any]:
    """Converts the flags that the user gave into the library's keyword options."""
    options = {name: value for name, value in flags.items() if value is not None}
    for name in (name for name in GUESSED_SPLIT_OPTIONS if options.pop(f"no_{name}", False)):
        if options.setdefault(name, False) is not False:
            raise InputError(f"Give --{name} or --no-{name}, not both.")
    for name, (_, about) in option_defaults_and_help(Options).items():
        if about.typed is dict and name in options:
            if bad := [entry for entry in options[name] if "=" not in entry]:
                flag = about.flags[0] if about.flags else f"--{name}"
                raise InputError(f"{flag} takes {about.metavar}, not {bad[0]!r}.")
            options[name] = dict(entry.rsplit("=", 1) for entry in options[name])
    return options
