"""Every option, declared once: for `fit` and its kin, the estimators, `help` and the command.

This imports no numerical library, so that `fivefold --help` is instant.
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
from textwrap import fill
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

GUESSED = "time", "group"  # the options that False turns off
DECIDING = "costs", "flag_share", "threshold"  # each of which settles who is called positive
Arguments = ParamSpec("Arguments")
Gathered = TypeVar("Gathered")
Result = TypeVar("Result")


@dataclass(frozen=True)
class About:
    """An option's manual, and how it is typed on the command line."""

    text: str
    typed: Any  # a `dict` is typed as KEY=VALUE, and it or a `list` may be repeated
    metavar: str | None
    flags: tuple[str, ...]  # if they are not the option's own name


def option(
    default: Any, text: str, typed: Any = str, metavar: str | None = None, *flags: str
) -> Any:
    return field(default=default, metadata={"about": About(text, typed, metavar, flags)})


@dataclass(frozen=True, kw_only=True)
class ReadingOptions:
    """How to read a table. What is left out is guessed."""

    header: bool = option(
        True, "Whether the first row names the columns, or they are column_1, ...", bool
    )
    separator: str | None = option(None, "Between cells, if the guess is wrong.", str, "CHAR")
    encoding: str | None = option(None, "Of the text, if the guess is wrong.", str, "NAME")
    sheet: str | int | None = option(None, "The sheet of a workbook.", str, "NAME")
    query: str | None = option(None, "The rows to read, if the table is a database.", str, "SQL")
    missing: Any = option((), "More ways that a missing value is written.", list, "CELL")
    date_format: str | None = option(
        None,
        "Such as %d/%m/%Y, for dates that could be read two ways; or excel.",
    )
    kinds: Mapping[Any, Any] | None = option(
        None,
        "Says that a column is a number, category, text, date or ignored.",
        dict,
        "COLUMN=KIND",
        "--kind",
        "--kinds",
    )
    drop: Any = option((), "Columns to leave out.", list, "COLUMN")

    @property
    def left_out(self) -> tuple[Any, ...]:
        """The columns that must not be features."""
        return as_tuple(self.drop)


@dataclass(frozen=True, kw_only=True)
class ProblemOptions:
    """What to predict, and how to split the rows."""

    task: str | None = option(
        None, "binary, multiclass, regression or survival; otherwise guessed."
    )
    event: str | None = option(
        None,
        "The column of whether an event has happened yet. The target is then how long each row was "
        "watched, and the model predicts the time to the event.",
        str,
        "COLUMN",
    )
    positive: Any = option(
        None, "Which of two classes counts as positive; or the label of the event.", str, "LABEL"
    )
    weight: str | None = option(None, "The column of how much each row counts.", str, "COLUMN")
    group: str | Literal[False] | None = option(
        None,
        "Rows that share this column's value stay on one side of every split. Otherwise guessed, "
        "unless it is False.",
        str,
        "COLUMN",
    )
    time: str | Literal[False] | None = option(
        None,
        "Train on this column's earlier rows, and test on the later. Otherwise guessed, unless it "
        "is False.",
        str,
        "COLUMN",
    )
    gap: str | timedelta | float | None = option(
        None, "With time, leave out such a span as 14d before each held-out part.", str, "SPAN"
    )
    exposure: str | None = option(
        None, "The column that the prediction is proportional to, such as years.", str, "COLUMN"
    )
    test_size: float = option(0.2, "The share of rows to test on; 0 for none.", float)
    test: Any = option(None, "Your own test table.", str, "TABLE")
    folds: Any = option(
        5,
        "How many to cross-validate on; or a column of fold numbers, or in Python a splitter.",
        str,
        "COUNT|COLUMN",
    )
    seed: int = option(0, "Of every random choice.", int)
    metric: "str | Metric | None" = option(
        None, "What to be best at; otherwise auc, log_loss, rmse or concordance, by task."
    )
    costs: Mapping[Any, Any] | None = option(
        None,
        "What it costs to get a row wrong, for every class. Predictions then cost least.",
        dict,
        "LABEL=COST",
        "--costs",
        "--cost",
    )
    threshold: float | None = option(
        None, "Call a row positive above this probability; otherwise it suits the metric.", float
    )
    flag_share: float | None = option(
        None,
        "Set the threshold so that this share of rows, such as 0.02, is called positive.",
        float,
    )
    audit: Any = option(
        (),
        "Columns, such as sex, that are never features, and by whose levels the test is reported.",
        list,
        "COLUMN",
    )
    loss: str | Callable[..., Any] | None = option(
        None,
        "What to train on, and by default the metric: squared, absolute, huber, poisson, gamma or "
        "tweedie. From Python, also a part or a NumPy function of the predictions and y.",
    )
    quantiles: Any = option(
        None, "Also predict the quantiles at these levels, such as 0.1,0.5,0.9.", list, "LEVELS"
    )
    monotonic: Mapping[Any, int] | None = option(
        None, "Columns that the prediction must rise (1) or fall (-1) with.", dict, "COLUMN=SIGN"
    )


