"""Declares each option once, for the public functions, the estimators, `help` and the command.

This module imports no numerical library, so that `fivefold --help` is instant.
"""

import inspect
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from datetime import timedelta
from functools import wraps
from numbers import Real
from pathlib import Path
from textwrap import TextWrapper
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypeVar

from fivefold.errors import InputError, check_count, check_share, unknown_name_error
from fivefold.option_values import (
    USE_ESTIMATORS_HINT,
    as_tuple,
    check_target_option,
    parse_class_costs,
    parse_folds,
    parse_quantile_levels,
)
from fivefold.urls import is_url

if TYPE_CHECKING:
    from fivefold.metrics import Metric

GUESSED_SPLIT_OPTIONS = "time", "group"  # False turns the guess off
THRESHOLD_OPTIONS = "costs", "flag_share", "threshold"  # each sets the decision threshold
Arguments = ParamSpec("Arguments")
OptionsType = TypeVar("OptionsType")
Result = TypeVar("Result")


@dataclass(frozen=True)
class OptionHelp:
    """An option's help text, and how the option is typed on the command line."""

    text: str
    typed: Any  # a `dict` is typed as KEY=VALUE; a `dict` or `list` flag may be repeated
    metavar: str | None
    flags: tuple[str, ...]  # given only if they differ from the option's name


def option_field(
    default: Any, text: str, cli_type: Any = str, metavar: str | None = None, *flags: str
) -> Any:
    return field(default=default, metadata={"about": OptionHelp(text, cli_type, metavar, flags)})


@dataclass(frozen=True, kw_only=True)
class ReadingOptions:
    """How to read a table. An option that is not given is guessed."""

    header: bool = option_field(
        True,
        "Whether the first row holds the column names. If not, the names are column_1 and so on.",
        bool,
    )
    separator: str | None = option_field(
        None, "The character that separates cells. By default it is guessed.", str, "CHAR"
    )
    encoding: str | None = option_field(
        None, "The text encoding of the file. By default it is guessed.", str, "NAME"
    )
    sheet: str | int | None = option_field(
        None, "The sheet to read, if the table is a workbook.", str, "NAME"
    )
    query: str | None = option_field(
        None, "The SQL query that selects the rows, if the table is a database.", str, "SQL"
    )
    missing: Any = option_field((), "Extra cell values to treat as missing.", list, "CELL")
    date_format: str | None = option_field(
        None,
        "The format of dates that could be read two ways, such as %d/%m/%Y; or excel, for a "
        "spreadsheet's day numbers.",
    )
    kinds: Mapping[Any, Any] | None = option_field(
        None,
        "Sets how a column is treated: as a number, category, text or date, or ignored.",
        dict,
        "COLUMN=KIND",
        "--kind",
        "--kinds",
    )
    drop: Any = option_field((), "Columns to leave out of the features.", list, "COLUMN")

    @property
    def excluded_columns(self) -> tuple[Any, ...]:
        """The columns that must not be features."""
        return as_tuple(self.drop)


