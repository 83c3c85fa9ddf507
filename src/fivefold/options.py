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

from fivefold.errors import InputError, check_count, check_share, unknown
from fivefold.option_values import (
    FOR_ARRAYS,
    as_folds,
    as_levels,
    as_prices,
    as_tuple,
    check_target,
)
from fivefold.urls import is_url

if TYPE_CHECKING:
    from fivefold.metrics import Metric

GUESSED = "time", "group"  # False turns the guess off
DECIDING = "costs", "flag_share", "threshold"  # each sets the decision threshold
Arguments = ParamSpec("Arguments")
Gathered = TypeVar("Gathered")
Result = TypeVar("Result")


@dataclass(frozen=True)
class About:
    """An option's help text, and how the option is typed on the command line."""

    text: str
    typed: Any  # a `dict` is typed as KEY=VALUE; a `dict` or `list` flag may be repeated
    metavar: str | None
    flags: tuple[str, ...]  # given only if they differ from the option's name


def option(
    default: Any, text: str, typed: Any = str, metavar: str | None = None, *flags: str
) -> Any:
    return field(default=default, metadata={"about": About(text, typed, metavar, flags)})


@dataclass(frozen=True, kw_only=True)
class ReadingOptions:
    """How to read a table. An option that is not given is guessed."""

    header: bool = option(
        True,
        "Whether the first row holds the column names. If not, the names are column_1 and so on.",
        bool,
    )
    separator: str | None = option(
        None, "The character that separates cells. By default it is guessed.", str, "CHAR"
    )
    encoding: str | None = option(
        None, "The text encoding of the file. By default it is guessed.", str, "NAME"
    )
    sheet: str | int | None = option(
        None, "The sheet to read, if the table is a workbook.", str, "NAME"
    )
    query: str | None = option(
        None, "The SQL query that selects the rows, if the table is a database.", str, "SQL"
    )
    missing: Any = option((), "Extra cell values to treat as missing.", list, "CELL")
    date_format: str | None = option(
        None,
        "The format of dates that could be read two ways, such as %d/%m/%Y; or excel, for a "
        "spreadsheet's day numbers.",
    )
    kinds: Mapping[Any, Any] | None = option(
        None,
        "Sets how a column is treated: as a number, category, text or date, or ignored.",
        dict,
        "COLUMN=KIND",
        "--kind",
        "--kinds",
    )
    drop: Any = option((), "Columns to leave out of the features.", list, "COLUMN")

    @property
    def left_out(self) -> tuple[Any, ...]:
        """The columns that must not be features."""
        return as_tuple(self.drop)


@dataclass(frozen=True, kw_only=True)
class ProblemOptions:
    """What to predict, and how to split the rows."""

    task: str | None = option(
        None, "The task: binary, multiclass, regression or survival. By default it is guessed."
    )
    event: str | None = option(
        None,
        "The column that says whether an event has happened yet. The target is then how long each "
        "row was observed, and the model predicts the time to the event.",
        str,
        "COLUMN",
    )
    positive: Any = option(
        None,
        "Which of two classes counts as positive. With event, the label that means that the event "
        "has happened.",
        str,
        "LABEL",
    )
    weight: str | None = option(
        None, "The column of weights, which say how much each row counts.", str, "COLUMN"
    )
    group: str | Literal[False] | None = option(
        None,
        "Keep rows that share this column's value on the same side of every split. By default the "
        "column is guessed; False turns that off.",
        str,
        "COLUMN",
    )
    time: str | Literal[False] | None = option(
        None,
        "Split by this time column: train on earlier rows and test on later ones. By default the "
        "column is guessed; False turns that off.",
        str,
        "COLUMN",
    )
    gap: str | timedelta | float | None = option(
        None,
        "When splitting by time, do not train on this span of time, such as 14d, before each set "
        "of held-out rows.",
        str,
        "SPAN",
    )
    exposure: str | None = option(
        None,
        "The column that the prediction is proportional to, such as years insured.",
        str,
        "COLUMN",
    )
    test_size: float = option(
        0.2, "The share of rows to set aside for the test, or 0 for no test.", float
    )
    test: Any = option(None, "Your own table of test rows.", str, "TABLE")
    folds: Any = option(
        5,
        "The number of cross-validation folds, or a column of fold numbers. In Python, also a "
        "scikit-learn splitter.",
        str,
        "COUNT|COLUMN",
    )
    seed: int = option(0, "The seed of every random choice.", int)
    metric: "str | Metric | None" = option(
        None,
        "The metric to optimise. By default it is auc for two classes, log_loss for more, rmse for "
        "a number and concordance for a time to an event.",
    )
    costs: Mapping[Any, Any] | None = option(
        None,
        "The cost of misclassifying a row, for every true class. Predictions then minimise the "
        "expected cost.",
        dict,
        "LABEL=COST",
        "--costs",
        "--cost",
    )
    threshold: float | None = option(
        None,
        "Predict the positive class above this probability. By default the threshold is chosen to "
        "suit the metric.",
        float,
    )
    flag_share: float | None = option(
        None,
        "Set the threshold so that this share of rows, such as 0.02, is predicted positive.",
        float,
    )
    audit: Any = option(
        (),
        "Columns, such as sex, to break the test results down by. They are never used as features.",
        list,
        "COLUMN",
    )
    loss: str | Callable[..., Any] | None = option(
        None,
        "The loss to train on, which also sets the default metric: squared, absolute, huber, "
        "poisson, gamma or tweedie. In Python, also a loss object or a NumPy function of the "
        "predictions and y.",
    )
    quantiles: Any = option(
        None, "Also predict the quantiles at these levels, such as 0.1,0.5,0.9.", list, "LEVELS"
    )
    monotonic: Mapping[Any, int] | None = option(
        None, "Columns that the prediction must rise (1) or fall (-1) with.", dict, "COLUMN=SIGN"
    )


