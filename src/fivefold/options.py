"""Every option, declared once: for `fit` and its kin, the estimators, `help` and the command.

This imports no numerical library, so that `fivefold --help` is instant.
"""

import inspect
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from datetime import timedelta
from functools import wraps
from numbers import Real
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypeVar, get_args

from fivefold.errors import InputError, check_count, check_share, unknown

if TYPE_CHECKING:
    from fivefold.metrics import Metric

TaskName = Literal["binary", "multiclass", "regression"]
Arguments = ParamSpec("Arguments")
Gathered = TypeVar("Gathered")
Result = TypeVar("Result")
_FOR_ARRAYS = "For X and y, use fivefold.AutoClassifier().fit(X, y), or AutoRegressor."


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


@dataclass(frozen=True, kw_only=True)
class ProblemOptions:
    """What to predict, and how to split the rows."""

    task: TaskName | None = option(None, "binary, multiclass or regression; otherwise guessed.")
    positive: Any = option(None, "Which of two classes counts as positive.", str, "LABEL")
    weight: str | None = option(None, "The column of how much each row counts.", str, "COLUMN")
    group: str | None = option(
        None, "Rows that share this column's value stay on one side of every split.", str, "COLUMN"
    )
    time: str | None = option(
        None, "Train on this column's earlier rows, and test on the later.", str, "COLUMN"
    )
    gap: str | timedelta | float | None = option(
        None, "With time, leave out such a span as 14d before each held-out part.", str, "SPAN"
    )
    exposure: str | None = option(
        None, "The column that the prediction is proportional to, such as years.", str, "COLUMN"
    )
    test_size: float = option(0.2, "The share of rows to test on; 0 for none.", float)
    test: Any = option(None, "Your own test table.", Path)
    folds: Any = option(
        5,
        "How many to cross-validate on; or a column of fold numbers, or in Python a splitter.",
        str,
        "COUNT|COLUMN",
    )
    seed: int = option(0, "Of every random choice.", int)
    metric: "str | Metric | None" = option(
        None, "What to be best at; otherwise auc, log_loss or rmse, by task."
    )
    costs: Mapping[Any, Any] | None = option(
        None,
        "What it costs to get a row of a class wrong; 1 if not named. Predictions then cost least.",
        dict,
        "LABEL=COST",
        "--costs",
        "--cost",
    )
    threshold: float | None = option(
        None, "Call a row positive above this probability; otherwise it suits the metric.", float
    )
    loss: str | Callable[..., Any] | None = option(
        None,
        "What to train on, and by default the metric: squared, absolute, huber, poisson, gamma or "
        "tweedie. From Python, also a part or a NumPy function of the predictions and y.",
    )
    monotonic: Mapping[Any, int] | None = option(
        None, "Columns that the prediction must rise (1) or fall (-1) with.", dict, "COLUMN=SIGN"
    )


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """How to look for the model."""

    budget: float = option(30, "Seconds to spend.", float)
    trials: int | None = option(
        None, "Run this many trials instead: the result is then repeatable.", int
    )
    families: Any = option(
        None,
        "Only these of linear, basis, knn, mlp, trees and additive. From Python, also estimators "
        "and Family objects.",
        list,
    )
    blend: bool = option(True, "Whether to blend the best models, or keep one.", bool)
    refit_all: bool = option(False, "After the test, retrain on every row.", bool)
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
class Options(SearchOptions, ProblemOptions, ReadingOptions):
    """The arguments of `fit` and `explore`."""

    table: Any
    target: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.target, Iterable) and not isinstance(self.target, str | tuple):
            raise InputError(f"target must be the name of one column of the table. {_FOR_ARRAYS}")
        if self.task is not None and self.task not in get_args(TaskName):
            raise unknown("task", self.task, list(get_args(TaskName)))
        if self.test_size != 0:
            check_share("test_size", self.test_size)
        object.__setattr__(self, "folds", _folds(self.folds))
        if self.gap is not None and self.time is None:
            raise InputError("gap is a span of time, so name the column that holds it, as time.")
        check_count("seed", self.seed, 0)
        if not isinstance(self.budget, Real) or not 0 < self.budget < math.inf:
            raise InputError(f"budget must be a number of seconds above 0, not {self.budget!r}.")
        if not isinstance(self.monotonic, Mapping | None):
            raise InputError(f"monotonic must be like {{'age': -1}}, not {self.monotonic!r}.")
        for name, sign in (self.monotonic or {}).items():
            if sign not in (1, -1, 0, "1", "+1", "-1", "0"):
                raise InputError(f"monotonic takes 1 or -1 for {name!r}, not {sign!r}.")
        for name in ("trials", "threads"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), 1)
        if self.costs is not None:
            object.__setattr__(self, "costs", _prices(self.costs))
        if self.threshold is not None:
            check_share("threshold", self.threshold, ends=True)
            if self.costs is not None:
                raise InputError("costs sets the threshold, so give costs or threshold, not both.")


def _folds(folds: Any) -> Any:
    """A count, even if it was typed as text; or else a column's name or a splitter, as it is."""
    if isinstance(folds, str) and re.fullmatch(r" *[-+]?\d{1,9} *", folds):
        folds = int(folds)
    if isinstance(folds, Real):
        check_count("folds", folds, 2)
        return int(float(folds))
    if isinstance(folds, type) or not callable(getattr(folds, "split", None)):  # as text has, too
        raise InputError(
            f"folds must be a count, a column's name or a splitter like KFold(), not {folds!r:.60}."
        )
    return folds


def _prices(costs: Any) -> dict[str, float]:
    """The same, whether they were typed as text or not."""
    try:
        prices = {str(label): float(cost) for label, cost in costs.items()}
    except (AttributeError, TypeError, ValueError):
        prices = {}
    if not prices or not all(0 <= price < math.inf for price in prices.values()):
        raise InputError(f"costs must map classes to numbers, each 0 or more, not be {costs!r}.")
    return prices


def declared(*groups: Any) -> dict[str, tuple[Any, About]]:
    """The default and the manual of each option in these classes."""
    every = (one for group in groups for one in fields(group) if one.metadata)
    return {one.name: (one.default, one.metadata["about"]) for one in every}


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
                raise InputError(f"Give a table and the name of its target column. {_FOR_ARRAYS}")
            for name in named.keys() - signature.parameters.keys():
                raise unknown("option", name, list(signature.parameters))
            return function(group(*given, **named))

        shown = signature.replace(return_annotation=function.__annotations__["return"])
        vars(gathering)["__signature__"] = shown
        gathering.__doc__ = "\n".join([inspect.getdoc(function) or "", *manual])
        return gathering

    return extend