@dataclass(frozen=True, kw_only=True)
class ProblemOptions:
    """What to predict, and how to split the rows."""

    task: str | None = option_field(
        None, "The task: binary, multiclass, regression or survival. By default it is guessed."
    )
    event: str | None = option_field(
        None,
        "The column that says whether an event has happened yet. The target is then how long each "
        "row was observed, and the model predicts the time to the event.",
        str,
        "COLUMN",
    )
    positive: Any = option_field(
        None,
        "Which of two classes counts as positive. With event, the label that means that the event "
        "has happened.",
        str,
        "LABEL",
    )
    weight: str | None = option_field(
        None, "The column of weights, which say how much each row counts.", str, "COLUMN"
    )
    group: str | Literal[False] | None = option_field(
        None,
        "Keep rows that share this column's value on the same side of every split. By default the "
        "column is guessed; False turns that off.",
        str,
        "COLUMN",
    )
    time: str | Literal[False] | None = option_field(
        None,
        "Split by this time column: train on earlier rows and test on later ones. By default the "
        "column is guessed; False turns that off.",
        str,
        "COLUMN",
    )
    gap: str | timedelta | float | None = option_field(
        None,
        "When splitting by time, do not train on this span of time, such as 14d, before each set "
        "of held-out rows.",
        str,
        "SPAN",
    )
    exposure: str | None = option_field(
        None,
        "The column that the prediction is proportional to, such as years insured.",
        str,
        "COLUMN",
    )
    test_size: float = option_field(
        0.2, "The share of rows to set aside for the test, or 0 for no test.", float
    )
    test: Any = option_field(None, "Your own table of test rows.", str, "TABLE")
    folds: Any = option_field(
        5,
        "The number of cross-validation folds, or a column of fold numbers. In Python, also a "
        "scikit-learn splitter.",
        str,
        "COUNT|COLUMN",
    )
    seed: int = option_field(0, "The seed of every random choice.", int)
    metric: "str | Metric | None" = option_field(
        None,
        "The metric to optimise. By default it is auc for two classes, log_loss for more, rmse for "
        "a number and concordance for a time to an event.",
    )
    costs: Mapping[Any, Any] | None = option_field(
        None,
        "The cost of misclassifying a row, for every true class. Predictions then minimise the "
        "expected cost.",
        dict,
        "LABEL=COST",
        "--costs",
        "--cost",
    )
    threshold: float | None = option_field(
        None,
        "Predict the positive class above this probability. By default the threshold is chosen to "
        "suit the metric.",
        float,
    )
    flag_share: float | None = option_field(
        None,
        "Set the threshold so that this share of rows, such as 0.02, is predicted positive.",
        float,
    )
    audit: Any = option_field(
        (),
        "Columns, such as sex, to break the test results down by. They are never used as features.",
        list,
        "COLUMN",
    )
    loss: str | Callable[..., Any] | None = option_field(
        None,
        "The loss to train on, which also sets the default metric: squared, absolute, huber, "
        "poisson, gamma or tweedie. In Python, also a loss object or a NumPy function of the "
        "predictions and y.",
    )
    quantiles: Any = option_field(
        None, "Also predict the quantiles at these levels, such as 0.1,0.5,0.9.", list, "LEVELS"
    )
    monotonic: Mapping[Any, int] | None = option_field(
        None, "Columns that the prediction must rise (1) or fall (-1) with.", dict, "COLUMN=SIGN"
    )


@dataclass(frozen=True, kw_only=True)
class RelatedOptions:
    """Other tables to derive features from, and how to build a target from their events."""

    related: Any = option_field(
        None,
        "Other tables to derive features from: a folder, a workbook, a database, a file or "
        "NAME=FILE. In Python, also a dict of files and frames by name.",
        list,
        "TABLES",
    )
    links: Mapping[str, str] | None = option_field(
        None,
        "The key columns that join related tables, such as orders.buyer=customer_id. By default "
        "they are guessed.",
        dict,
        "TABLE.COLUMN=COLUMN",
        "--link",
        "--links",
    )
    times: Mapping[str, Any] | None = option_field(
        None,
        "The time column of each related table, or False if a table has none. By default it is "
        "guessed.",
        dict,
        "TABLE=COLUMN",
        "--times",
    )
    within: str | timedelta | float | None = option_field(
        None,
        "Build the target from the events in this span of time ahead, such as 30d. The target "
        "then names a related table, or a table.column.",
        str,
        "SPAN",
    )
    aggregate: str | None = option_field(
        None,
        "How the within option combines events into a target: any or count for a table; sum, "
        "mean, min or max for a column.",
    )
    where: str | None = option_field(
        None,
        "An SQL condition, such as status = 'paid', that selects the events that the within "
        "option counts.",
        str,
        "SQL",
    )


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """How to search for the best model."""

    budget: float = option_field(
        30,
        "The time budget, in seconds. The search stops early if more time would not help.",
        float,
    )
    trials: int | None = option_field(
        None,
        "Run this many trials instead of using a time budget, or fewer if no settings are left to "
        "try. The result is then reproducible.",
        int,
    )
    families: Any = option_field(
        None,
        "The model families to try, from linear, basis, kernel, knn, mlp, trees and additive. In "
        "Python, also estimators and Family objects.",
        list,
    )
    text_encoder: str | os.PathLike[str] | None = option_field(
        None,
        "A pretrained encoder whose embeddings are added to the features of free text. Give its "
        "folder, or its name on the Hugging Face hub, such as "
        "sentence-transformers/all-MiniLM-L6-v2.",
        str,
        "NAME|FOLDER",
    )
    max_rows: int | None = option_field(
        None, "Learn from only a random sample of about this many rows, all held in memory.", int
    )
    blend: bool = option_field(
        True, "Whether to blend the best models. If not, the single best model is refitted.", bool
    )
    rows: bool | None = option_field(
        None,
        "True lets saved files and reports hold training rows and people's names. False also rules "
        "out models that store encoded training rows, which by default are used where they are "
        "clearly better.",
        bool,
    )
    max_latency: float | None = option_field(
        None,
        "The most seconds that the model may take to predict one row. Meeting this limit can cost "
        "some accuracy.",
        float,
    )
    refit_all: bool | None = option_field(
        None,
        "Whether to retrain on every row after the test. By default this is done only when rows "
        "are split by time.",
        bool,
    )
    threads: int | None = option_field(
        None, "The most threads to use. By default, one for each core.", int
    )
    journal: str | os.PathLike[str] | None = option_field(
        None, "Record trials in this file, so that repeating the call resumes the search.", Path
    )
    trusted: Sequence[str] | None = option_field(
        None,
        "Types from other libraries that you trust to be loaded from the journal.",
        list,
        "TYPE",
    )
    scheduler: Any = option_field(None, "Run trials on the Dask cluster at this address.")