@dataclass(frozen=True, kw_only=True)
class RelatedOptions:
    """Other tables to derive features from, and how to build a target from their events."""

    related: Any = option(
        None,
        "Other tables to derive features from: a folder, a workbook, a database, a file or "
        "NAME=FILE. In Python, also a dict of files and frames by name.",
        list,
        "TABLES",
    )
    links: Mapping[str, str] | None = option(
        None,
        "The key columns that join related tables, such as orders.buyer=customer_id. By default "
        "they are guessed.",
        dict,
        "TABLE.COLUMN=COLUMN",
        "--link",
        "--links",
    )
    times: Mapping[str, Any] | None = option(
        None,
        "The time column of each related table, or False if a table has none. By default it is "
        "guessed.",
        dict,
        "TABLE=COLUMN",
        "--times",
    )
    within: str | timedelta | float | None = option(
        None,
        "Build the target from the events in this span of time ahead, such as 30d. The target "
        "then names a related table, or a table.column.",
        str,
        "SPAN",
    )
    aggregate: str | None = option(
        None,
        "How the within option combines events into a target: any or count for a table; sum, "
        "mean, min or max for a column.",
    )
    where: str | None = option(
        None,
        "An SQL condition, such as status = 'paid', that selects the events that the within "
        "option counts.",
        str,
        "SQL",
    )


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """How to search for the best model."""

    budget: float = option(
        30,
        "The time budget, in seconds. The search stops early if more time would not help.",
        float,
    )
    trials: int | None = option(
        None,
        "Run this many trials instead of using a time budget, or fewer if no settings are left to "
        "try. The result is then reproducible.",
        int,
    )
    families: Any = option(
        None,
        "The model families to try, from linear, basis, kernel, knn, mlp, trees and additive. In "
        "Python, also estimators and Family objects.",
        list,
    )
    text_encoder: str | os.PathLike[str] | None = option(
        None,
        "A pretrained encoder whose embeddings are added to the features of free text. Give its "
        "folder, or its name on the Hugging Face hub, such as "
        "sentence-transformers/all-MiniLM-L6-v2.",
        str,
        "NAME|FOLDER",
    )
    max_rows: int | None = option(
        None, "Learn from only a random sample of about this many rows, all held in memory.", int
    )
    blend: bool = option(
        True, "Whether to blend the best models. If not, the single best model is refitted.", bool
    )
    rows: bool | None = option(
        None,
        "True lets saved files and reports hold training rows and people's names. False also rules "
        "out models that store encoded training rows, which by default are used where they are "
        "clearly better.",
        bool,
    )
    max_latency: float | None = option(
        None,
        "The most seconds that the model may take to predict one row. Meeting this limit can cost "
        "some accuracy.",
        float,
    )
    refit_all: bool | None = option(
        None,
        "Whether to retrain on every row after the test. By default this is done only when rows "
        "are split by time.",
        bool,
    )
    threads: int | None = option(
        None, "The most threads to use. By default, one for each core.", int
    )
    journal: str | os.PathLike[str] | None = option(
        None, "Record trials in this file, so that repeating the call resumes the search.", Path
    )
    trusted: Sequence[str] | None = option(
        None,
        "Types from other libraries that you trust to be loaded from the journal.",
        list,
        "TYPE",
    )
    scheduler: Any = option(None, "Run trials on the Dask cluster at this address.")


@dataclass(frozen=True)
class TableOptions(ReadingOptions):
    """The arguments of `read_table`."""

    source: Any


@dataclass(frozen=True)
class ClusterOptions(ReadingOptions):
    """The arguments of `cluster`."""

    table: Any
    clusters: int | None = None
    _: KW_ONLY
    seed: int = option(ProblemOptions.seed, "The seed of every random choice.", int)


