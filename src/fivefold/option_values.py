"""Checks and normalises the options that can be given in several forms."""

import math
import re
from collections.abc import Iterable
from numbers import Real
from typing import Any

from fivefold.errors import InputError, check_count

_MAX_TARGETS = 100  # each has a blend, a test and a section of the report
_MAX_QUANTILE_LEVELS = 999  # enough for every thousandth
USE_ESTIMATORS_HINT = "For X and y, use fivefold.AutoClassifier().fit(X, y), or AutoRegressor."


def check_target_option(target: Any, table: Any) -> None:
    if not isinstance(target, Iterable) or isinstance(target, str | tuple):
        return
    names = target if isinstance(target, list) else []
    named = all(isinstance(name, str | int) for name in names)
    bare = isinstance(table, list) or hasattr(table, "__array_interface__")  # no column names
    if not named or bare or not 0 < len(set(names)) == len(names) <= _MAX_TARGETS:
        raise InputError(
            f"target must be the name of one column of the table, or a list of up to "
            f"{_MAX_TARGETS} different names. {USE_ESTIMATORS_HINT}"
        )


def as_tuple(value: Any) -> tuple[Any, ...]:
    """The value of an option that takes one item or several, as a tuple. None gives ()."""
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def parse_folds(folds: Any) -> Any:
    """The `folds` option as an int, even if typed as text. A column's name or a splitter is
    returned unchanged."""
    if isinstance(folds, str) and re.fullmatch(r" *[-+]?\d{1,9} *", folds):
        folds = int(folds)
    if isinstance(folds, Real):
        check_count("folds", folds, 2)
        return int(float(folds))
    # A column's name passes this check too, because a str has a method named split.
    if isinstance(folds, type) or not callable(getattr(folds, "split", None)):
        raise InputError(
            f"folds must be a count, a column's name or a splitter like KFold(), not {folds!r:.60}."
        )
    return folds


def parse_quantile_levels(quantiles: Any) -> tuple[float, ...]:
    """The `quantiles` option as a tuple of floats, whether given as numbers or as text."""
    given = [quantiles] if isinstance(quantiles, str | Real) else quantiles
    try:
        levels = [float(word) for one in given for word in str(one).replace(",", " ").split()]
    except (TypeError, ValueError):
        levels = []
    if not 0 < len(set(levels)) == len(levels) <= _MAX_QUANTILE_LEVELS or not all(
        0 < q < 1 for q in levels
    ):
        raise InputError(
            f"quantiles must be up to {_MAX_QUANTILE_LEVELS} different numbers between 0 and 1, "
            f"such as 0.1, 0.5, 0.9, not {quantiles!r:.60}."
        )
    return tuple(levels)


def parse_class_costs(costs: Any) -> dict[str, float]:
    """The `costs` option as a float for each class label, whether given as numbers or as text."""
    try:
        prices = {str(label): float(cost) for label, cost in costs.items()}
    except (AttributeError, TypeError, ValueError):
        prices = {}
    if not prices or not all(0 <= price < math.inf for price in prices.values()):
        raise InputError(f"costs must map classes to numbers, each 0 or more, not be {costs!r}.")
    return prices