@dataclass(frozen=True)
class ReadTableOptions(ReadingOptions):
    """The arguments of `read_table`."""

    source: Any


@dataclass(frozen=True)
class ClusterOptions(ReadingOptions):
    """The arguments of `cluster`."""

    table: Any
    clusters: int | None = None
    _: KW_ONLY
    seed: int = option_field(ProblemOptions.seed, "The seed of every random choice.", int)


@dataclass(frozen=True)
class Options(SearchOptions, RelatedOptions, ProblemOptions, ReadingOptions):
    """The arguments of `fit` and `explore`."""

    table: Any
    target: Any = None

    @property
    def has_several_targets(self) -> bool:
        """Whether the target is a list of columns, so that predictions have an axis for the
        targets."""
        return isinstance(self.target, list)

    @property
    def outcome_columns(self) -> Any:
        """The column or columns that record a row's outcome: the target, and any event column."""
        return self.target if self.event is None else [self.target, self.event]

    @property
    def excluded_columns(self) -> tuple[Any, ...]:
        return (*as_tuple(self.drop), *self.audit)

    def column_for_role(self, role: str) -> Any:
        """The column that was named for a role such as `group`, or None."""
        return None if (name := getattr(self, role)) is False else name

    def per_target_options(self) -> list["Options"]:
        """One copy of the options for each target. `positive` is either one class for all targets,
        or a list with one class for each."""
        if not self.has_several_targets:
            return [self]
        names, positive = self.target, self.positive
        positives = positive if isinstance(positive, list) else [positive] * len(names)
        if len(positives) != len(names):
            raise InputError(
                f"Give one positive class, or one for each of the {len(names)} targets."
            )
        return [replace(self, target=n, positive=p) for n, p in zip(names, positives, strict=True)]

    def __post_init__(self) -> None:
        check_target_option(self.target, self.table)
        if self.event is not None:
            if self.target is None or self.has_several_targets or self.within is not None:
                raise InputError(
                    "With event, target must be one column: how long each row was observed."
                )
            if self.quantiles is not None:
                raise InputError("A time to an event has no quantiles. Use predict_survival.")
            object.__setattr__(self, "task", self.task or "survival")
        if self.test_size != 0:
            check_share("test_size", self.test_size)
        object.__setattr__(self, "folds", parse_folds(self.folds))
        self._check_related_table_options()
        if self.gap is not None and self.column_for_role("time") is None and self.within is None:
            raise InputError("gap is a span of time, so name the column that holds it, as time.")
        if is_url(self.journal):
            raise InputError("journal must be a local file, not a URL.")
        check_count("seed", self.seed, 0)
        check_keep_rows_flag(self.rows)
        if not isinstance(self.budget, Real) or not 0 < self.budget < math.inf:
            raise InputError(f"budget must be a number of seconds above 0, not {self.budget!r}.")
        if (limit := self.max_latency) is not None and (
            isinstance(limit, bool) or not isinstance(limit, Real) or not 0 < limit < math.inf
        ):
            raise InputError(f"max_latency must be a number of seconds above 0, not {limit!r}.")
        if not isinstance(self.text_encoder, str | os.PathLike | None) or self.text_encoder == "":
            raise InputError(
                f"text_encoder must be a name or a folder, not {self.text_encoder!r:.60}."
            )
        if not isinstance(self.monotonic, Mapping | None):
            raise InputError(f"monotonic must be like {{'age': -1}}, not {self.monotonic!r}.")
        for name, sign in (self.monotonic or {}).items():
            if sign not in (1, -1, 0, "1", "+1", "-1", "0"):
                raise InputError(f"monotonic takes 1 or -1 for {name!r}, not {sign!r}.")
        if self.quantiles is not None:
            object.__setattr__(self, "quantiles", parse_quantile_levels(self.quantiles))
            if self.monotonic:
                raise InputError("Quantiles cannot be held monotonic. Give one or the other.")
        for name in ("trials", "threads", "max_rows"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), 1)
        if self.costs is not None:
            object.__setattr__(self, "costs", parse_class_costs(self.costs))
        object.__setattr__(self, "audit", as_tuple(self.audit))
        self._check_threshold_options()

    def _check_threshold_options(self) -> None:
        if self.threshold is not None:
            check_share("threshold", self.threshold, inclusive=True)
        if self.flag_share is not None:
            check_share("flag_share", self.flag_share)
        if (
            len(given := [name for name in THRESHOLD_OPTIONS if getattr(self, name) is not None])
            > 1
        ):
            one, other = given[:2]
            raise InputError(f"{one} sets the threshold, so give {one} or {other}, not both.")

    def _check_related_table_options(self) -> None:
        needs = {"links": "related", "times": "related", "within": "related"}
        for name, other in (needs | {"aggregate": "within", "where": "within"}).items():
            if getattr(self, name) is not None and getattr(self, other) is None:
                raise InputError(f"{name} goes with {other}, so give that too.")
        for name, like in (("links", "{'orders.buyer': 'id'}"), ("times", "{'orders': 'date'}")):
            if not isinstance(value := getattr(self, name), Mapping | None):
                raise InputError(f"{name} must be like {like}, not {value!r:.60}.")
        if self.within is None:
            return
        if not isinstance(self.target, str):
            raise InputError("With within, target is one related table, or one table.column.")
        if self.time is not None or self.test is not None or not isinstance(self.folds, int):
            raise InputError(
                "With within, the rows are built at cut-off times and split by those times. So "
                "give no time, no test table and no folds of your own."
            )