@dataclass(frozen=True, kw_only=True)
class RelatedOptions:
    """Other tables to learn from, and a target that is made from their events."""

    related: Any = option(
        None,
        "Other tables: a folder, a workbook, a database, a file or NAME=FILE. In Python, also a "
        "dict of files and frames by name.",
        list,
        "TABLES",
    )
    links: Mapping[str, str] | None = option(
        None,
        "Columns that hold the same keys, such as orders.buyer=customer_id; otherwise guessed.",
        dict,
        "TABLE.COLUMN=COLUMN",
        "--link",
        "--links",
    )
    times: Mapping[str, Any] | None = option(
        None,
        "The column of when a table's rows happened, or False for none; otherwise guessed.",
        dict,
        "TABLE=COLUMN",
        "--times",
    )
    within: str | timedelta | float | None = option(
        None,
        "Make the target from the related table or table.column that it names, over such a span "
        "ahead as 30d.",
        str,
        "SPAN",
    )
    aggregate: str | None = option(
        None, "With within: any or count for a table; sum, mean, min or max for a column."
    )
    where: str | None = option(
        None, "With within: which events count, such as status = 'paid'.", str, "SQL"
    )


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """How to look for the model."""

    budget: float = option(30, "Seconds to spend, unless more would buy nothing.", float)
    trials: int | None = option(
        None,
        "Run this many trials instead, or fewer if the settings run out. The result then repeats.",
        int,
    )
    families: Any = option(
        None,
        "Only these of linear, basis, kernel, knn, mlp, trees and additive. From Python, also "
        "estimators and Family objects.",
        list,
    )
    text_encoder: str | os.PathLike[str] | None = option(
        None,
        "Add a pretrained encoder's vectors to free text: its folder, or its name on the Hugging "
        "Face hub, such as sentence-transformers/all-MiniLM-L6-v2.",
        str,
        "NAME|FOLDER",
    )
    max_rows: int | None = option(
        None, "Learn from only a random sample of about so many rows, and hold them all.", int
    )
    blend: bool = option(True, "Whether to blend the best models, or refit the best one.", bool)
    rows: bool | None = option(
        None,
        "True lets saved files and reports hold training rows and names. False keeps out even a "
        "model that predicts from encoded rows, which is otherwise used where it clearly pays.",
        bool,
    )
    max_latency: float | None = option(
        None, "Seconds in which the model must answer one row, at some cost in error.", float
    )
    refit_all: bool | None = option(
        None, "Whether to retrain on every row after the test; by default, only with time.", bool
    )
    threads: int | None = option(None, "The most to use; otherwise every core.", int)
    journal: str | os.PathLike[str] | None = option(
        None, "Record trials in this file; the same call then resumes.", Path
    )
    trusted: Sequence[str] | None = option(
        None, "Other libraries' types that the journal may hold.", list, "TYPE"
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
    seed: int = option(ProblemOptions.seed, "Of every random choice.", int)


@dataclass(frozen=True)
class Options(SearchOptions, RelatedOptions, ProblemOptions, ReadingOptions):
    """The arguments of `fit` and `explore`."""

    table: Any
    target: Any = None

    @property
    def several(self) -> bool:
        """Whether the answers have an axis for the targets."""
        return isinstance(self.target, list)

    @property
    def answers(self) -> Any:
        """The column or columns that say what became of a row."""
        return self.target if self.event is None else [self.target, self.event]

    @property
    def left_out(self) -> tuple[Any, ...]:
        return (*as_tuple(self.drop), *self.audit)

    def column(self, role: str) -> Any:
        """The column that was named for a role such as `group`, or None."""
        return None if (name := getattr(self, role)) is False else name

    def for_each_target(self) -> list["Options"]:
        """`positive` is one for all of several targets, or a list like theirs."""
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
                raise InputError("With event, target is one column: how long each row was watched.")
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
                "With within, the rows are made at cut-offs and split by those. So give no time, "
                "no test table and no folds of your own."
            )


def check_rows(rows: Any) -> None:
    if not isinstance(rows, bool | None):
        raise InputError(
            f"rows must be True or False, not {rows!r:.60}. For a sample, give max_rows."
        )


def declared(*groups: Any) -> dict[str, tuple[Any, About]]:
    """The default and the manual of each option in these classes."""
    every = (one for group in groups for one in fields(group) if one.metadata)
    return {one.name: (one.default, one.metadata["about"]) for one in every}


REFIT_OPTIONS = [
    *declared(ReadingOptions, ProblemOptions),
    *("related", "max_rows", "refit_all", "threads"),
]


def takes(
    group: Callable[Arguments, Gathered],
) -> Callable[[Callable[[Gathered], Result]], Callable[Arguments, Result]]:
    """Makes a function of one `group` object take that class's arguments, and show them as its own.

    Its docstring ends with its "Args:" section, to which the options are added.
    """
    signature = inspect.signature(group)
    manual = [
        fill(f"{name}: {about.text}", 96, initial_indent=" " * 4, subsequent_indent=" " * 8)
        for name, (_, about) in declared(group).items()
    ]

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
