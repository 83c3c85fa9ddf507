"""Validation of the hyperparameters that losses, penalties and optimisers are built with."""

import math
from numbers import Real
from typing import Any

from fivefold.errors import InputError


def check_positive(name: str, value: Any, allow_zero: bool = False) -> None:
    """Raises InputError unless the value is finite and above 0, or is 0 and `allow_zero` is set."""
    if not isinstance(value, Real) or not (
        0 < float(value) < math.inf or (allow_zero and value == 0)
    ):
        least = "at least 0" if allow_zero else "above 0"
        raise InputError(f"{name} must be a finite number, {least}, not {value!r}.")


def check_from_zero_to_below_one(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < 1:
        raise InputError(f"{name} must be at least 0 and below 1, not {value!r}.")


def function_or_class_name(part: Any) -> str:
    """Returns the function or class name by which messages refer to a loss or other part."""
    return getattr(part, "__name__", type(part).__name__)