def check_keep_rows_flag(rows: Any) -> None:
    if not isinstance(rows, bool | None):
        raise InputError(
            f"rows must be True or False, not {rows!r:.60}. For a sample, give max_rows."
        )


def option_defaults_and_help(*groups: Any) -> dict[str, tuple[Any, OptionHelp]]:
    """The default value and the help of each option in these dataclasses, by the option's name."""
    every = (one for group in groups for one in fields(group) if one.metadata)
    return {one.name: (one.default, one.metadata["about"]) for one in every}


OPTIONS_ALLOWED_IN_REFIT = [
    *option_defaults_and_help(ReadingOptions, ProblemOptions),
    *("related", "max_rows", "refit_all", "threads"),
]


def takes_options(
    group: Callable[Arguments, OptionsType],
) -> Callable[[Callable[[OptionsType], Result]], Callable[Arguments, Result]]:
    """A decorator that lets a function of one options object be called with the arguments of the
    options class `group`, and shows those arguments in the function's signature.

    The function's docstring must end with its "Args:" section, to which the options' help is added.
    """
    signature = inspect.signature(group)
    wrapper = TextWrapper(96, " " * 4, " " * 8, break_on_hyphens=False)
    help_lines = [
        wrapper.fill(f"{name}: {about.text}")
        for name, (_, about) in option_defaults_and_help(group).items()
    ]

    def extend(function: Callable[[OptionsType], Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def gathering(*given: Arguments.args, **named: Arguments.kwargs) -> Result:
            if "y" in named and "target" in signature.parameters:
                raise InputError(
                    f"Give a table and the name of its target column. {USE_ESTIMATORS_HINT}"
                )
            for name in named.keys() - signature.parameters.keys():
                raise unknown_name_error("option", name, list(signature.parameters))
            return function(group(*given, **named))

        shown = signature.replace(return_annotation=function.__annotations__["return"])
        vars(gathering)["__signature__"] = shown
        gathering.__doc__ = "\n".join([inspect.getdoc(function) or "", *help_lines])
        return gathering

    return extend