@dataclass(frozen=True)
class Options(SearchOptions, RelatedOptions, ProblemOptions, ReadingOptions):
    """The arguments of `fit` and `explore`."""

    table: Any
    target: Any = None

    @property
    def several(self) -> bool:
        """Whether the target is a list of columns, so that predictions have an axis for the
        targets."""
        return isinstance(self.target, list)

    @property
    def answers(self) -> Any:
        """The column or columns that record a row's outcome: the target, and any event column."""
        return self.target if self.event is None else [self.target, self.event]

    @property
    def left_out(self) -> tuple[Any, ...]:
        return (*as_tuple(self.drop), *self.audit)

    def column(self, role: str) -> Any:
        """The column that was named for a role such as `group`, or None."""
        return None if (name := getattr(self, role)) is False else name

    def for_each_target(self) -> list["Options"]:
        """One copy of the options for each target. `positive` is either one class for all targets,
        or a list with one class for each."""
        if not self.several:
            return [self]
        names, positive = self.target, self.positive
        positives = positive if isinstance(positive, list) else [positive] * len(names)
        if len(positives) != len(names):
            raise InputError(
                f"Give one positive class, or one for each of the {len(names)} targets."
            )
        return [replace(self, target=n, positive=p) for n, p in zip(names, positives, strict=True)]

    def __post_init__(self) -> None:
        check_target(self.target, self.table)
        if self.event is not None:
            if self.target is None or self.several or self.within is not None:
                raise InputError(
                    "With event, target must be one column: how long each row was observed."
                )
            if self.quantiles is not None:
                raise InputError("A time to an event has no quantiles. Use predict_survival.")
            object.__setattr__(self, "task", self.task or "survival")
        if self.test_size != 0:
            check_share("test_size", self.test_size)
        object.__setattr__(self, "folds", as_folds(self.folds))
        self._check_related()
        if self.gap is not None and self.column("time") is None and self.within is None:
            raise InputError("gap is a span of time, so name the column that holds it, as time.")
        if is_url(self.journal):
            raise InputError("journal must be a local file, not a URL.")
        check_count("seed", self.seed, 0)
        check_rows(self.rows)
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
            object.__setattr__(self, "quantiles", as_levels(self.quantiles))
            if self.monotonic:
                raise InputError("Quantiles cannot be held monotonic. Give one or the other.")
        for name in ("trials", "threads", "max_rows"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), 1)
        if self.costs is not None:
            object.__setattr__(self, "costs", as_prices(self.costs))
        object.__setattr__(self, "audit", as_tuple(self.audit))
        self._check_decision()

    def _check_decision(self) -> None:
        if self.threshold is not None:
            check_share("threshold", self.threshold, ends=True)
        if self.flag_share is not None:
            check_share("flag_share", self.flag_share)
        if len(given := [name for name in DECIDING if getattr(self, name) is not None]) > 1:
            one, other = given[:2]
            raise InputError(f"{one} sets the threshold, so give {one} or {other}, not both.")

    def _check_related(self) -> None:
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


def check_rows(rows: Any) -> None:
    if not isinstance(rows, bool | None):
        raise InputError(
            f"rows must be True or False, not {rows!r:.60}. For a sample, give max_rows."
        )


def declared(*groups: Any) -> dict[str, tuple[Any, About]]:
    """The default value and the help of each option in these dataclasses, by the option's name."""
    every = (one for group in groups for one in fields(group) if one.metadata)
    return {one.name: (one.default, one.metadata["about"]) for one in every}


REFIT_OPTIONS = [
    *declared(ReadingOptions, ProblemOptions),
    *("related", "max_rows", "refit_all", "threads"),
]


def takes(
    group: Callable[Arguments, Gathered],
) -> Callable[[Callable[[Gathered], Result]], Callable[Arguments, Result]]:
    """A decorator that lets a function of one options object be called with the arguments of the
    options class `group`, and shows those arguments in the function's signature.

    The function's docstring must end with its "Args:" section, to which the options' help is added.
    """
    signature = inspect.signature(group)
    wrapper = TextWrapper(96, " " * 4, " " * 8, break_on_hyphens=False)
    manual = [wrapper.fill(f"{name}: {about.text}") for name, (_, about) in declared(group).items()]

    def extend(function: Callable[[Gathered], Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def gathering(*given: Arguments.args, **named: Arguments.kwargs) -> Result:
            if "y" in named and "target" in signature.parameters:
                raise InputError(f"Give a table and the name of its target column. {FOR_ARRAYS}")
            for name in named.keys() - signature.parameters.keys():
                raise unknown("option", name, list(signature.parameters))
            return function(group(*given, **named))

        shown = signature.replace(return_annotation=function.__annotations__["return"])
        vars(gathering)["__signature__"] = shown
        gathering.__doc__ = "\n".join([inspect.getdoc(function) or "", *manual])
        return gathering

    return extend
